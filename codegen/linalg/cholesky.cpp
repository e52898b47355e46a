// Cholesky's factorisation. It works on the transpose of the factor, so that vectors run along rows.

#include "codegen/linalg/algorithms.h"
#include "codegen/linalg/blocks.h"

namespace kroton::codegen {
namespace {

/// Overwrites the upper triangle with U, where U' U is the matrix. A pivot that is not positive stays on the diagonal.
void factorize(MatrixCode& code, const Matrix& u) {
  code.loop(0, u.rows, [&](Scalar i) {
    code.along(i, u.rows, [&](Scalar j) {
      const Scalar total = code.let(u(i, j));
      code.loop(0, i, [&](Scalar k) { code.set(total, mul_add(-u(k, i), u(k, j), total)); });
      code.set(u(i, j), total);
    });
    const Scalar root = code.let(select(u(i, i) <= 0, u(i, i), sqrt(u(i, i))));
    code.along(i + 1, u.rows, [&](Scalar j) { code.set(u(i, j), u(i, j) / root); });
    code.set(u(i, i), root);
  });
}

void write_small_cholesky(MatrixCode& code) {
  const Matrix a = code.input(0);
  const Matrix factor = code.result(0);
  const Matrix u = code.scratch(a.rows, a.rows);
  code.loop(0, a.rows, [&](Scalar i) { code.loop(0, i + 1, [&](Scalar j) { code.set(u(j, i), a(i, j)); }); });
  factorize(code, u);
  code.loop(0, a.rows, [&](Scalar i) {
    code.loop(0, i + 1, [&](Scalar j) { code.set(factor(i, j), u(j, i)); });
    code.loop(i + 1, a.rows, [&](Scalar j) { code.set(factor(i, j), 0); });
  });
}

/// Each step finishes one row of blocks. The task that finishes the first of those blocks goes on to the next block on
/// the diagonal, so that the next step can start at once.
void write_blocked_cholesky(MatrixCode& code) {
  const Matrix a = code.input(0).transposed();
  const Matrix factor = code.result(0).transposed();
  const int block = code.block();
  const Panels u(code, a.rows, a.rows);
  const auto down_to_diagonal = [&](Scalar panel) { return u[panel].rows_from(0, panel * block + u[panel].columns); };
  code.parallel(u.count(), 4 * a.rows * a.rows,
                [&](Scalar panel) { fill_panel(code, down_to_diagonal(panel), u.part_of(a, panel)); });

  code.steps(u.count(), [&](Scalar next) {
    const Scalar work = (u.count() - next + 1) * next * (block * block * block);
    code.parallel(select(next == 0, 1, u.count() - next), work, [&](Scalar unit) {
      const Matrix own = u[next + unit];
      code.loop(max(next - 1, 0), select(unit == 0, next + 1, next), [&](Scalar row) {
        const Matrix pivots = u[row];
        const Matrix rows = own.rows_from(row * block, pivots.columns);
        multiply(code, Update::Subtract, rows, pivots.transposed(), own.rows_from(0, row * block));
        const Matrix diagonal = pivots.rows_from(row * block, pivots.columns);
        code.when(row < next, [&] {
          substitute(code, rows, diagonal.transposed(), [&](Scalar i, Scalar value) { return value / diagonal(i, i); });
        });
        code.when(row == next, [&] { factorize(code, rows); });
      });
    });
  });

  code.parallel(u.count(), 4 * a.rows * a.rows, [&](Scalar panel) {
    const Matrix own = down_to_diagonal(panel);
    const Matrix out = u.part_of(factor, panel);
    copy(code, out.rows_from(0, own.rows),
         own.with([&](Scalar i, Scalar j) { return select(i <= j + panel * block, own(i, j), 0); }));
    copy(code, out.rows_from(own.rows), zeros_like(code, out));
  });
}

void write_cholesky(MatrixCode& code) { code.is_small() ? write_small_cholesky(code) : write_blocked_cholesky(code); }

}  // namespace

const Algorithm algorithms::cholesky{.name = "cholesky", .write = write_cholesky, .work = 0.25};

}  // namespace kroton::codegen
