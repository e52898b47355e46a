#include "ops/core/derivative.h"

#include <kroton/elementwise.h>
#include <kroton/reductions.h>

#include <algorithm>

#include "graph/leaves.h"
#include "ops/core/unique_op.h"
#include "ops/elementwise/scalar_op.h"
#include "ops/shape/shape_ops.h"

namespace kroton {
namespace {

bool is_literal_equal_to(const Variable& variable, double value) {
  return is_literal(variable) && constant_value(variable)->item<double>() == value;
}

/// Adding +0 changes nothing but -0.
Variable with_positive_zeros(const Variable& x) { return x + 0; }

}  // namespace

Variable is_absent(const Variable& value) { return detail::elementwise("is_absent", {value}); }

Variable filler(DType dtype, Masking masking) { return cast(masking == Masking::None ? 0.0 : -0.0, dtype); }

Derivative filler_like(const Variable& x, Masking masking) {
  return {masking == Masking::None ? zeros_like(x) : absent_like(x), masking};
}

Derivative masked(const Derivative& derivative, Masking masking) {
  if (!derivative.defined() || masking <= derivative.masking) return derivative;
  return {derivative.is_masked() ? derivative.value : with_positive_zeros(derivative.value), masking};
}

Derivative masked_or_filler(const Derivative& derivative, const Variable& x, Masking masking) {
  return derivative.defined() ? masked(derivative, masking) : filler_like(x, masking);
}

Derivative unmasked(const Derivative& derivative) {
  if (!derivative.defined() || !derivative.is_masked()) return {derivative.value};
  // A masked sum makes a second pass to find its absent totals, which would be wasted.
  const Apply& node = derivative.value.node();
  if (!is_op(node, "sum_to")) return {with_positive_zeros(derivative.value)};
  return {with_positive_zeros(sum_to(node.inputs()[0], Extents(std::span(node.inputs()).subspan(1))))};
}

Derivative only_where(const Variable& takes_part, const Derivative& derivative, Masking masking) {
  const Derivative kept = masked(derivative, masking);
  return kept.with_value(where(takes_part, kept.value, filler(kept.value.dtype(), masking)));
}

Derivative chain(const Derivative& derivative, const Variable& slope) {
  const auto& [value, masking] = derivative;
  if (is_literal_equal_to(slope, 1)) return derivative;
  if (slope.dtype() == DType::Bool)
    return derivative.is_masked() ? only_where(slope, derivative, masking) : Derivative{select(slope, value, 0)};
  if (derivative.is_masked()) return {detail::elementwise("masked_mul", {value, slope}), masking};
  return {is_literal_equal_to(slope, -1) ? -value : value * slope};
}

Derivative operator-(const Derivative& derivative) { return chain(derivative, -1); }

Derivative operator+(const Derivative& a, const Derivative& b) {
  if (!a.defined() || !b.defined()) return a.defined() ? a : b;
  return {a.value + b.value, a.is_masked() && b.is_masked() ? std::max(a.masking, b.masking) : Masking::None};
}

Derivative add_up(const Derivative& derivative, const std::function<Variable(const Variable&)>& adding) {
  const Variable totals = adding(derivative.value);
  if (!derivative.is_masked()) return {totals};
  const Variable counts = adding(cast(!is_absent(derivative.value), totals.dtype()));
  return only_where(counts > 0, {totals}, derivative.masking);
}

}  // namespace kroton
