// The symmetric eigenproblem: Jacobi's method for small matrices, and otherwise a reduction to a tridiagonal matrix.

#include "codegen/linalg/algorithms.h"
#include "codegen/linalg/jacobi.h"
#include "codegen/linalg/tridiagonal.h"

namespace kroton::codegen {
namespace {

/// Stores the values in ascending order, and returns where each comes from.
Matrix store_sorted(MatrixCode& code, const Matrix& values) {
  Matrix order = code.scratch_integers(values.rows);
  sort_positions(code, order, values);
  code.loop(0, values.rows, [&](Scalar j) { code.set(code.result(0)(j), values(order(j))); });
  return order;
}

void write_small_eigh(MatrixCode& code) {
  const Matrix input = code.input(0);
  const Scalar side = input.rows;
  const Matrix a = code.scratch(side, side);
  code.loop(0, side, [&](Scalar i) { code.loop(0, i + 1, [&](Scalar j) { code.set(a(i, j), input(i, j)); }); });
  const Matrix vectors =
      copy_by_columns(code, identity_like(code, a.rows_from(0, code.needs(1) ? side : side.like(0))));
  diagonalize(code, a, vectors);

  const Matrix values = copy_by_columns(code, {side, side.like(1), [&](Scalar i, Scalar) { return a(i, i); }});
  const Matrix order = store_sorted(code, values);
  if (!code.needs(1)) return;
  // Only this copy is read at places that vary, so the rotations can keep the vectors in registers.
  const Matrix signed_vectors = code.scratch(side, side);
  code.loop(0, side, [&](Scalar j) {
    const Scalar sign = sign_of_largest(code, vectors.column(j));
    code.loop(0, side, [&](Scalar i) { code.set(signed_vectors(i, j), vectors(i, j) * sign); });
  });
  copy(code, code.result(1), a.with([&](Scalar i, Scalar j) { return signed_vectors(i, order(j)); }));
}

void write_large_eigh(MatrixCode& code) {
  const Scalar side = code.input(0).rows;
  const Reflections reflections(code, side, side);
  const Tridiagonal reduced = tridiagonalize(code, code.input(0), reflections, code.needs(1));
  const Matrix unsorted = divide_and_conquer(code, reduced);
  const Matrix order = store_sorted(code, reduced.diagonal);
  if (!code.needs(1)) return;

  const Panels vectors(code, side, side);
  code.parallel(vectors.count(), side * side * side, [&](Scalar panel) {
    const Matrix own = vectors[panel];
    clear_rows(code, own);
    code.loop(0, side, [&](Scalar i) {
      code.loop(0, own.columns, [&](Scalar j) { code.set(own(i, j), unsorted(i, order(panel * code.block() + j))); });
    });
    reflections.multiply_by_product(reflections.panel_count(), own);
    const Matrix upright = own.upside_down();
    code.in_lanes(code.block(), [&](Scalar j) {
      const Scalar sign = sign_of_largest(code, upright.column(j));
      code.loop(0, side, [&](Scalar i) { code.set(own(i, j), own(i, j) * sign); });
    });
    copy(code, vectors.part_of(code.result(1), panel), upright);
  });
}

void write_eigh(MatrixCode& code) { code.is_small() ? write_small_eigh(code) : write_large_eigh(code); }

}  // namespace

const Algorithm algorithms::eigh{
    .name = "eigh", .write = write_eigh, .max_side_in_lanes = 16, .max_side_unrolled = 4, .work = 20};

}  // namespace kroton::codegen
