// QR factorisation by Householder reflections.

#include "codegen/linalg/algorithms.h"
#include "codegen/linalg/householder.h"

namespace kroton::codegen {
namespace {

/// Applies reflection k, whose vector is in column k of `a`, to a column.
void reflect(MatrixCode& code, const Matrix& a, const Matrix& taus, Scalar k, const Matrix& column) {
  const Scalar share = code.let(-taus(k) * code.dot(a.column(k).rows_from(k), column.rows_from(k)));
  code.along(k, a.rows, [&](Scalar i) { code.set(column(i), mul_add(share, a(i, k), column(i))); });
}

/// Leaves R above the diagonal of `a`, and the reflections' vectors on and below it.
void factorize(MatrixCode& code, const Matrix& a, const Matrix& taus, const Matrix& diagonal) {
  code.steps(min(a.rows, a.columns), [&](Scalar k) {
    const Reflection reflection = make_reflection(code, a(k, k), a.column(k).rows_from(k + 1));
    code.set({{taus(k), reflection.tau}, {diagonal(k), reflection.head}});
    const Scalar later = a.columns - k - 1;
    code.parallel(later, 8 * a.rows * later, [&](Scalar j) { reflect(code, a, taus, k, a.column(k + 1 + j)); });
  });
}

Scalar with_sign_of(Scalar pivot, Scalar x) { return select(pivot < 0, -x, x); }

/// The columns of R from `first` on, where `a` has those columns as `factorize` has left them.
Matrix upper_part(const Matrix& a, const Matrix& diagonal, Scalar first) {
  return a.with([=](Scalar i, Scalar j) {
    return select(i > j + first, 0, with_sign_of(diagonal(i), select(i == j + first, diagonal(i), a(i, j))));
  });
}

/// The columns from `first` on of a diagonal matrix of signs. Q is the product of the reflections times this matrix.
Matrix signs(const Matrix& like, const Matrix& diagonal, Scalar first) {
  return like.with([=](Scalar i, Scalar j) {
    return select(i == j + first, with_sign_of(diagonal(j + first), diagonal(j).like(1)), 0);
  });
}

void write_unblocked(MatrixCode& code) {
  const Matrix a = copy_by_columns(code, code.input(0));
  const Scalar count = min(a.rows, a.columns);
  const Matrix taus = code.scratch_vector(count);
  const Matrix diagonal = code.scratch_vector(count);
  factorize(code, a, taus, diagonal);
  copy(code, code.result(1), upper_part(a, diagonal, code.integer(0)));
  if (!code.needs(0)) return;
  const Matrix q = code.scratch(count, a.rows).transposed();
  const Matrix first_q = signs(q, diagonal, code.integer(0));
  // The later columns take more work, so they go first.
  code.parallel(count, 4 * a.rows * count * count, [&](Scalar unit) {
    const Scalar j = count - 1 - unit;
    copy(code, q.column(j), first_q.column(j));
    code.loop(0, j + 1, [&](Scalar back) { reflect(code, a, taus, j - back, q.column(j)); });
  });
  copy(code, code.result(0), q);
}

/// Each step applies one finished panel to those after it. The task for the next panel goes on to factorise it.
void write_blocked(MatrixCode& code) {
  const Matrix a = code.input(0);
  const Scalar count = min(a.rows, a.columns);
  const int block = code.block();
  const Panels panels(code, a.rows, a.columns);
  const Reflections reflections(code, a.rows, count);
  const Matrix diagonal = code.scratch_vector(count);
  const Matrix by_columns = code.scratch(min(a.columns, block), a.rows).transposed();
  const Scalar copying = 8 * a.rows * a.columns;
  code.parallel(panels.count(), copying,
                [&](Scalar panel) { fill_panel(code, panels[panel], panels.part_of(a, panel)); });

  code.steps(reflections.panel_count() + 1, [&](Scalar next) {
    const Scalar first = next * block;
    const Scalar work = (a.rows - first + block) * (a.columns - first) * (2 * block);
    code.parallel(select(next == 0, 1, panels.count() - next), work, [&](Scalar unit) {
      code.when(next > 0, [&] { reflections.apply_in_order(next - 1, panels[next + unit]); });
      code.when((unit == 0) & (first < count), [&] {
        const Matrix own = panels[next].rows_from(first);
        const Matrix copied = by_columns.rows_from(0, own.rows).columns_from(0, own.columns);
        copy(code, copied, own);
        factorize(code, copied, reflections.taus.rows_from(first), diagonal.rows_from(first));
        copy(code, own.rows_from(0, min(own.rows, block)), copied);
        reflections.set_panel(next, copied);
      });
    });
  });

  code.parallel(panels.count(), copying, [&](Scalar panel) {
    const Matrix r = code.result(1);
    copy(code, panels.part_of(r, panel), upper_part(panels[panel], diagonal, panel * block));
  });
  if (!code.needs(0)) return;
  // The later panels of Q take more work, so they go first.
  code.parallel(reflections.panel_count(), a.rows * count * count, [&](Scalar back) {
    const Scalar panel = reflections.panel_count() - 1 - back;
    const Matrix q = panels[panel].columns_from(0, min(count - panel * block, block));
    fill_panel(code, q, signs(q, diagonal, panel * block));
    reflections.multiply_by_product(panel + 1, q);
    copy(code, code.result(0).columns_from(panel * block, q.columns), q);
  });
}

void write_qr(MatrixCode& code) {
  const Matrix a = code.input(0);
  const bool is_narrow = a.columns.as_integer().value_or(code.block() + 1) <= code.block();
  code.is_small() || is_narrow ? write_unblocked(code) : write_blocked(code);
}

}  // namespace

const Algorithm algorithms::qr{.name = "qr", .write = write_qr, .max_side_unrolled = 3, .work = 1.5};

}  // namespace kroton::codegen
