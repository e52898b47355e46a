#include "io/formats/shards.h"

#include <kroton/errors.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "io/formats/json_string.h"

namespace kroton::io {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr std::int64_t max_index_bytes = 100'000'000;

fs::path file_behind(const fs::path& path) {
  std::error_code unknown;  // Opening the path will then say why.
  if (!fs::is_directory(path, unknown)) return path;
  for (const char* name : {"model.safetensors", "model.safetensors.index.json"}) {
    if (fs::exists(path / name, unknown)) return path / name;
  }
  throw IoError(fmt::format(
      "cannot read {}: it is a folder with no model.safetensors and no model.safetensors.index.json", path.string()));
}

Json parse_index(const Input& file) try {
  if (file.size() > max_index_bytes)
    file.refuse("the index has {} bytes, and the limit is {}", file.size(), max_index_bytes);
  Json index = Json::parse(file.text_at(0, file.size()));
  if (!index.contains("weight_map") || !index["weight_map"].is_object())
    file.refuse("it is not an index of shards: it has no object \"weight_map\"");
  return index;
} catch (const Json::exception& error) {
  file.refuse("the index is not JSON in UTF-8: {:.300}", error.what());
}

/// Checks that a shard's name, as it is written, stays within the index's folder. Symbolic links are still followed,
/// since every file in Hugging Face's cache is a link.
fs::path checked_shard(const Input& index, const std::string& tensor, const Json& name) {
  if (!name.is_string()) index.refuse("the shard of {} is not a file's name", excerpt(tensor));
  const auto& text = name.get_ref<const std::string&>();
  const fs::path shard(text);
  if (text.empty() || text.find('\0') != std::string::npos || shard.is_absolute() ||
      std::ranges::count(shard, "..") > 0)
    index.refuse("the shard {} of {} is not a file within the index's folder", excerpt(text), excerpt(tensor));
  return shard.lexically_normal();
}

}  // namespace

Shards::Shards(const fs::path& path) {
  const fs::path first = file_behind(path);
  files_.emplace_back(first);
  if (first.extension() == ".json" && !begins_as_safetensors(file())) {
    read_index(first.parent_path());
  } else {
    header_ = read_safetensors_header(file());
  }
}

void Shards::read_index(const fs::path& folder) {
  const Json index = parse_index(file());
  std::map<std::string, fs::path> listed;
  std::set<fs::path> shards;
  for (const auto& [tensor, name] : index["weight_map"].items()) {
    const fs::path shard = checked_shard(file(), tensor, name);
    listed[tensor] = shard;
    shards.insert(shard);
  }
  if (const auto metadata = index.find("metadata"); metadata != index.end() && metadata->is_object()) {
    for (const auto& [key, value] : metadata->items()) {
      if (value.is_primitive())
        header_.metadata.emplace(key, value.is_string() ? value.get<std::string>() : value.dump());
    }
  }

  // As in Hugging Face's loaders, a shard's tensor counts even if the index does not list it.
  for (const fs::path& shard : shards) {
    SafetensorsHeader part = read_safetensors_header(files_.emplace_back(folder / shard));
    std::erase_if(part.tensors,
                  [&](const auto& tensor) { return listed.contains(tensor.first) && listed[tensor.first] != shard; });
    header_.metadata.merge(part.metadata);
    header_.tensors.merge(part.tensors);
    if (!part.tensors.empty())
      file().refuse("two shards have {}, and the index does not say which to take",
                    excerpt(part.tensors.begin()->first));
  }
  for (const auto& [tensor, shard] : listed) {
    if (!header_.tensors.contains(tensor))
      file().refuse("the index puts {} in the shard {}, which lacks it", excerpt(tensor), excerpt(shard.string()));
  }
}

}  // namespace kroton::io
