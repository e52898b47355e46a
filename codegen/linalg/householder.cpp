#include "codegen/linalg/householder.h"

#include "codegen/math/floats.h"

namespace kroton::codegen {

Reflection make_reflection(MatrixCode& code, Scalar head, const Matrix& rest) {
  const Scalar squares = code.dot(rest, rest);
  // A smaller sum has lost digits to underflow, and is negligible beside a norm near 1.
  const Scalar is_done = code.let(squares <= math::smallest_normal.of(head) / code.epsilon());
  const Scalar reflected = code.let(select(is_done, head, -copysign(sqrt(mul_add(head, head, squares)), head)));
  const Scalar tau = code.let(select(is_done, 0, (reflected - head) / reflected));
  const Scalar scale = code.let(select(is_done, 0, 1 / (head - reflected)));
  code.along(0, rest.rows, [&](Scalar i) { code.set(rest(i), rest(i) * scale); });
  code.set(head, 1);
  return {tau, reflected};
}

Reflections::Reflections(MatrixCode& code, Scalar rows, Scalar count)
    : taus(code.scratch_vector(count)),
      code_(code),
      vectors_(code, rows, count),
      grams_(code, code.integer(code.block()), count) {}

void Reflections::set_panel(Scalar panel, const Matrix& from_diagonal) const {
  const Matrix v = vectors_[panel].rows_from(panel * code_.block());
  fill_panel(code_, v, v.with([&](Scalar i, Scalar k) { return select(i >= k, from_diagonal(i, k), 0); }));
  const Matrix gram = grams_[panel].rows_from(0, v.columns);
  clear_rows(code_, gram);
  multiply(code_, Update::Add, gram, v.transposed(), v);
}

// Reflection k subtracts v_k y_k from a column c, where y_k = tau_k v_k' (c - the earlier reflections' v_j y_j). So the
// y follow from V' c by a substitution with the dot products of the vectors.
void Reflections::apply(Scalar panel, const Matrix& columns, bool is_backwards) const {
  const Scalar first = panel * code_.block();
  const Matrix v = vectors_[panel].rows_from(first);
  const Matrix c = columns.rows_from(first);
  const Matrix y = code_.local_block().rows_from(0, v.columns).columns_from(0, c.columns);
  clear_rows(code_, y);
  multiply(code_, Update::Add, y, v.transposed(), c);

  const Matrix gram = grams_[panel].rows_from(0, v.columns);
  const Matrix own_taus = taus.rows_from(first, v.columns);
  const Matrix in_turn = is_backwards ? own_taus.upside_down() : own_taus;
  substitute(code_, is_backwards ? y.upside_down() : y, is_backwards ? gram.reversed() : gram,
             [&](Scalar k, Scalar value) { return value * in_turn(k); });
  multiply(code_, Update::Subtract, c, v, y);
}

void Reflections::multiply_by_product(Scalar panels, const Matrix& columns) const {
  code_.loop(0, panels, [&](Scalar back) { apply(panels - 1 - back, columns, true); });
}

}  // namespace kroton::codegen
