#pragma once

// Helpers for the ops' `evaluate`. Reference evaluation favours being plainly right over being fast.

#include <kroton/tensor.h>

#include <span>
#include <vector>

#include "tensor/convert.h"

namespace kroton {

using Offsets = std::vector<std::int64_t>;

/// Row-major strides.
std::vector<std::int64_t> strides_of(const Shape& shape);
/// For each position of `domain` in row-major order, the sum of its coordinates times `strides`.
Offsets strided_offsets(const Shape& domain, std::span<const std::int64_t> strides);
/// For each element of a tensor of shape `to`, the offset of the element in shape `from` that broadcasts to it.
Offsets broadcast_offsets(const Shape& from, const Shape& to);
/// The offset of the first element of each line along `axis`.
Offsets line_starts(const Shape& shape, int axis);

/// result[i] = source[offsets[i]]
void gather_elements(const Tensor& source, const Offsets& offsets, Tensor& result);
/// result[offsets[i]] = source[i]
void scatter_elements(const Tensor& source, const Offsets& offsets, Tensor& result);

/// Calls `action` with a zero of double, int64 or uint64, whichever holds every value of `dtype`.
template <class Action>
void with_wide_type(DType dtype, const Action& action) {
  if (is_float(dtype)) {
    action(double{});
  } else if (is_signed_integer(dtype)) {
    action(std::int64_t{});
  } else {
    action(std::uint64_t{});
  }
}

/// The type in which to add and multiply a wide type, so that integers wrap and long sums of floats keep their digits.
template <class Wide>
using Accumulator = std::conditional_t<std::is_integral_v<Wide>, std::uint64_t, long double>;

template <class Wide>
std::vector<Wide> gather_as(const Tensor& source, const Offsets& offsets) {
  const std::vector<Wide> all = source.to_vector<Wide>();
  std::vector<Wide> picked(offsets.size());
  for (std::size_t i = 0; i < offsets.size(); ++i) picked[i] = all[offsets[i]];
  return picked;
}

template <class Wide>
std::vector<Wide> broadcast_as(const Tensor& source, const Shape& shape) {
  if (source.shape() == shape) return source.to_vector<Wide>();
  return gather_as<Wide>(source, broadcast_offsets(source.shape(), shape));
}

/// Rounds or wraps `values` into `result`.
template <class Wide>
void store(const std::vector<Wide>& values, Tensor& result) {
  convert_elements(Tensor::view(values.data(), result.shape()), result);
}

}  // namespace kroton
