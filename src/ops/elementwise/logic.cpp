// Comparisons, logic, bit operations and choice.

#include <cmath>

#include "graph/diagnostics.h"
#include "graph/leaves.h"
#include "graph/site.h"
#include "ops/elementwise/scalar_op.h"
#include "tensor/convert.h"

namespace kroton {
namespace {

using detail::elementwise;
using V = const Variable&;
using Bits = std::uint64_t;

constexpr ScalarOp choice(std::string_view name, Masking masking) {
  const std::array<Formula<Variable>, 3> is_taken{Formula<Variable>(), [](V condition, V, V, V) { return condition; },
                                                  [](V condition, V, V, V) { return !condition; }};
  const Formula<Variable> one = [](V, V, V, V) { return 1; };
  const bool masks = masking != Masking::None;
  return {
      .name = name,
      .domain = Domain::Any,
      .has_condition = true,
      .masking = masking,
      .linearity = {Linearity::None, Linearity::Term, Linearity::Term},
      .value = [](Scalar condition, Scalar x, Scalar y) { return select(condition, x, y); },
      .slopes = masks ? std::array{Formula<Variable>(), one, one} : is_taken,
      .takes_part = masks ? is_taken : std::array<Formula<Variable>, 3>(),
      .reference = [](auto condition, auto x, auto y) { return condition != 0 ? x : y; },
  };
}

int width_of(Scalar x) { return 8 * size_of(x.dtype()); }
Scalar is_within_width(Scalar count) { return (count >= 0) & (count < width_of(count)); }

Scalar shifted_right(Scalar x, Scalar count) {
  const Scalar shifted = x >> select(is_within_width(count), count, width_of(x) - 1);
  return is_signed_integer(x.dtype()) ? shifted : select(is_within_width(count), shifted, 0);
}

constexpr ScalarOp logic_table[]{
    {
        .name = "lt",
        .symbol = "<",
        .domain = Domain::Any,
        .gives_bool = true,
        .value = [](Scalar x, Scalar y) { return x < y; },
        .reference = [](auto x, auto y) { return x < y; },
    },
    {
        .name = "le",
        .symbol = "<=",
        .domain = Domain::Any,
        .gives_bool = true,
        .value = [](Scalar x, Scalar y) { return x <= y; },
        .reference = [](auto x, auto y) { return x <= y; },
    },
    {
        .name = "gt",
        .symbol = ">",
        .domain = Domain::Any,
        .gives_bool = true,
        .value = [](Scalar x, Scalar y) { return x > y; },
        .reference = [](auto x, auto y) { return x > y; },
    },
    {
        .name = "ge",
        .symbol = ">=",
        .domain = Domain::Any,
        .gives_bool = true,
        .value = [](Scalar x, Scalar y) { return x >= y; },
        .reference = [](auto x, auto y) { return x >= y; },
    },
    {
        .name = "eq",
        .symbol = "==",
        .domain = Domain::Any,
        .gives_bool = true,
        .value = [](Scalar x, Scalar y) { return x == y; },
        .reference = [](auto x, auto y) { return x == y; },
    },
    {
        .name = "neq",
        .symbol = "!=",
        .domain = Domain::Any,
        .gives_bool = true,
        .value = [](Scalar x, Scalar y) { return x != y; },
        .reference = [](auto x, auto y) { return x != y; },
    },
    {
        .name = "isnan",
        .gives_bool = true,
        .value = [](Scalar x) { return is_nan(x); },
        .reference = [](double x) { return std::isnan(x); },
    },
    {
        .name = "isinf",
        .gives_bool = true,
        .value = [](Scalar x) { return abs(x) == HUGE_VAL; },
        .reference = [](double x) { return std::isinf(x); },
    },
    {
        .name = "isfinite",
        .gives_bool = true,
        .value = [](Scalar x) { return abs(x) < HUGE_VAL; },
        .reference = [](double x) { return std::isfinite(x); },
    },
    {
        .name = "is_absent",
        .gives_bool = true,
        .value = [](Scalar x) { return is_absent(x); },
        .reference = [](double x) { return is_negative_zero(x); },
    },
    {
        .name = "bitwise_and",
        .symbol = "&",
        .domain = Domain::Bits,
        .value = [](Scalar x, Scalar y) { return x & y; },
        .reference = [](Bits x, Bits y) { return x & y; },
    },
    {
        .name = "bitwise_or",
        .symbol = "|",
        .domain = Domain::Bits,
        .value = [](Scalar x, Scalar y) { return x | y; },
        .reference = [](Bits x, Bits y) { return x | y; },
    },
    {
        .name = "bitwise_xor",
        .domain = Domain::Bits,
        .value = [](Scalar x, Scalar y) { return x ^ y; },
        .reference = [](Bits x, Bits y) { return x ^ y; },
    },
    {
        .name = "invert",
        .symbol = "~",
        .domain = Domain::Bits,
        .value = [](Scalar x) { return ~x; },
        .reference = [](Bits x) { return ~x; },
    },
    {
        .name = "left_shift",
        .domain = Domain::Integers,
        .value = [](Scalar x,
                    Scalar count) { return select(is_within_width(count), x << (count & (width_of(x) - 1)), 0); },
        .reference = [](Bits x, Bits count) { return count < 64 ? x << count : 0; },
    },
    {
        .name = "right_shift",
        .domain = Domain::Integers,
        .value = [](Scalar x, Scalar count) { return shifted_right(x, count); },
        .reference = {[](double x, double /*count*/) { return x; },
                      [](auto x, auto count) { return static_cast<Bits>(count) < 64 ? x >> count : x >> 63 >> 1; }},
    },
    choice("select", Masking::None),
    choice("where", Masking::Lasting),
};

/// A literal that does not fit in its neighbour's integer dtype is compared as a 64-bit number.
Variable comparable(const Variable& x, const Variable& neighbour) {
  const bool overflows = is_literal(x) && is_integer(x.dtype()) && is_integer(neighbour.dtype()) &&
                         (is_literal(neighbour) || !fits(*constant_value(x), neighbour.dtype()));
  return overflows ? constant(*constant_value(x)) : x;
}

bool meet_only_as_floats(const Variable& is_signed, const Variable& is_unsigned) {
  return is_signed_integer(is_signed.dtype()) && is_unsigned.dtype() == DType::UInt64 && !is_literal(is_signed) &&
         !is_literal(is_unsigned);
}

Variable compare(std::string_view op, const Operand& left, const Operand& right) {
  const Site site(left, op);
  const Variable x = comparable(left, right);
  const Variable y = comparable(right, left);
  // A signed integer and a uint64 compare exactly. A negative number compares with any uint64 as -1 does with 0.
  if (meet_only_as_floats(x, y)) {
    return select(x < 0, elementwise(op, {-1, 0}), elementwise(op, {cast(x, DType::UInt64), y}));
  }
  if (meet_only_as_floats(y, x)) {
    return select(y < 0, elementwise(op, {0, -1}), elementwise(op, {x, cast(y, DType::UInt64)}));
  }
  return elementwise(op, {x, y});
}

Variable on_truth_values(std::string_view op, std::string_view name, const Operand& x, const Operand& y) {
  const Site site(x, name);
  return elementwise(op, {cast(x, DType::Bool), cast(y, DType::Bool)});
}

}  // namespace

Variable operator<(const Operand& x, const Operand& y) { return compare("lt", x, y); }
Variable operator<=(const Operand& x, const Operand& y) { return compare("le", x, y); }
Variable operator>(const Operand& x, const Operand& y) { return compare("gt", x, y); }
Variable operator>=(const Operand& x, const Operand& y) { return compare("ge", x, y); }
Variable operator==(const Operand& x, const Operand& y) { return compare("eq", x, y); }
Variable operator!=(const Operand& x, const Operand& y) { return compare("neq", x, y); }

Variable logical_and(const Operand& x, const Operand& y) { return on_truth_values("bitwise_and", "logical_and", x, y); }
Variable logical_or(const Operand& x, const Operand& y) { return on_truth_values("bitwise_or", "logical_or", x, y); }
Variable logical_xor(const Operand& x, const Operand& y) { return on_truth_values("bitwise_xor", "logical_xor", x, y); }
Variable logical_not(const Operand& x) { return on_truth_values("bitwise_xor", "logical_not", x, true); }
Variable operator&&(const Operand& x, const Operand& y) { return logical_and(x, y); }
Variable operator||(const Operand& x, const Operand& y) { return logical_or(x, y); }
Variable operator!(const Operand& x) { return logical_not(x); }

Variable operator~(const Operand& x) { return x.dtype() == DType::Bool ? !x : elementwise("invert", {x}); }

Variable select(const Operand& condition, const Operand& x, const Operand& y) {
  return elementwise("select", {condition, x, y});
}

std::span<const ScalarOp> logic_ops() { return logic_table; }

}  // namespace kroton
