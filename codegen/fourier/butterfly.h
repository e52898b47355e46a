#pragma once

// Complex arithmetic on scalar expressions, and Fourier transforms of a few such numbers, written out.

#include <vector>

#include "codegen/ir/arithmetic.h"

namespace kroton::codegen::fourier {

struct Complex {
  Complex conjugate() const { return {real, -imaginary}; }
  Complex times_minus_i() const { return {imaginary, -real}; }
  Scalar part(Scalar number) const { return select(number == 0, real, imaginary); }

  Scalar real;
  Scalar imaginary;
};

inline Complex operator+(const Complex& a, const Complex& b) { return {a.real + b.real, a.imaginary + b.imaginary}; }
inline Complex operator-(const Complex& a, const Complex& b) { return {a.real - b.real, a.imaginary - b.imaginary}; }
inline Complex operator*(const Complex& a, double b) { return {a.real * b, a.imaginary * b}; }
inline Complex operator*(const Complex& a, const Complex& b) {
  return {mul_add(a.real, b.real, -(a.imaginary * b.imaginary)), mul_add(a.real, b.imaginary, a.imaginary * b.real)};
}

/// The forward transform.
std::vector<Complex> butterfly(const std::vector<Complex>& x);

}  // namespace kroton::codegen::fourier
