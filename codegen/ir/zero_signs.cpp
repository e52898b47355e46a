#include "codegen/ir/zero_signs.h"

#include <cmath>

#include "codegen/ir/arithmetic.h"

namespace kroton::codegen {
namespace {

bool adds_zero(Scalar x) { return x.opcode() == Opcode::Add && is_float(x.dtype()) && x.operand(1).is(x.like(0)); }

/// Such a product cannot underflow, so it is -0 only if its first factor is.
bool scales_up(Scalar x) {
  const double factor = x.opcode() == Opcode::Mul ? x.operand(1).as_float().value_or(0) : 0;
  return factor >= 1 && std::isfinite(factor);
}

/// As a signed integer, -0 is the lowest.
bool is_absent_bits(Scalar x) {
  return is_signed_integer(x.dtype()) && x.is_constant() &&
         x.payload() == std::uint64_t{1} << (8 * size_of(x.dtype()) - 1);
}

}  // namespace

Scalar ZeroSigns::with_any_zeros(Scalar x) { return adds_zero(x) ? x.operand(0) : x; }

Scalar ZeroSigns::with_positive_zeros(Scalar x) {
  if (is_never_negative_zero(x)) return x;
  if (x.opcode() == Opcode::Mul) return with_any_zeros(x.operand(0)) * with_any_zeros(x.operand(1)) + 0;
  return x + 0;
}

Scalar ZeroSigns::masked_product(Scalar derivative, Scalar slope) {
  if (derivative.is(derivative.like(-0.0))) return derivative;
  return is_never_negative_zero(derivative) ? with_positive_zeros(derivative * slope) : masked_mul(derivative, slope);
}

Scalar ZeroSigns::simplified(Scalar x) {
  if (adds_zero(x)) return with_positive_zeros(x.operand(0));
  if (x.opcode() == Opcode::Add && (adds_zero(x.operand(0)) || adds_zero(x.operand(1))))
    return with_positive_zeros(with_any_zeros(x.operand(0)) + with_any_zeros(x.operand(1)));
  if (scales_up(x) && adds_zero(x.operand(0))) return with_positive_zeros(with_any_zeros(x.operand(0)) * x.operand(1));
  const bool is_test = x.opcode() == Opcode::Eq && is_absent_bits(x.operand(1));
  const Scalar answer = is_test ? has_absent_bits(x.operand(0)) : Scalar();
  return answer.defined() ? answer : x;
}

bool ZeroSigns::is_never_negative_zero(Scalar x) {
  if (x.is_constant()) return !x.is(x.like(-0.0));
  if (const auto known = never_negative_zero_.find(x.node()); known != never_negative_zero_.end()) return known->second;
  const auto never = [&](int operand) { return is_never_negative_zero(x.operand(operand)); };
  const Opcode opcode = x.opcode();
  const bool answer = opcode == Opcode::Abs || (opcode == Opcode::Cast && !is_float(x.operand(0).dtype())) ||
                      (opcode == Opcode::Add && (never(1) || never(0))) ||
                      ((opcode == Opcode::Sub || scales_up(x)) && never(0)) ||
                      (opcode == Opcode::Select && never(1) && never(2));
  return never_negative_zero_[x.node()] = answer;
}

Scalar ZeroSigns::has_absent_bits(Scalar bits) {
  const Scalar no = bits.pool().constant(DType::Bool, false);
  if (bits.is_constant()) return no.like(is_absent_bits(bits));
  // The maximum of several elements' bits tells whether they are all absent.
  if (bits.opcode() == Opcode::Select && bits.is(max(bits.operand(1), bits.operand(2)))) {
    const Scalar first = has_absent_bits(bits.operand(1));
    const Scalar second = first.is(no) ? no : has_absent_bits(bits.operand(2));
    return second.is(no) ? no : first.defined() && second.defined() ? first & second : Scalar();
  }
  if (bits.opcode() != Opcode::Bitcast || !is_float(bits.operand(0).dtype())) return {};
  const Scalar x = bits.operand(0);
  if (is_never_negative_zero(x)) return no;
  if (x.opcode() != Opcode::Select) return {};
  if (x.operand(1).is(x.like(-0.0)) && is_never_negative_zero(x.operand(2))) return x.operand(0);
  if (x.operand(2).is(x.like(-0.0)) && is_never_negative_zero(x.operand(1))) return ~x.operand(0);
  return {};
}

}  // namespace kroton::codegen
