#include "ops/core/reference_helpers.h"

#include <cstring>

namespace kroton {

std::vector<std::int64_t> strides_of(const Shape& shape) {
  std::vector<std::int64_t> strides(shape.ndim(), shape.element_count() == 0 ? 0 : 1);
  for (int axis = shape.ndim() - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

Offsets strided_offsets(const Shape& domain, std::span<const std::int64_t> strides) {
  Offsets offsets(domain.element_count());
  if (offsets.empty()) return offsets;
  std::int64_t filled = 1;
  for (int axis = domain.ndim() - 1; axis >= 0; --axis) {
    for (std::int64_t i = filled; i < filled * domain[axis]; ++i) offsets[i] = offsets[i - filled] + strides[axis];
    filled *= domain[axis];
  }
  return offsets;
}

Offsets broadcast_offsets(const Shape& from, const Shape& to) {
  std::vector<std::int64_t> strides = strides_of(from);
  for (int axis = 0; axis < from.ndim(); ++axis) {
    if (from[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), to.ndim() - from.ndim(), 0);
  return strided_offsets(to, strides);
}

Offsets line_starts(const Shape& shape, int axis) {
  Shape others = shape;
  others[axis] = std::min<std::int64_t>(shape[axis], 1);
  return strided_offsets(others, strides_of(shape));
}

void gather_elements(const Tensor& source, const Offsets& offsets, Tensor& result) {
  const std::size_t size = size_of(source.dtype());
  const std::byte* const from = source.bytes().data();
  std::byte* const to = result.bytes().data();
  for (std::size_t i = 0; i < offsets.size(); ++i) std::memcpy(to + i * size, from + offsets[i] * size, size);
}

void scatter_elements(const Tensor& source, const Offsets& offsets, Tensor& result) {
  const std::size_t size = size_of(source.dtype());
  const std::byte* const from = source.bytes().data();
  std::byte* const to = result.bytes().data();
  for (std::size_t i = 0; i < offsets.size(); ++i) std::memcpy(to + offsets[i] * size, from + i * size, size);
}

}  // namespace kroton
