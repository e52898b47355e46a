#include "ops/index/dense_scatter.h"

#include <algorithm>

namespace kroton {

std::optional<Array> try_lower_one_hot(Lowering& lowering, const Array& source, const Scalars& domain, Combine combine,
                                       const Lowering::PlacementBody& placement) {
  if (!lowering.is_fill(source)) return std::nullopt;
  Scalars point = lowering.position_in(domain);
  const Scalars target = placement(point).position;
  // For each axis of the domain, the target's axis that it runs along.
  std::vector<std::optional<std::size_t>> axes(domain.size());
  std::vector<std::size_t> chosen;
  for (std::size_t axis = 0; axis < target.size(); ++axis) {
    const auto own =
        std::ranges::find_if(point, [&](Scalar x) { return x.axes() != 0 && x.is(target[axis]); }) - point.begin();
    if (own < std::ssize(point) && !axes[own] && domain[own].is(source.shape[axis])) {
      axes[own] = axis;
    } else {
      chosen.push_back(axis);
    }
  }
  for (std::size_t own = 0; own < domain.size(); ++own) {
    if (!axes[own] && point[own].axes() != 0) return std::nullopt;
  }
  if (chosen.size() != 1 || target[chosen.front()].axes() == 0) return std::nullopt;

  return lowering.define(source.shape, [&](const Scalars& at) {
    for (std::size_t own = 0; own < domain.size(); ++own) point[own] = axes[own] ? at[*axes[own]] : point[own];
    const auto [position, value] = placement(point);
    const Scalar fill = lowering.read(source, at);
    return select(position[chosen.front()] == at[chosen.front()], codegen::combine(combine, fill, value), fill);
  });
}

std::optional<Array> try_lower_large_slice(Lowering& lowering, const Array& source, const Array& values,
                                           const Selection& selection, Combine combine) {
  constexpr std::int64_t min_elements = 1024;
  const codegen::Target& target = lowering.target();
  // Assigning in place leaves the rest of a stored array alone, and reads nothing of it.
  const bool reads_source_anyway = combine == Combine::Add || lowering.is_fill(source);
  if (!selection.is_box() || !reads_source_anyway || size_of(source.dtype) < 4 ||
      !(target.has_masked_loads || target.has_gpu))
    return std::nullopt;
  // An element outside the slice reads the first value, which a slice of a free size may not have.
  const std::int64_t covered = product(selection.shape()).constant().value_or(0);
  const std::int64_t whole = lowering.estimate(product(lowering.shapes().shape(0)).in(lowering.pool()));
  if (covered < min_elements || 2 * covered < whole) return std::nullopt;

  return lowering.define(source.shape, [&](const Scalars& at) {
    const auto [exists, point] = selection.point_at(lowering, at);
    const Scalar before = lowering.read(source, at);
    return select(exists, codegen::combine(combine, before, lowering.read_broadcast(values, point)), before);
  });
}

}  // namespace kroton
