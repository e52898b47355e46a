#pragma once

// Dual numbers of scalar expressions. An algorithm that is written on them gives a function's value, or its derivative
// in one operand.

#include "codegen/math/math.h"

namespace kroton::codegen::math {

struct Dual {
  Dual(Scalar own_value, Scalar own_slope = {}) : value(own_value), slope(own_slope) {}
  /// The operand that the derivative is taken in.
  static Dual varying(Scalar x) { return {x, x.like(1)}; }

  Scalar slope_or_zero() const { return slope.defined() ? slope : value.like(0); }
  /// A function of this number, given its value and its derivative.
  Dual chain(Scalar result, Scalar derivative) const { return {result, slope.defined() ? slope * derivative : slope}; }

  // As friends, these are found only if an operand is a dual number, so plain scalars keep their own.
  friend Dual operator+(const Dual& a, const Dual& b) {
    const bool both_vary = a.slope.defined() && b.slope.defined();
    const Scalar only_slope = a.slope.defined() ? a.slope : b.slope;
    return {a.value + b.value, both_vary ? a.slope + b.slope : only_slope};
  }
  friend Dual operator-(const Dual& x) { return {-x.value, x.slope.defined() ? -x.slope : x.slope}; }
  friend Dual operator-(const Dual& a, const Dual& b) { return {a.value - b.value, (a + -b).slope}; }
  friend Dual operator*(const Dual& a, const Dual& b) {
    const Scalar product = a.value * b.value;
    return {product, (a.chain(product, b.value) + b.chain(product, a.value)).slope};
  }
  friend Dual operator/(const Dual& a, const Dual& b) {
    const Scalar quotient = a.value / b.value;
    return (a - b.chain(quotient, quotient)).chain(quotient, 1 / b.value);
  }

  friend Dual operator+(const Dual& a, double b) { return {a.value + b, a.slope}; }
  friend Dual operator-(const Dual& a, double b) { return {a.value - b, a.slope}; }
  friend Dual operator*(const Dual& a, double b) { return a * Dual(a.value.like(b)); }
  friend Dual reciprocal(const Dual& x) {
    const Scalar inverse = 1 / x.value;
    return x.chain(inverse, -inverse * inverse);
  }

  friend Dual select(Scalar condition, const Dual& a, const Dual& b) {
    const bool varies = a.slope.defined() || b.slope.defined();
    return {codegen::select(condition, a.value, b.value),
            varies ? codegen::select(condition, a.slope_or_zero(), b.slope_or_zero()) : Scalar()};
  }

  Scalar value;
  /// Undefined for a constant, which then costs no more than a plain scalar.
  Scalar slope;
};

inline Dual log(const Dual& x) { return x.chain(log(x.value), 1 / x.value); }
inline Dual log1p(const Dual& x) { return x.chain(log1p(x.value), 1 / (1 + x.value)); }
/// Where the result is 0, so is its slope.
inline Dual exp(const Dual& x) {
  const Scalar power = exp(x.value);
  return {power, x.slope.defined() ? codegen::select(power == 0, power, power * x.slope) : x.slope};
}

}  // namespace kroton::codegen::math
