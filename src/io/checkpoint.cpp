// Saving and loading weights and checkpoints: how variables are named in a file, and what its metadata holds.

#include <kroton/checkpoint.h>
#include <kroton/tensor_files.h>

#include <charconv>
#include <cstring>
#include <unordered_set>

#include "graph/shared/lock_set.h"
#include "graph/shared/shared_value.h"
#include "graph/shared/spawns.h"
#include "io/formats/json_string.h"
#include "io/formats/safetensors.h"
#include "io/formats/shards.h"
#include "io/pytorch_names.h"
#include "io/restore.h"

namespace kroton {
namespace {

namespace fs = std::filesystem;
using io::excerpt;

/// The metadata key that marks a checkpoint.
constexpr const char* version_key = "kroton.checkpoint";
constexpr std::uint64_t checkpoint_version = 1;
/// This prefix and the name of a random stream's state form the metadata key for the stream's count of spawns.
constexpr const char* spawns_key = "kroton.spawns/";

template <class... Arguments>
[[noreturn]] void refuse(std::string_view operation, fmt::format_string<Arguments...> format,
                         Arguments&&... arguments) {
  throw ValueError(fmt::format("{}: {}", operation, fmt::format(format, std::forward<Arguments>(arguments)...)));
}

void check_names(std::string_view operation, const NamedList& variables) {
  std::unordered_set<std::string_view> names;
  for (const auto& [name, variable] : variables) {
    if (!variable.defined()) refuse(operation, "the variable {} is undefined", excerpt(name));
    if (name.empty() || name.ends_with('/')) {
      refuse(operation, "a variable{} has no name; list it as {{\"name\", variable}}",
             name.empty() ? "" : " in " + excerpt(name));
    }
    if (!names.insert(name).second) refuse(operation, "two variables are named {}", excerpt(name));
  }
}

/// Every variable, under its name in a checkpoint.
NamedList flatten_groups(std::string_view operation, const std::vector<CheckpointGroup>& groups) {
  NamedList variables;
  std::unordered_set<std::string_view> names;
  for (const auto& [group, state] : groups) {
    if (group.empty() || group.find('/') != std::string::npos)
      refuse(operation, "a group needs a name without a slash, and one has {}", excerpt(group));
    if (!names.insert(group).second) refuse(operation, "two groups are named {}", excerpt(group));
    for (const auto& [name, variable] : state)
      variables.emplace_back(name.empty() && state.size() == 1 ? group : group + "/" + name, variable);
  }
  check_names(operation, variables);
  return variables;
}

/// Views of the values. `get_value` would copy them, or mark them as lent, which slows later calls.
TensorFile content_of(std::string_view operation, const NamedList& variables, const SaveStateOptions& options) {
  for (const auto& [key, value] : options.metadata) {
    if (key == version_key || key.starts_with(spawns_key))
      refuse(operation, "the metadata key {} is reserved", excerpt(key));
  }
  TensorFile content{.tensors = {}, .metadata = options.metadata};
  for (const auto& [own_name, variable] : variables) {
    const std::string name = options.rename ? options.rename(own_name) : own_name;
    if (!name.empty() && !content.tensors.emplace(name, std::as_const(storage_of(variable)).view()).second)
      refuse(operation, "two variables are renamed to {}", excerpt(name));
  }
  return content;
}

/// Whether the file is a checkpoint. Removes the version from the metadata, so that the user does not see it.
bool take_version(const io::Input& file, io::SafetensorsHeader& header) {
  const auto entry = header.metadata.extract(version_key);
  if (entry.empty()) return false;
  const std::string& text = entry.mapped();
  std::uint64_t version = 0;
  const char* const end = std::from_chars(text.data(), text.data() + text.size(), version).ptr;
  if (version == 0 || end != text.data() + text.size())
    file.refuse("its checkpoint version {} is not a version number", excerpt(text));
  if (version > checkpoint_version)
    file.refuse("it is a checkpoint of version {}, which is newer than this library's {}", version, checkpoint_version);
  return true;
}

/// The counts of spawns, by the names of the streams' states. Removes the counts from the metadata.
std::map<std::string, std::uint64_t> take_spawn_counts(const io::Input& file, io::SafetensorsHeader& header) {
  std::map<std::string, std::uint64_t> counts;
  for (const auto& [key, text] : header.metadata) {
    if (!key.starts_with(spawns_key)) continue;
    const char* const end = text.data() + text.size();
    if (std::from_chars(text.data(), end, counts[key.substr(std::strlen(spawns_key))]).ptr != end)
      file.refuse("its metadata {} is not a count", excerpt(key));
  }
  for (const auto& [name, count] : counts) header.metadata.erase(spawns_key + name);
  return counts;
}

void add_source(std::vector<io::SourceTensor>& sources, const std::string& name, const io::StoredTensor& tensor,
                const LoadStateOptions& options) {
  std::string renamed = options.rename ? options.rename(name) : name;
  if (!options.rename || !renamed.empty()) sources.push_back({std::move(renamed), &tensor});
}

/// The tensors whose names begin with `prefix`, with the prefix removed from the names.
std::vector<io::SourceTensor> sources_of(const io::SafetensorsHeader& header, std::string_view prefix,
                                         const LoadStateOptions& options) {
  std::vector<io::SourceTensor> sources;
  for (const auto& [name, tensor] : header.tensors) {
    if (name.starts_with(prefix)) add_source(sources, name.substr(prefix.size()), tensor, options);
  }
  return sources;
}

/// The other names of tied tensors. safetensors' `save_model` stores a tied tensor under one name, and writes metadata
/// that maps each dropped name to the stored name.
std::vector<io::SourceTensor> aliases_of(const io::SafetensorsHeader& header, const LoadStateOptions& options) {
  std::vector<io::SourceTensor> aliases;
  for (const auto& [dropped, kept] : header.metadata) {
    if (const auto found = header.tensors.find(kept); found != header.tensors.end())
      add_source(aliases, dropped, found->second, options);
  }
  return aliases;
}

/// The model's variables, without the random states for which the file has no tensor.
NamedList weights_of(const NamedList& model, const std::vector<io::SourceTensor>& sources = {}) {
  NamedList weights = model;
  std::erase_if(weights, [&](const Named& named) {
    return io::is_random_state(named.variable) && std::ranges::count(sources, named.name, &io::SourceTensor::name) == 0;
  });
  return weights;
}

}  // namespace

void save_weights(const fs::path& file, const StateList& model, const SaveStateOptions& options) {
  check_names("save_weights", model);
  const NamedList weights = weights_of(model);
  const ScopedLockSet lock_set{Variables(weights)};
  save_safetensors(file, content_of("save_weights", weights, options));
}

LoadedState load_weights(const fs::path& file, const StateList& model, const LoadStateOptions& options) {
  check_names("load_weights", model);
  io::Shards shards(file);
  const io::Input& input = shards.file();
  io::SafetensorsHeader& header = shards.header();
  const bool is_checkpoint = take_version(input, header);
  if (is_checkpoint) take_spawn_counts(input, header);
  std::vector<io::SourceTensor> sources = sources_of(header, is_checkpoint ? "model/" : "", options);
  if (is_checkpoint && sources.empty()) input.refuse("it is a checkpoint with no group \"model\"; use load_checkpoint");
  io::adapt_pytorch_names(sources, model);
  io::adapt_tied_names(sources, aliases_of(header, options), model);

  LoadedState loaded = io::restore(input, sources, weights_of(model, sources), options);
  loaded.metadata = std::move(header.metadata);
  return loaded;
}

void save_checkpoint(const fs::path& file, const std::vector<CheckpointGroup>& groups,
                     const SaveStateOptions& options) {
  const NamedList variables = flatten_groups("save_checkpoint", groups);
  std::map<std::string, std::string> spawns;
  for (const auto& [name, variable] : variables) {
    if (const std::uint64_t count = spawn_count(variable)) spawns.emplace(spawns_key + name, std::to_string(count));
  }
  const ScopedLockSet lock_set{Variables(variables)};
  TensorFile content = content_of("save_checkpoint", variables, options);
  content.metadata.merge(spawns);
  content.metadata.emplace(version_key, std::to_string(checkpoint_version));
  io::save_with_checksum(file, content);
}

LoadedState load_checkpoint(const fs::path& file, const std::vector<CheckpointGroup>& groups,
                            const LoadStateOptions& options) {
  const NamedList variables = flatten_groups("load_checkpoint", groups);
  const io::InputFile input(file);
  io::SafetensorsHeader header = io::read_safetensors_header(input);
  if (!take_version(input, header)) input.refuse("it is not a checkpoint; load_weights reads plain tensors");
  const std::map<std::string, std::uint64_t> spawns = take_spawn_counts(input, header);

  LoadedState loaded = io::restore(input, sources_of(header, "", options), variables, options);
  for (const auto& [name, variable] : variables) {
    if (spawns.contains(name) && io::is_random_state(variable)) set_spawn_count(variable, spawns.at(name));
  }
  loaded.metadata = std::move(header.metadata);
  return loaded;
}

}  // namespace kroton
