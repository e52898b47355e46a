#include "io/pytorch_names.h"

#include <unordered_set>

namespace kroton::io {
namespace {

template <class Items>
std::unordered_set<std::string> names_of(const Items& items) {
  std::unordered_set<std::string> names;
  for (const auto& item : items) names.insert(item.name);
  return names;
}

}  // namespace

bool is_random_state(const Shared& variable) {
  // In a loaded function, the variable may have the name that it had in its model.
  const std::string name = variable.name();
  return variable.dtype() == DType::UInt64 && (name == "random state" || name.ends_with("random_state"));
}

void adapt_pytorch_names(std::vector<SourceTensor>& sources, const NamedList& variables) {
  const std::unordered_set<std::string> wanted = names_of(variables);
  // `name` with `other` in place of `ending`, if only that form is wanted. Otherwise an empty string.
  const auto counterpart = [&](const std::string& name, std::string_view ending, std::string_view other) {
    if (wanted.contains(name) || !name.ends_with(ending)) return std::string();
    const std::string result = name.substr(0, name.size() - ending.size()).append(other);
    return wanted.contains(result) ? result : std::string();
  };
  std::erase_if(sources, [&](const SourceTensor& source) {
    return !counterpart(source.name, "num_batches_tracked", "running_mean").empty();
  });
  for (SourceTensor& source : sources) {
    for (const std::string_view side : {"_ih_l0", "_hh_l0"}) {
      if (std::string name = counterpart(source.name, side, side.substr(0, 3)); !name.empty())
        source.name = std::move(name);
    }
  }
}

void adapt_tied_names(std::vector<SourceTensor>& sources, const std::vector<SourceTensor>& aliases,
                      const NamedList& variables) {
  const std::unordered_set<std::string> wanted = names_of(variables);
  const std::unordered_set<std::string> in_file = names_of(sources);
  std::unordered_set<const StoredTensor*> taken;
  for (const SourceTensor& alias : aliases) {
    if (!wanted.contains(alias.name) || in_file.contains(alias.name)) continue;
    sources.push_back(alias);
    taken.insert(alias.tensor);
  }
  std::erase_if(sources, [&](const SourceTensor& source) {
    return taken.contains(source.tensor) && !wanted.contains(source.name);
  });
}

}  // namespace kroton::io
