#pragma once

// Comparisons with values worked out in long double, whose range and precision exceed those of every dtype.

#include <iomanip>

#include "support/helpers.h"

namespace kroton::testing {

using Exact = long double;
using Exacts = std::vector<Exact>;

/// The limits of a float dtype.
struct FloatLimits {
  explicit FloatLimits(DType dtype) : FloatLimits(dtype == DType::Float32 ? FloatLimits(0.F) : FloatLimits(0.)) {}

  double epsilon;
  double smallest_normal;
  double largest;

 private:
  template <std::floating_point T>
  explicit FloatLimits(T /*example*/)
      : epsilon(std::numeric_limits<T>::epsilon()),
        smallest_normal(std::numeric_limits<T>::min()),
        largest(std::numeric_limits<T>::max()) {}
};

inline Exacts exacts(const Tensor& tensor) {
  const std::vector<double> values = tensor.to_vector<double>();
  return {values.begin(), values.end()};
}

inline Exact largest_magnitude(const Exacts& values) {
  Exact largest = 0;
  for (const Exact value : values) largest = std::max(largest, std::abs(value));
  return largest;
}

/// Each element is within `roundings` epsilons of its true value, or of `least_scale` if that is larger. A true value
/// past the dtype's range must be infinite, and one below it may be 0.
inline void check_digits(const Tensor& got, const Exacts& want, double roundings, Exact least_scale = 0,
                         Location where = Location::current()) {
  const FloatLimits limits(got.dtype());
  const Exacts found = exacts(got);
  INFO(place(where) << got.dtype());
  REQUIRE(found.size() == want.size());
  const auto is_right = [&](Exact value, Exact truth) {
    if (std::isnan(truth)) return std::isnan(value);
    if (std::abs(truth) > limits.largest) return std::isinf(value) && (value < 0) == (truth < 0);
    const Exact bound = roundings * limits.epsilon * std::max(std::abs(truth), least_scale);
    return std::abs(value - truth) <= bound + limits.smallest_normal;
  };
  const auto [value, truth] = std::ranges::mismatch(found, want, is_right);
  if (value == found.end()) {
    SUCCEED();
    return;
  }
  FAIL_CHECK("element " << value - found.begin() << " is " << std::setprecision(17) << *value << ", not " << *truth);
}

}  // namespace kroton::testing
