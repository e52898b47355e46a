#include "io/restore.h"

#include <kroton/graph.h>

#include <algorithm>
#include <unordered_map>

#include "graph/diagnostics.h"
#include "graph/shared/lock_set.h"
#include "graph/shared/shared_value.h"
#include "io/formats/json_string.h"
#include "tensor/convert.h"

namespace kroton::io {
namespace {

/// A variable, under its first name, and the file's tensors for it.
struct Target {
  const Named* named;
  std::vector<const SourceTensor*> sources{};
};

/// Collects the lines of an error message. Each kind of difference has its own limit, so that a hundred differences of
/// one kind do not hide another kind.
class Differences {
 public:
  void add(std::string_view kind, std::string_view name, std::string_view detail = {}) {
    Lines& lines = kinds_[kind];
    ++lines.count;
    if (lines.count <= max_lines_per_kind) lines.text += fmt::format("\n  {}: {}{}", kind, excerpt(name), detail);
  }

  void refuse_if_any(const Input& file) const {
    std::string text;
    for (const auto& [kind, lines] : kinds_) {
      text += lines.text;
      if (lines.count > max_lines_per_kind)
        text += fmt::format("\n  {}: {} more", kind, lines.count - max_lines_per_kind);
    }
    if (!text.empty()) file.refuse("its tensors do not fit the variables, none of which has changed:{}", text);
  }

 private:
  static constexpr std::int64_t max_lines_per_kind = 10;
  struct Lines {
    std::int64_t count = 0;
    std::string text;
  };

  std::map<std::string_view, Lines> kinds_;
};

bool converts_exactly(DType from, DType to) {
  return converts_safely(from, to) && !(is_integer(from) && is_float(to) && size_of(from) == size_of(to));
}

std::vector<Target> match(const std::vector<SourceTensor>& sources, const NamedList& variables,
                          std::vector<std::string>& extra) {
  std::vector<Target> targets;
  std::unordered_map<const Apply*, std::size_t> by_variable;
  std::unordered_map<std::string_view, std::size_t> by_name;
  for (const Named& named : variables) {
    const auto [found, is_new] = by_variable.emplace(&named.variable.node(), targets.size());
    if (is_new) targets.push_back({&named});
    by_name.emplace(named.name, found->second);
  }
  for (const SourceTensor& source : sources) {
    if (const auto found = by_name.find(source.name); found != by_name.end()) {
      targets[found->second].sources.push_back(&source);
    } else {
      extra.push_back(source.name);
    }
  }
  return targets;
}

void compare(const SourceTensor& source, const Shared& variable, const LoadStateOptions& options,
             Differences& differences) {
  if (source.tensor->type.encoding == Encoding::Unsupported) {
    differences.add("wrong dtype", source.name,
                    fmt::format(" is {}, which no tensor can hold", excerpt(source.tensor->dtype_name)));
    return;
  }
  const Tensor& storage = host_side_of(variable);
  const DType dtype = source.tensor->type.dtype;
  if (!converts_exactly(dtype, storage.dtype()))
    differences.add("wrong dtype", source.name, fmt::format(" is {}, which {} cannot hold", dtype, storage.dtype()));

  const Shape& shape = source.tensor->shape;
  if (shape == storage.shape()) return;
  const bool is_resizable =
      shape.ndim() == storage.ndim() &&
      std::ranges::any_of(options.resizable, [&](const Shared& other) { return is(other, variable); });
  if (is_resizable && !is_writable_view(storage)) return;
  differences.add("wrong shape", source.name,
                  fmt::format(" is {}, and its variable is {}{}", shape, storage.shape(),
                              is_resizable ? " in borrowed memory" : ""));
}

Tensor read_as(const SourceTensor& source, DType dtype) {
  Tensor value = read_tensor(*source.tensor);
  if (value.dtype() != dtype) value = value.astype(dtype);
  return value;
}

Tensor read_value(const Target& target, Differences& differences) {
  const SourceTensor& first = *target.sources.front();
  Tensor value = read_as(first, target.named->variable.dtype());
  for (const SourceTensor* source : std::span(target.sources).subspan(1)) {
    const Tensor other = read_as(*source, value.dtype());
    if (other.shape() != value.shape() || !std::ranges::equal(other.bytes(), value.bytes()))
      differences.add("tied", target.named->name, " is one variable, and the file has two values for it");
  }
  return value;
}

}  // namespace

LoadedState restore(const Input& file, const std::vector<SourceTensor>& sources, const NamedList& variables,
                    const LoadStateOptions& options) {
  LoadedState loaded;
  const std::vector<Target> targets = match(sources, variables, loaded.extra);
  const ScopedLockSet lock_set({}, Variables(variables));

  Differences differences;
  for (const Target& target : targets) {
    if (target.sources.empty()) loaded.missing.push_back(target.named->name);
    for (const SourceTensor* source : target.sources) compare(*source, target.named->variable, options, differences);
  }
  if (!options.allow_missing) {
    for (const std::string& name : loaded.missing) differences.add("missing", name);
  }
  if (!options.allow_extra) {
    for (const std::string& name : loaded.extra) differences.add("extra", name);
  }
  differences.refuse_if_any(file);

  // Reading can still fail, so every tensor is read before the first variable is assigned.
  std::vector<std::pair<Shared, Tensor>> values;
  for (const Target& target : targets) {
    if (!target.sources.empty()) values.emplace_back(target.named->variable, read_value(target, differences));
  }
  differences.refuse_if_any(file);
  for (auto& [variable, value] : values) overwrite(variable, std::move(value));
  return loaded;
}

}  // namespace kroton::io
