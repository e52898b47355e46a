// Scalar ops whose slopes are not those of their values.

#include "ops/elementwise/surrogates.h"

#include "ops/core/loaders.h"
#include "ops/elementwise/scalar_op.h"

namespace kroton {
namespace {

using V = const Variable&;

constexpr ScalarOp straight_through_op{
    .name = "straight_through",
    .value = [](Scalar value, Scalar /*surrogate*/) { return value; },
    .slopes = {Formula<Variable>(), [](V, V, V) { return 1; }},
    .reference = [](double value, double /*surrogate*/) { return value; },
};

constexpr ScalarOp with_slope_op{
    .name = "with_slope",
    .value = [](Scalar x, Scalar /*slope*/) { return x; },
    .slopes = {[](V, V slope, V) { return slope; }},
    .reference = [](double x, double /*slope*/) { return x; },
};

}  // namespace

Variable straight_through(const Operand& value, const Operand& surrogate) {
  return apply(straight_through_op, {value, surrogate});
}

Variable reduction_with_slopes(const Variable& value, const Variable& x, const Variable& slopes,
                               const ReduceOptions& options) {
  return straight_through(value, sum(apply(with_slope_op, {x, slopes}), options));
}

Loaders surrogate_loaders() { return loaders_for({&straight_through_op, &with_slope_op}); }

}  // namespace kroton
