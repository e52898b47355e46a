#pragma once

// What the math routines are made of: the layout of floats, polynomials and double-word arithmetic.

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <span>
#include <type_traits>

#include "codegen/ir/arithmetic.h"

namespace kroton::codegen::math {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

inline bool is_float32(Scalar x) { return detail::by_precision(x.dtype(), true, false); }
inline Scalar widen(Scalar x) { return cast(x, DType::Float64); }

/// Adapts a function of one, two or three expressions to be the body of a `Routine`.
template <auto Function>
Scalar body(std::span<const Scalar> arguments) {
  if constexpr (std::is_invocable_v<decltype(Function), Scalar>) {
    return Function(arguments[0]);
  } else if constexpr (std::is_invocable_v<decltype(Function), Scalar, Scalar>) {
    return Function(arguments[0], arguments[1]);
  } else {
    return Function(arguments[0], arguments[1], arguments[2]);
  }
}

/// Something that differs between the two float dtypes.
template <class T>
struct PerWidth {
  const T& of(DType dtype) const { return detail::by_precision(dtype, true, false) ? float32 : float64; }
  const T& of(Scalar x) const { return of(x.dtype()); }

  T float32;
  T float64;
};

inline constexpr PerWidth<int> fraction_bits{23, 52};
inline constexpr PerWidth<int> exponent_bias{127, 1023};
/// The distance from 1 to the next float.
inline constexpr PerWidth<double> epsilon{0x1p-23, 0x1p-52};
inline constexpr PerWidth<double> smallest_normal{0x1p-126, 0x1p-1022};
inline constexpr PerWidth<double> largest_finite{std::numeric_limits<float>::max(), std::numeric_limits<double>::max()};
/// Adding this constant rounds a small number to an integer, and leaves the integer in the sum's low bits. The trick
/// replaces conversions between int64 and float64, which AVX2 lacks.
inline constexpr PerWidth<double> integer_shifter{0x1.8p23, 0x1.8p52};

/// The representation of a float, as the unsigned integer of its width.
Scalar unsigned_bits(Scalar x);
/// The bits of `unsigned_bits(x)` that hold the fraction.
std::uint64_t fraction_mask(Scalar x);
/// `x`, negated if the top bit of `bits` is set.
Scalar flip_sign(Scalar x, Scalar bits);
/// The power of two that takes a magnitude into [1, 2). It is kept so small and so large that its reciprocal is a
/// normal number too.
Scalar unit_scale(Scalar magnitude);
/// `x` limited to an interval. NaN stays NaN.
Scalar clamp(Scalar x, double low, double high);

using Polynomial = PerWidth<std::initializer_list<double>>;

/// Evaluates by Horner's rule, which takes the fewest instructions and forms no power of `x` that could underflow.
Scalar horner(const Polynomial& polynomial, Scalar x);
/// Evaluates by a tree of products, which has the least latency. Use it where the result is only a correction to a
/// larger term.
Scalar estrin(const Polynomial& polynomial, Scalar x);
/// Evaluates with one more product than `horner`, in about half the latency.
Scalar evaluate(const Polynomial& polynomial, Scalar x);

/// The unevaluated sum of a float and a much smaller correction.
struct DoubleWord {
  Scalar rounded() const { return high + low; }

  Scalar high;
  Scalar low;
};

DoubleWord exact_sum(Scalar a, Scalar b);
/// A cheaper `exact_sum`. It requires that |a| >= |b|, or that `a` is a multiple of the last place of `b`.
DoubleWord exact_ordered_sum(Scalar a, Scalar b);
/// Exact unless something comes close to overflow or underflow.
DoubleWord exact_product(Scalar a, Scalar b);
DoubleWord operator*(DoubleWord a, DoubleWord b);
/// The first two of a constant's parts, in the dtype of `x`.
DoubleWord double_word_like(Scalar x, std::span<const double> parts);

}  // namespace kroton::codegen::math
