#pragma once

// References for the scalar ops that neither <cmath> nor Boost.Math has.

#include <cstdint>

namespace kroton {

template <class T>
struct Division {
  T quotient;
  T remainder;
};

/// NumPy's divmod. An integer divisor is not 0.
Division<double> floored_division(double x, double y);
Division<std::int64_t> floored_division(std::int64_t x, std::int64_t y);
Division<std::uint64_t> floored_division(std::uint64_t x, std::uint64_t y);

std::uint64_t wrapping_power(std::uint64_t base, std::uint64_t exponent);

/// e^(x^2) erfc(x)
double scaled_erfc(double x);
double log_of_erfc(double x);
/// The ratio of erfc's repeated integral number `order` to the one before it, for x >= 2.
double ratio_of_erfc_integrals(double order, double x);
/// std::lgamma without its write to a global.
double log_gamma(double x);

}  // namespace kroton
