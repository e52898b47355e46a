#pragma once

// The workloads' first values and data, the same as the peers'.

#include <kroton/tensor.h>

namespace kroton::bench {

/// Uniform values in [-scale, scale): element i is SplitMix64's output for seed * 2^32 + i.
Tensor noise(const Shape& shape, std::uint64_t seed, double scale, DType dtype);
/// In float32, within 0.1 of 1.
Tensor near_one(const Shape& shape, std::uint64_t seed);
Tensor signs(const Shape& shape, std::uint64_t seed);
Tensor labels(int count, int classes, std::uint64_t seed);
Tensor one_hot(int count, int classes, std::uint64_t seed);

}  // namespace kroton::bench
