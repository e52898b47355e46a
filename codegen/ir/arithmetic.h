#pragma once

// Builders for scalar expressions. See `Opcode` for what each means.

#include <bit>
#include <initializer_list>

#include "codegen/ir/scalar.h"

namespace kroton::codegen {

/// An expression, or a C++ number that takes the dtype of the expression beside it.
class ScalarOrNumber {
 public:
  ScalarOrNumber(Scalar scalar) : scalar_(scalar) {}
  template <std::integral T>
  ScalarOrNumber(T number) : bits_(static_cast<std::uint64_t>(number)), dtype_(integer_dtype(8, std::is_signed_v<T>)) {}
  ScalarOrNumber(double number) : bits_(std::bit_cast<std::uint64_t>(number)) {}

  /// The expression, or an undefined scalar if this is a C++ number.
  Scalar scalar() const { return scalar_; }
  Scalar beside(Scalar other) const;

 private:
  Scalar scalar_;
  std::uint64_t bits_ = 0;
  DType dtype_ = DType::Float64;
};

Scalar operator+(ScalarOrNumber a, ScalarOrNumber b);
Scalar operator-(ScalarOrNumber a, ScalarOrNumber b);
Scalar operator*(ScalarOrNumber a, ScalarOrNumber b);
Scalar operator/(ScalarOrNumber a, ScalarOrNumber b);
Scalar operator%(ScalarOrNumber a, ScalarOrNumber b);
Scalar operator-(Scalar x);
/// a * b + c: rounded once if the target has the instruction, and otherwise twice.
Scalar mul_add(ScalarOrNumber a, ScalarOrNumber b, ScalarOrNumber c);

/// On integers and bools.
Scalar operator&(ScalarOrNumber a, ScalarOrNumber b);
Scalar operator|(ScalarOrNumber a, ScalarOrNumber b);
Scalar operator^(ScalarOrNumber a, ScalarOrNumber b);
Scalar operator~(Scalar x);
Scalar operator<<(ScalarOrNumber a, ScalarOrNumber b);
Scalar operator>>(ScalarOrNumber a, ScalarOrNumber b);

Scalar operator<(ScalarOrNumber a, ScalarOrNumber b);
Scalar operator<=(ScalarOrNumber a, ScalarOrNumber b);
Scalar operator>(ScalarOrNumber a, ScalarOrNumber b);
Scalar operator>=(ScalarOrNumber a, ScalarOrNumber b);
Scalar operator==(ScalarOrNumber a, ScalarOrNumber b);
Scalar operator!=(ScalarOrNumber a, ScalarOrNumber b);
Scalar is_nan(Scalar x);

/// At least one side must be an expression.
Scalar select(Scalar condition, ScalarOrNumber if_true, ScalarOrNumber if_false);
/// `a < b ? a : b` and `a > b ? a : b`. Each is one instruction, and gives `b` if either operand is NaN.
Scalar min(ScalarOrNumber a, ScalarOrNumber b);
Scalar max(ScalarOrNumber a, ScalarOrNumber b);
/// These give NaN if either operand is NaN.
Scalar minimum(Scalar a, Scalar b);
Scalar maximum(Scalar a, Scalar b);
/// a * b, but 0 if either factor is 0, even if the other factor is an infinity or a NaN.
Scalar absorbing_mul(Scalar a, Scalar b);
/// Whether a float is -0, which in a masked derivative marks an element that takes no part.
Scalar is_absent(Scalar x);
/// derivative * slope. The result is absent exactly where the derivative is absent, whatever the slope is.
Scalar masked_mul(Scalar derivative, Scalar slope);
/// Whether `x` is the form that `masked_mul` has for operands that vary along no axis. They are its last two operands.
bool is_scalar_masked_mul(Scalar x);
/// A term of a sum of products: a * b, but 0 where `is_skipped` holds. A schedule still recognises the term as a
/// product, provided that `is_skipped` holds only where a factor is 0 or absent.
Scalar product_unless(Scalar is_skipped, Scalar a, Scalar b);
/// a / b rounded up, for a >= 0 and b > 0.
Scalar ceil_div(ScalarOrNumber a, ScalarOrNumber b);
inline Scalar round_up(ScalarOrNumber a, ScalarOrNumber multiple) { return ceil_div(a, multiple) * multiple; }

Scalar abs(Scalar x);
Scalar sqrt(Scalar x);
Scalar copysign(ScalarOrNumber magnitude, Scalar sign);
Scalar floor(Scalar x);
Scalar ceil(Scalar x);
Scalar trunc(Scalar x);
Scalar rint(Scalar x);

Scalar cast(Scalar x, DType dtype);
Scalar bitcast(Scalar x, DType dtype);
/// The representation of a float, as the signed integer of its width.
Scalar bits_of(Scalar x);

/// `total` plus the dot product of two int32 words, each of which holds 2 or 4 integers. Of four, those in `a` are
/// unsigned, and the target must have byte products. All others are signed.
Scalar dot_add(int per_word, Scalar a, Scalar b, Scalar total);
/// See `Opcode::SwapLanes`. It is only for vectors whose width is a power of two, and greater than `mask`.
Scalar swap_lanes(Scalar x, int mask);
/// See `Opcode::LaneBits`. The result is the same in every lane.
Scalar lane_bits(Scalar condition, int lanes);

/// A uint64 entry. The int64 position must be in range.
Scalar lookup(const Table& table, Scalar position);
Scalar call(const Routine& routine, std::initializer_list<Scalar> arguments);
Scalar iterate(const Iteration& iteration, const std::vector<Scalar>& state);
/// The routine's result where `condition` holds, and `usual` elsewhere. The routine is called only if some lane needs
/// it, but it then runs on every lane.
Scalar rarely(Scalar condition, const Routine& routine, std::initializer_list<Scalar> arguments, Scalar usual);

}  // namespace kroton::codegen
