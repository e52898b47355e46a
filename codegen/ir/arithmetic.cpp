#include "codegen/ir/arithmetic.h"

#include <kroton/errors.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <string>

#include "codegen/ir/square_root.h"

namespace kroton::codegen {
namespace {

/// Gives the numbers among the operands the dtype of the expressions.
template <std::size_t Count>
std::array<Scalar, Count> resolve(const std::array<ScalarOrNumber, Count>& operands) {
  const auto first = std::ranges::find_if(operands, [](const ScalarOrNumber& x) { return x.scalar().defined(); });
  if (first == operands.end()) throw InternalError("a scalar operation has no expression among its operands");
  std::array<Scalar, Count> resolved;
  for (std::size_t i = 0; i < Count; ++i) resolved[i] = operands[i].beside(first->scalar());
  return resolved;
}

Scalar unary(Opcode opcode, Scalar x) { return x.pool().make(opcode, x.dtype(), {&x, 1}); }

Scalar binary(Opcode opcode, ScalarOrNumber a, ScalarOrNumber b) {
  const auto operands = resolve<2>({a, b});
  return operands[0].pool().make(opcode, operands[0].dtype(), operands);
}

Scalar compare(Opcode opcode, ScalarOrNumber a, ScalarOrNumber b) {
  const auto operands = resolve<2>({a, b});
  return operands[0].pool().make(opcode, DType::Bool, operands);
}

Scalar apply(Opcode opcode, const Routine& routine, std::span<const Scalar> operands, DType dtype) {
  return operands[0].pool().make(opcode, dtype, operands, reinterpret_cast<std::uintptr_t>(&routine));
}

}  // namespace

Scalar ScalarOrNumber::beside(Scalar other) const {
  if (!scalar_.defined()) {
    if (dtype_ == DType::Float64) return other.like(std::bit_cast<double>(bits_));
    return dtype_ == DType::Int64 ? other.like(static_cast<std::int64_t>(bits_)) : other.like(bits_);
  }
  if (scalar_.dtype() != other.dtype()) {
    throw InternalError("a scalar operation mixes " + std::string(name_of(scalar_.dtype())) + " and " +
                        std::string(name_of(other.dtype())));
  }
  return scalar_;
}

Scalar operator+(ScalarOrNumber a, ScalarOrNumber b) { return binary(Opcode::Add, a, b); }
Scalar operator-(ScalarOrNumber a, ScalarOrNumber b) { return binary(Opcode::Sub, a, b); }
Scalar operator*(ScalarOrNumber a, ScalarOrNumber b) { return binary(Opcode::Mul, a, b); }
Scalar operator/(ScalarOrNumber a, ScalarOrNumber b) { return binary(Opcode::Div, a, b); }
Scalar operator%(ScalarOrNumber a, ScalarOrNumber b) { return binary(Opcode::Rem, a, b); }
Scalar operator-(Scalar x) { return unary(Opcode::Neg, x); }

Scalar mul_add(ScalarOrNumber a, ScalarOrNumber b, ScalarOrNumber c) {
  const auto x = resolve<3>({a, b, c});
  if (!is_float(x[0].dtype()) || !x[0].pool().features().fused_multiply_add) return x[0] * x[1] + x[2];
  return x[0].pool().make(Opcode::MulAdd, x[0].dtype(), x);
}

Scalar operator&(ScalarOrNumber a, ScalarOrNumber b) { return binary(Opcode::And, a, b); }
Scalar operator|(ScalarOrNumber a, ScalarOrNumber b) { return binary(Opcode::Or, a, b); }
Scalar operator^(ScalarOrNumber a, ScalarOrNumber b) { return binary(Opcode::Xor, a, b); }
Scalar operator~(Scalar x) { return x ^ -1; }
Scalar operator<<(ScalarOrNumber a, ScalarOrNumber b) { return binary(Opcode::Shl, a, b); }
Scalar operator>>(ScalarOrNumber a, ScalarOrNumber b) { return binary(Opcode::Shr, a, b); }

Scalar operator<(ScalarOrNumber a, ScalarOrNumber b) { return compare(Opcode::Lt, a, b); }
Scalar operator<=(ScalarOrNumber a, ScalarOrNumber b) { return compare(Opcode::Le, a, b); }
Scalar operator>(ScalarOrNumber a, ScalarOrNumber b) { return b < a; }
Scalar operator>=(ScalarOrNumber a, ScalarOrNumber b) { return b <= a; }
Scalar operator==(ScalarOrNumber a, ScalarOrNumber b) { return compare(Opcode::Eq, a, b); }
Scalar operator!=(ScalarOrNumber a, ScalarOrNumber b) { return compare(Opcode::Ne, a, b); }
Scalar is_nan(Scalar x) { return compare(Opcode::Ne, x, x); }

Scalar select(Scalar condition, ScalarOrNumber if_true, ScalarOrNumber if_false) {
  if (condition.dtype() != DType::Bool) throw InternalError("the condition of a select is not a bool");
  const auto [a, b] = resolve<2>({if_true, if_false});
  return condition.pool().make(Opcode::Select, a.dtype(), std::array{condition, a, b});
}

Scalar min(ScalarOrNumber a, ScalarOrNumber b) { return select(a < b, a, b); }
Scalar max(ScalarOrNumber a, ScalarOrNumber b) { return select(a > b, a, b); }
Scalar minimum(Scalar a, Scalar b) { return select(is_nan(a), a, min(a, b)); }
Scalar maximum(Scalar a, Scalar b) { return select(is_nan(a), a, max(a, b)); }

Scalar absorbing_mul(Scalar a, Scalar b) {
  static constexpr auto by_selection = [](std::span<const Scalar> x) {
    return product_unless((x[0] == 0) | (x[1] == 0), x[0], x[1]);
  };
  static constexpr Routine absorb{"absorb", by_selection, 4, Routine::Emission::Outlined};
  const auto is_ordinary = [](Scalar x) { return std::isnormal(x.as_float().value_or(0)); };
  const bool has_ordinary_factor = is_ordinary(a) || is_ordinary(b);
  if (!has_ordinary_factor && (a.axes() | b.axes()) != 0) return by_selection(std::array{a, b});
  // Adding 0 makes a zero positive. A value that varies along no axis is often part of a loop-carried dependency chain.
  // A rarely taken branch does not lengthen that chain, as a select would.
  const Scalar product = mul_add(a, b, 0);
  return has_ordinary_factor ? product : rarely(is_nan(product), absorb, {a, b}, product);
}

Scalar is_absent(Scalar x) { return bits_of(x) == bits_of(x.like(-0.0)); }

namespace {

/// Adding 0 keeps a product that underflows to -0 from looking absent. A fused multiply-add would not do that.
Scalar by_selection(std::span<const Scalar> x) { return select(is_absent(x[0]), x[0], x[0] * x[1] + 0); }
constexpr Routine masked_mul_routine{"masked_mul", by_selection, 4, Routine::Emission::Outlined};

}  // namespace

bool is_scalar_masked_mul(Scalar x) { return x.opcode() == Opcode::Rarely && &x.routine() == &masked_mul_routine; }

Scalar masked_mul(Scalar derivative, Scalar slope) {
  const Scalar product = derivative * slope;
  const double constant = slope.as_float().value_or(0);
  if (constant >= 1 && std::isfinite(constant)) return product;
  if ((derivative.axes() | slope.axes()) != 0) return by_selection(std::array{derivative, slope});
  // A value that varies along no axis is often part of a loop-carried dependency chain, which a rarely taken branch
  // does not lengthen.
  return rarely(~(abs(product) > 0), masked_mul_routine, {derivative, slope}, product);
}

Scalar product_unless(Scalar is_skipped, Scalar a, Scalar b) { return select(is_skipped, 0, a * b); }

Scalar ceil_div(ScalarOrNumber a, ScalarOrNumber b) {
  const auto [dividend, divisor] = resolve<2>({a, b});
  return (dividend + (divisor - 1)) / divisor;
}

Scalar abs(Scalar x) {
  if (is_float(x.dtype())) return unary(Opcode::Abs, x);
  return is_signed_integer(x.dtype()) ? select(x < 0, -x, x) : x;
}

Scalar sqrt(Scalar x) {
  const ArithmeticFeatures features = x.pool().features();
  if (detail::by_precision(x.dtype(), features.float32_square_root, features.float64_square_root))
    return unary(Opcode::Sqrt, x);
  // float64 has over twice the digits of float32, so rounding twice gives the same result as rounding once.
  return cast(call(square_root_routine, {cast(x, DType::Float64)}), x.dtype());
}

Scalar copysign(ScalarOrNumber magnitude, Scalar sign) {
  const Scalar sign_bit = bits_of(sign.like(-0.0));
  return bitcast(bits_of(abs(magnitude.beside(sign))) | (bits_of(sign) & sign_bit), sign.dtype());
}

Scalar rint(Scalar x) {
  if (x.pool().features().rounding) return unary(Opcode::Rint, x);
  // Every float of this size or more is an integer, so adding this number rounds the fraction away.
  const double whole = detail::by_precision(x.dtype(), 0x1p23, 0x1p52);
  return select(abs(x) < whole, copysign((abs(x) + whole) - whole, x), x);
}

Scalar floor(Scalar x) {
  if (x.pool().features().rounding) return unary(Opcode::Floor, x);
  const Scalar nearest = rint(x);
  return select(nearest > x, nearest - 1, nearest);
}

Scalar ceil(Scalar x) { return x.pool().features().rounding ? unary(Opcode::Ceil, x) : -floor(-x); }
Scalar trunc(Scalar x) { return x.pool().features().rounding ? unary(Opcode::Trunc, x) : copysign(floor(abs(x)), x); }

Scalar cast(Scalar x, DType dtype) {
  if (x.dtype() == dtype) return x;
  return dtype == DType::Bool ? x != 0 : x.pool().make(Opcode::Cast, dtype, {&x, 1});
}

Scalar bitcast(Scalar x, DType dtype) {
  if (size_of(x.dtype()) != size_of(dtype)) throw InternalError("a bitcast changes the width");
  return x.dtype() == dtype ? x : x.pool().make(Opcode::Bitcast, dtype, {&x, 1});
}

Scalar bits_of(Scalar x) { return bitcast(x, integer_dtype(size_of(x.dtype()), true)); }

Scalar dot_add(int per_word, Scalar a, Scalar b, Scalar total) {
  return a.pool().make(Opcode::DotAdd, DType::Int32, std::array{a, b, total}, per_word);
}

Scalar lane_bits(Scalar condition, int lanes) {
  return condition.pool().make(Opcode::LaneBits, DType::Int64, {&condition, 1}, lanes);
}

Scalar swap_lanes(Scalar x, int mask) {
  if (mask == 0 || !contains(x.axes(), lane_axis)) return x;
  if (x.opcode() == Opcode::SwapLanes) return swap_lanes(x.operand(0), mask ^ static_cast<int>(x.payload()));
  return x.pool().make(Opcode::SwapLanes, x.dtype(), {&x, 1}, mask);
}

Scalar lookup(const Table& table, Scalar position) {
  return position.pool().make(Opcode::Lookup, DType::UInt64, {&position, 1}, reinterpret_cast<std::uintptr_t>(&table));
}

Scalar call(const Routine& routine, std::initializer_list<Scalar> arguments) {
  return apply(Opcode::Call, routine, arguments, arguments.begin()->dtype());
}

Scalar iterate(const Iteration& iteration, const std::vector<Scalar>& state) {
  return state[0].pool().make(Opcode::Iterate, state[0].dtype(), state, reinterpret_cast<std::uintptr_t>(&iteration));
}

Scalar rarely(Scalar condition, const Routine& routine, std::initializer_list<Scalar> arguments, Scalar usual) {
  std::vector<Scalar> operands{condition, usual};
  operands.insert(operands.end(), arguments);
  return apply(Opcode::Rarely, routine, operands, usual.dtype());
}

}  // namespace kroton::codegen
