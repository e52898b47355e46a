#include "codegen/schedule/sort_keys.h"

#include <limits>

namespace kroton::codegen {
namespace {

Scalar largest_like(Scalar key) {
  return key.like(std::numeric_limits<std::int64_t>::max() >> (64 - 8 * size_of(key.dtype())));
}

/// Maps an element's bits to its key, and also the key back to the bits.
Scalar reordered(Scalar bits, DType dtype) {
  // A negative float grows as its other bits shrink.
  if (is_float(dtype)) return bits ^ ((bits >> (8 * size_of(dtype) - 1)) & largest_like(bits));
  const bool uses_sign_bit = is_unsigned_integer(dtype) && size_of(dtype) == size_of(bits.dtype());
  return uses_sign_bit ? bits ^ ~largest_like(bits) : bits;
}

}  // namespace

Scalar sort_key(Scalar element) {
  const DType dtype = element.dtype();
  if (!is_float(dtype)) return reordered(cast(element, size_of(dtype) == 8 ? DType::Int64 : DType::Int32), dtype);
  const Scalar key = reordered(bits_of(element), dtype);
  return select(is_nan(element), largest_like(key), key);
}

Scalar stable_sort_key(Scalar element) { return sort_key(is_float(element.dtype()) ? element + 0.0 : element); }

Scalar element_with_key(Scalar key, DType dtype) {
  const Scalar bits = reordered(key, dtype);
  return is_float(dtype) ? bitcast(bits, dtype) : cast(bits, dtype);
}

}  // namespace kroton::codegen
