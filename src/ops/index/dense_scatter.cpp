#include "ops/index/dense_scatter.h"

#include <algorithm>

#include "ops/core/stencil.h"

namespace kroton {
namespace {

/// Whether the slice is a few whole layers of a long axis, as the ends of a periodic stencil are.
bool is_margin(Lowering& lowering, const ExtentList& slice, const ExtentList& whole) {
  int cut_axes = 0;
  for (std::size_t axis = 0; axis < whole.size() && slice.size() == whole.size(); ++axis) {
    const Scalar extent = whole[axis].in(lowering.pool());
    if (slice[axis].in(lowering.pool()).is(extent)) continue;
    const std::int64_t width = slice[axis].constant().value_or(0);
    if (width < 1 || width > max_margin_width || lowering.estimate(extent) < min_stencil_extent) return false;
    ++cut_axes;
  }
  return cut_axes == 1;
}

}  // namespace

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

std::optional<Array> try_lower_slice(Lowering& lowering, const Array& source, const Array& values,
                                     const Selection& selection, Combine combine) {
  if (!selection.is_box() || !suits_stencil_formulas(lowering, source.dtype)) return std::nullopt;
  const bool is_computed = lowering.is_fill(source) || lowering.is_formula(source);
  const ExtentList whole = lowering.shapes().shape(0);
  const auto size_of_shape = [&](const ExtentList& shape) {
    return lowering.estimate(product(shape).in(lowering.pool()));
  };
  // Assigning in place would read nothing of a stored array, so there the slice must cover more of it.
  const double min_share = combine == Combine::Add || is_computed ? 0.5 : 0.75;
  const bool is_large =
      static_cast<double>(size_of_shape(selection.shape())) >= min_share * static_cast<double>(size_of_shape(whole));
  if (size_of_shape(whole) < min_stencil_elements ||
      !(is_large || (is_computed && is_margin(lowering, selection.shape(), whole))))
    return std::nullopt;
  // An element outside the slice reads the first value, so there must be one.
  for (const Extent& extent : selection.shape()) {
    const auto is_same = [&](const Extent& other) { return other.in(lowering.pool()).is(extent.in(lowering.pool())); };
    if (std::ranges::none_of(whole, is_same) && !lowering.shapes().rely_on(0 < extent)) return std::nullopt;
  }

  return lowering.define(source.shape, [&](const Scalars& at) {
    const auto [exists, point] = selection.point_at(lowering, at);
    const Scalar before = lowering.read(source, at);
    return select(exists, codegen::combine(combine, before, lowering.read_broadcast(values, point)), before);
  });
}

}  // namespace kroton
