// Comparisons, logic, bit operations and choice.

#include <cmath>

#include "graph/diagnostics.h"
#include "graph/leaves.h"
#include "graph/site.h"
#include "ops/loaders.h"
#include "ops/scalar_op.h"
#include "tensor/convert.h"

namespace kroton {
namespace {

using V = const Variable&;
using Bits = std::uint64_t;

constexpr ScalarOp lt_op{
    .name = "lt",
    .symbol = "<",
    .domain = Domain::Any,
    .gives_bool = true,
    .value = [](Scalar x, Scalar y) { return x < y; },
    .reference = [](auto x, auto y) { return x < y; },
};

constexpr ScalarOp le_op{
    .name = "le",
    .symbol = "<=",
    .domain = Domain::Any,
    .gives_bool = true,
    .value = [](Scalar x, Scalar y) { return x <= y; },
    .reference = [](auto x, auto y) { return x <= y; },
};

constexpr ScalarOp gt_op{
    .name = "gt",
    .symbol = ">",
    .domain = Domain::Any,
    .gives_bool = true,
    .value = [](Scalar x, Scalar y) { return x > y; },
    .reference = [](auto x, auto y) { return x > y; },
};

constexpr ScalarOp ge_op{
    .name = "ge",
    .symbol = ">=",
    .domain = Domain::Any,
    .gives_bool = true,
    .value = [](Scalar x, Scalar y) { return x >= y; },
    .reference = [](auto x, auto y) { return x >= y; },
};

constexpr ScalarOp eq_op{
    .name = "eq",
    .symbol = "==",
    .domain = Domain::Any,
    .gives_bool = true,
    .value = [](Scalar x, Scalar y) { return x == y; },
    .reference = [](auto x, auto y) { return x == y; },
};

constexpr ScalarOp neq_op{
    .name = "neq",
    .symbol = "!=",
    .domain = Domain::Any,
    .gives_bool = true,
    .value = [](Scalar x, Scalar y) { return x != y; },
    .reference = [](auto x, auto y) { return x != y; },
};

constexpr ScalarOp isnan_op{
    .name = "isnan",
    .gives_bool = true,
    .value = [](Scalar x) { return is_nan(x); },
    .reference = [](double x) { return std::isnan(x); },
};

constexpr ScalarOp isinf_op{
    .name = "isinf",
    .gives_bool = true,
    .value = [](Scalar x) { return abs(x) == HUGE_VAL; },
    .reference = [](double x) { return std::isinf(x); },
};

constexpr ScalarOp isfinite_op{
    .name = "isfinite",
    .gives_bool = true,
    .value = [](Scalar x) { return abs(x) < HUGE_VAL; },
    .reference = [](double x) { return std::isfinite(x); },
};

constexpr ScalarOp and_op{
    .name = "bitwise_and",
    .symbol = "&",
    .domain = Domain::Bits,
    .value = [](Scalar x, Scalar y) { return x & y; },
    .reference = [](Bits x, Bits y) { return x & y; },
};

constexpr ScalarOp or_op{
    .name = "bitwise_or",
    .symbol = "|",
    .domain = Domain::Bits,
    .value = [](Scalar x, Scalar y) { return x | y; },
    .reference = [](Bits x, Bits y) { return x | y; },
};

constexpr ScalarOp xor_op{
    .name = "bitwise_xor",
    .domain = Domain::Bits,
    .value = [](Scalar x, Scalar y) { return x ^ y; },
    .reference = [](Bits x, Bits y) { return x ^ y; },
};

constexpr ScalarOp invert_op{
    .name = "invert",
    .symbol = "~",
    .domain = Domain::Bits,
    .value = [](Scalar x) { return ~x; },
    .reference = [](Bits x) { return ~x; },
};

constexpr ScalarOp select_op{
    .name = "select",
    .domain = Domain::Any,
    .has_condition = true,
    .value = [](Scalar condition, Scalar x, Scalar y) { return select(condition, x, y); },
    .slopes = {Formula<Variable>(), [](V condition, V, V, V) { return condition; },
               [](V condition, V, V, V) { return !condition; }},
    .reference = [](auto condition, auto x, auto y) { return condition != 0 ? x : y; },
};

constexpr ScalarOp where_op = [] {
  ScalarOp op = select_op;
  op.name = "where";
  op.masks = true;
  return op;
}();

/// A literal that its neighbour's integer dtype cannot hold compares as the 64-bit number that it is.
Variable comparable(const Variable& x, const Variable& neighbour) {
  const bool overflows = is_literal(x) && is_integer(x.dtype()) && is_integer(neighbour.dtype()) &&
                         (is_literal(neighbour) || !fits(*constant_value(x), neighbour.dtype()));
  return overflows ? constant(*constant_value(x)) : x;
}

bool meet_only_as_floats(const Variable& is_signed, const Variable& is_unsigned) {
  return is_signed_integer(is_signed.dtype()) && is_unsigned.dtype() == DType::UInt64 && !is_literal(is_signed) &&
         !is_literal(is_unsigned);
}

Variable compare(const ScalarOp& op, const Operand& left, const Operand& right) {
  const Site site(left, op.name);
  const Variable x = comparable(left, right);
  const Variable y = comparable(right, left);
  // A signed integer and a uint64 compare exactly: a negative one is below them all, as -1 is below 0.
  if (meet_only_as_floats(x, y)) {
    return select(x < 0, apply(op, {-1, 0}), apply(op, {cast(x, DType::UInt64), y}));
  }
  if (meet_only_as_floats(y, x)) {
    return select(y < 0, apply(op, {0, -1}), apply(op, {x, cast(y, DType::UInt64)}));
  }
  return apply(op, {x, y});
}

Variable on_truth_values(const ScalarOp& op, std::string_view name, const Operand& x, const Operand& y) {
  const Site site(x, name);
  return apply(op, {cast(x, DType::Bool), cast(y, DType::Bool)});
}

}  // namespace

Variable operator<(const Operand& x, const Operand& y) { return compare(lt_op, x, y); }
Variable operator<=(const Operand& x, const Operand& y) { return compare(le_op, x, y); }
Variable operator>(const Operand& x, const Operand& y) { return compare(gt_op, x, y); }
Variable operator>=(const Operand& x, const Operand& y) { return compare(ge_op, x, y); }
Variable operator==(const Operand& x, const Operand& y) { return compare(eq_op, x, y); }
Variable operator!=(const Operand& x, const Operand& y) { return compare(neq_op, x, y); }

Variable isnan(const Operand& x) { return apply(isnan_op, {x}); }
Variable isinf(const Operand& x) { return apply(isinf_op, {x}); }
Variable isfinite(const Operand& x) { return apply(isfinite_op, {x}); }

Variable logical_and(const Operand& x, const Operand& y) { return on_truth_values(and_op, "logical_and", x, y); }
Variable logical_or(const Operand& x, const Operand& y) { return on_truth_values(or_op, "logical_or", x, y); }
Variable logical_xor(const Operand& x, const Operand& y) { return on_truth_values(xor_op, "logical_xor", x, y); }
Variable logical_not(const Operand& x) { return on_truth_values(xor_op, "logical_not", x, true); }
Variable operator&&(const Operand& x, const Operand& y) { return logical_and(x, y); }
Variable operator||(const Operand& x, const Operand& y) { return logical_or(x, y); }
Variable operator!(const Operand& x) { return logical_not(x); }

Variable operator&(const Operand& x, const Operand& y) { return apply(and_op, {x, y}); }
Variable operator|(const Operand& x, const Operand& y) { return apply(or_op, {x, y}); }
Variable bitwise_xor(const Operand& x, const Operand& y) { return apply(xor_op, {x, y}); }
Variable operator~(const Operand& x) { return x.dtype() == DType::Bool ? !x : apply(invert_op, {x}); }

Variable select(const Operand& condition, const Operand& x, const Operand& y) {
  return apply(select_op, {condition, x, y});
}
Variable where(const Operand& condition, const Operand& x, const Operand& y) {
  return apply(where_op, {condition, x, y});
}

Loaders logic_loaders() {
  return loaders_for({&lt_op, &le_op, &gt_op, &ge_op, &eq_op, &neq_op, &isnan_op, &isinf_op, &isfinite_op, &and_op,
                      &or_op, &xor_op, &invert_op, &select_op, &where_op});
}

}  // namespace kroton
