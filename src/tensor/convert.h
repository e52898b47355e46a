#pragma once

// Converts elements between dtypes, and tells which conversions lose nothing.

#include <kroton/tensor.h>

namespace kroton {

/// Writes the elements of `from` over those of `to`, by `astype`'s rules and without allocating.
/// The tensors must have the same number of elements, and must not overlap.
void convert_elements(const Tensor& from, Tensor& to);

/// NumPy's "safe" casting, which counts a 64-bit integer as fitting in a float64.
bool converts_safely(DType from, DType to);

/// Whether `to`, an integer dtype or bool, can hold every element of a tensor of integers or bools.
bool fits(const Tensor& integers, DType to);

}  // namespace kroton
