#include "codegen/ir/simplify.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "codegen/ir/arithmetic.h"

namespace kroton::codegen {
namespace {

template <class T>
Scalar fold_comparison(Scalar x, T a, T b) {
  // clang-format off
  switch (x.opcode()) {
    case Opcode::Lt: return x.like(a < b);
    case Opcode::Le: return x.like(a <= b);
    case Opcode::Eq: return x.like(a == b);
    case Opcode::Ne: return x.like(a != b);
    default:         return {};
  }
  // clang-format on
}

template <class T>
Scalar fold_floats(Scalar x) {
  std::array<T, 3> values{};
  std::ranges::transform(x.operands(), values.begin(), [](Scalar s) { return static_cast<T>(s.as_float().value()); });
  const auto [a, b, c] = values;
  // clang-format off
  switch (x.opcode()) {
    case Opcode::Add:    return x.like(a + b);
    case Opcode::Sub:    return x.like(a - b);
    case Opcode::Mul:    return x.like(a * b);
    case Opcode::Div:    return x.like(a / b);
    case Opcode::MulAdd: return x.like(std::fma(a, b, c));
    case Opcode::Neg:    return x.like(-a);
    case Opcode::Abs:    return x.like(std::abs(a));
    case Opcode::Sqrt:   return x.like(std::sqrt(a));
    case Opcode::Floor:  return x.like(std::floor(a));
    case Opcode::Ceil:   return x.like(std::ceil(a));
    case Opcode::Trunc:  return x.like(std::trunc(a));
    case Opcode::Rint:   return x.like(std::rint(a));
    case Opcode::Cast:   return x.like(a);
    default:             return fold_comparison(x, a, b);
  }
  // clang-format on
}

/// `T` is int64 or uint64. Arithmetic that may wrap is done unsigned.
template <class T>
Scalar fold_integers(Scalar x) {
  const auto a = static_cast<T>(x.operands().front().as_integer().value());
  const auto b = static_cast<T>(x.operands().back().as_integer().value());
  const auto wrapping_a = static_cast<std::uint64_t>(a);
  const auto wrapping_b = static_cast<std::uint64_t>(b);
  const bool by_minus_one = std::is_signed_v<T> && b == static_cast<T>(-1);
  // clang-format off
  switch (x.opcode()) {
    case Opcode::Add: return x.like(wrapping_a + wrapping_b);
    case Opcode::Sub: return x.like(wrapping_a - wrapping_b);
    case Opcode::Mul: return x.like(wrapping_a * wrapping_b);
    case Opcode::Neg: return x.like(-wrapping_a);
    case Opcode::Div: return b == 0 || by_minus_one ? x.like(-wrapping_a) : x.like(a / b);
    case Opcode::Rem: return b == 0 || by_minus_one ? x.like(0) : x.like(a % b);
    case Opcode::And: return x.like(a & b);
    case Opcode::Or:  return x.like(a | b);
    case Opcode::Xor: return x.like(a ^ b);
    case Opcode::Shl: return x.like(wrapping_a << (wrapping_b % 64));
    case Opcode::Shr: return x.like(a >> (wrapping_b % 64));
    case Opcode::Cast: return x.dtype() == DType::Float32 ? x.like(static_cast<float>(a)) : x.like(a);
    default:          return fold_comparison(x, a, b);
  }
  // clang-format on
}

Scalar fold_iteration(Scalar x) {
  std::vector<Scalar> state(x.operands().begin(), x.operands().end());
  for (bool goes_on = true; goes_on;) goes_on = x.iteration().step(state).as_integer() == 1;
  return state.front();
}

Scalar fold(Scalar x) {
  const Scalar first = x.operand(0);
  if (x.opcode() == Opcode::Call) return x.routine().body(x.operands());
  if (x.opcode() == Opcode::Iterate) return fold_iteration(x);
  if (x.opcode() == Opcode::Lookup) return x.like(x.table().entries[first.payload()]);
  if (x.opcode() == Opcode::Bitcast) return x.pool().from_bits(x.dtype(), first.payload());
  if (is_float(first.dtype())) return detail::by_precision(first.dtype(), fold_floats<float>, fold_floats<double>)(x);
  return is_signed_integer(first.dtype()) ? fold_integers<std::int64_t>(x) : fold_integers<std::uint64_t>(x);
}

bool equals(Scalar x, double value) { return x.is_constant() && x.is(x.like(value)); }

/// Identities of `a op b` that also hold for every float. `a + 0 = a` is not among them, since adding +0 turns -0 into
/// +0.
Scalar simplify_any_dtype(Scalar x, Scalar a, Scalar b) {
  // clang-format off
  switch (x.opcode()) {
    case Opcode::Add: return equals(b, -0.0) ? a : Scalar();
    case Opcode::Sub: return equals(b, 0.0) ? a : Scalar();
    case Opcode::Mul:
    case Opcode::Div: return equals(b, 1.0) ? a : Scalar();
    default:          return {};
  }
  // clang-format on
}

/// (a op c1) op c2 as a op (c1 op c2), for an associative op.
Scalar merge_constants(Scalar x) {
  const Scalar inner = x.operand(0);
  if (inner.opcode() != x.opcode() || !inner.operand(1).is_constant() || !x.operand(1).is_constant()) return {};
  const Scalar constant = x.pool().make(x.opcode(), x.dtype(), std::array{inner.operand(1), x.operand(1)});
  return x.pool().make(x.opcode(), x.dtype(), std::array{inner.operand(0), constant});
}

Scalar simplify_integers(Scalar x, Scalar a, Scalar b) {
  const bool same = a.is(b);
  const bool b_is_zero = equals(b, 0);
  const bool b_is_ones = b.is_constant() && b.is(b.like(-1));
  switch (x.opcode()) {
    case Opcode::Add:
      return merge_constants(x);
    case Opcode::Mul:
      return b_is_zero ? b : merge_constants(x);
    case Opcode::Rem:
      return equals(b, 1) ? x.like(0) : Scalar();
    case Opcode::Sub:
      if (b.is_constant()) return a + -b;
      [[fallthrough]];
    case Opcode::Lt:
    case Opcode::Ne:
      return same ? x.like(0) : Scalar();
    case Opcode::Le:
    case Opcode::Eq:
      return same ? x.like(1) : Scalar();
    case Opcode::And:
      if (b_is_zero) return b;
      return same || b_is_ones ? a : Scalar();
    case Opcode::Or:
      if (b_is_ones) return b;
      return same || b_is_zero ? a : Scalar();
    default:
      return {};
  }
}

/// A result of `masked_mul`, which is `absent` where `is_absent` holds, and elsewhere `product` + 0.
struct MaskedProduct {
  Scalar is_absent;
  Scalar absent;
  Scalar product;
};

bool is_negative_zero_test(Scalar test) {
  if (test.opcode() != Opcode::Eq || test.operand(0).opcode() != Opcode::Bitcast) return false;
  const Scalar tested = test.operand(0).operand(0);
  return is_float(tested.dtype()) && test.operand(1).is(bits_of(tested.like(-0.0)));
}

std::optional<MaskedProduct> as_masked_product(Scalar x) {
  if (x.opcode() != Opcode::Select || !is_negative_zero_test(x.operand(0))) return std::nullopt;
  const Scalar sum = x.operand(2);
  if (!x.operand(0).operand(0).operand(0).is(x.operand(1)) || sum.opcode() != Opcode::Add || !equals(sum.operand(1), 0))
    return std::nullopt;
  return MaskedProduct{x.operand(0), x.operand(1), sum.operand(0)};
}

/// Gives a chain of masked products a single test and a single select, in place of a test and a select for each
/// product.
Scalar simplify_masked_chain(Scalar x) {
  if (is_negative_zero_test(x)) {
    const std::optional<MaskedProduct> tested = as_masked_product(x.operand(0).operand(0));
    return tested ? tested->is_absent : Scalar();
  }
  const std::optional<MaskedProduct> inner =
      x.opcode() == Opcode::Select ? as_masked_product(x.operand(1)) : std::nullopt;
  if (!inner || !inner->is_absent.is(x.operand(0))) return {};
  const Scalar sum = x.operand(2);
  if (sum.opcode() != Opcode::Add || !equals(sum.operand(1), 0) || sum.operand(0).opcode() != Opcode::Mul) return {};
  const auto factor = [&](int i) {
    return sum.operand(0).operand(i).is(x.operand(1)) ? inner->product : sum.operand(0).operand(i);
  };
  return select(inner->is_absent, inner->absent, factor(0) * factor(1) + 0);
}

Scalar simplify_binary(Scalar x) {
  const Scalar a = x.operand(0);
  const Scalar b = x.operand(1);
  // Put commutative operands in a canonical order: a constant goes last, and otherwise the older operand goes first.
  if (commutes(x.opcode()) && !b.is_constant() && (a.is_constant() || b.id() < a.id())) {
    return x.pool().make(x.opcode(), x.dtype(), std::array{b, a});
  }
  const Scalar simpler = simplify_any_dtype(x, a, b);
  return simpler.defined() || is_float(a.dtype()) ? simpler : simplify_integers(x, a, b);
}

Scalar simplify_choice(Scalar x) {
  const Scalar condition = x.operand(0);
  if (x.opcode() == Opcode::Rarely) {
    if (!condition.is_constant()) return {};
    if (condition.payload() == 0) return x.operand(1);
    return x.pool().make(Opcode::Call, x.dtype(), x.operands().subspan(2), x.payload());
  }
  if (condition.is_constant()) return x.operand(condition.payload() != 0 ? 1 : 2);
  return x.operand(1).is(x.operand(2)) ? x.operand(1) : Scalar();
}

}  // namespace

Scalar simplify(Scalar candidate) {
  const Opcode opcode = candidate.opcode();
  if (candidate.operands().empty() || candidate.accesses_buffer()) return {};
  if (const Scalar shorter = simplify_masked_chain(candidate); shorter.defined()) return shorter;
  if (opcode == Opcode::Select || opcode == Opcode::Rarely) return simplify_choice(candidate);
  if (std::ranges::all_of(candidate.operands(), &Scalar::is_constant)) return fold(candidate);
  if (candidate.operands().size() == 2) return simplify_binary(candidate);

  const Scalar inner = candidate.operand(0);
  const bool undoes_inner = (opcode == Opcode::Neg || opcode == Opcode::Bitcast) && inner.opcode() == opcode &&
                            inner.operand(0).dtype() == candidate.dtype();
  return undoes_inner ? inner.operand(0) : Scalar();
}

}  // namespace kroton::codegen
