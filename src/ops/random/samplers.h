#pragma once

// Elementwise ops that draw by rejection. All their operands are float64. Each element makes as many trials as it
// needs, from a sequence of random bits that its own `seed` is the key of. A seed is uniform between 0 and 1.
// Parameters out of range give an unspecified value.

#include "ops/core/loaders.h"

namespace kroton {

/// For a shape of at least 1. Its derivative is that of the quantile function.
Variable sample_gamma(const Variable& shape, const Variable& seed);
Variable sample_poisson(const Variable& mean, const Variable& seed);
/// For a probability of at most 1/2.
Variable sample_binomial(const Variable& trials, const Variable& probability, const Variable& seed);

Loaders sampler_loaders();

}  // namespace kroton
