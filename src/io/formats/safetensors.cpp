#include "io/formats/safetensors.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "io/formats/checksum.h"
#include "io/formats/crc32.h"
#include "io/formats/json_string.h"
#include "io/formats/shards.h"
#include "system/atomic_file.h"

namespace kroton {
namespace {

namespace fs = std::filesystem;
using io::refuse_to_save;

std::string json_string(const fs::path& file, std::string_view what, std::string_view text) {
  std::optional<std::string> literal = io::to_json_string(text);
  if (!literal) refuse_to_save(file, fmt::format("the {} {} is not UTF-8", what, io::excerpt(text)));
  return std::move(*literal);
}

std::string metadata_member(const fs::path& file, const std::map<std::string, std::string>& metadata) {
  std::vector<std::string> members;
  for (const auto& [key, value] : metadata)
    members.push_back(json_string(file, "metadata key", key) + ":" + json_string(file, "metadata value", value));
  return fmt::format(R"("{}":{{{}}})", io::metadata_key, fmt::join(members, ","));
}

void save(const fs::path& file, const TensorFile& content, bool adds_checksum) {
  for (const auto& [key, value] : content.metadata) {
    if (key == io::checksum_key || value.starts_with(io::checksum_prefix))
      refuse_to_save(
          file, fmt::format("the metadata {}: {} is reserved for the checksum", io::excerpt(key), io::excerpt(value)));
  }
  io::SafetensorsHeader described{.tensors = {}, .metadata = content.metadata};
  std::vector<std::string> members;
  std::vector<Tensor> tensors;
  std::size_t offset = 0;
  for (const auto& [dtype_name, type] : io::safetensors_types) {
    if (type.encoding != io::Encoding::Plain) continue;
    for (const auto& [name, tensor] : content.tensors) {
      if (tensor.dtype() != type.dtype) continue;
      if (name == io::metadata_key) refuse_to_save(file, fmt::format("the format reserves the name \"{}\"", name));
      const std::size_t begin = offset;
      offset += tensor.size() * size_of(tensor.dtype());
      members.push_back(fmt::format(R"({}:{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})",
                                    json_string(file, "name", name), dtype_name, fmt::join(tensor.shape(), ","), begin,
                                    offset));
      const Tensor& elements = tensors.emplace_back(io::ready_to_write(tensor));
      if (adds_checksum)
        described.tensors[name] = {
            .dtype_name = std::string(dtype_name), .shape = tensor.shape(), .crc = io::crc32_of(elements.bytes())};
    }
  }
  if (adds_checksum) described.metadata.emplace(io::checksum_key, io::checksum_of(described));
  if (!described.metadata.empty()) members.insert(members.begin(), metadata_member(file, described.metadata));

  constexpr std::size_t alignment = 8;
  std::string header = fmt::format("{{{}}}", fmt::join(members, ","));
  header.append(-header.size() % alignment, ' ');
  const std::uint64_t length = header.size();
  if (length > io::max_safetensors_header_bytes) {
    refuse_to_save(file, fmt::format("its header would have {} bytes, and the limit is {}", length,
                                     io::max_safetensors_header_bytes));
  }

  std::vector<Bytes> parts{std::as_bytes(std::span(&length, 1)), bytes_of(header)};
  for (const Tensor& tensor : tensors) parts.push_back(tensor.bytes());
  write_atomically(file, parts);
}

}  // namespace

void save_safetensors(const fs::path& file, const TensorFile& content) { save(file, content, /*adds_checksum=*/false); }

void io::save_with_checksum(const fs::path& file, const TensorFile& content) {
  save(file, content, /*adds_checksum=*/true);
}

std::map<std::string, Tensor> io::read_tensors(const SafetensorsHeader& header) {
  for (const auto& [name, stored] : header.tensors) {
    if (stored.type.encoding == Encoding::Unsupported) {
      stored.file->refuse("{} has the dtype {}, which no tensor can hold; load_weights can pass over it", excerpt(name),
                          excerpt(stored.dtype_name));
    }
  }
  std::map<std::string, Tensor> tensors;
  for (const auto& [name, stored] : header.tensors) tensors.emplace(name, read_tensor(stored));
  return tensors;
}

TensorFile load_safetensors(const fs::path& file) {
  io::Shards shards(file);
  return {io::read_tensors(shards.header()), std::move(shards.header().metadata)};
}

}  // namespace kroton
