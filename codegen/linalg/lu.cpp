// LU factorisation with partial pivoting.

#include "codegen/linalg/algorithms.h"
#include "codegen/linalg/blocks.h"

namespace kroton::codegen {
namespace {

/// Overwrites a matrix that has no more columns than rows with its factors. Step k exchanges row k with the row
/// `exchanges(k)`.
void factorize(MatrixCode& code, const Matrix& a, const Matrix& exchanges) {
  code.loop(0, a.columns, [&](Scalar k) {
    // As integers, magnitudes are in their usual order, with NaN above them all.
    const auto magnitude = [&](Scalar i) { return bits_of(abs(a(i, k))); };
    const Scalar largest = code.reduce(Combine::Max, k, a.rows, magnitude);
    const Scalar row =
        code.reduce(Combine::Min, k, a.rows, [&](Scalar i) { return select(magnitude(i) == largest, i, a.rows); });
    code.set(exchanges(k), row);
    exchange_rows(code, a, k, row);

    const Scalar pivot = code.let(select(a(k, k) == 0, 1, a(k, k)));
    code.along(k + 1, a.rows, [&](Scalar i) { code.set(a(i, k), a(i, k) / pivot); });
    code.loop(k + 1, a.columns, [&](Scalar j) {
      const Scalar above = code.let(a(k, j));
      // A fused multiply-add would keep the multiplier's rounding error, so that [[1, 2], [3, 6]] seemed regular.
      code.along(k + 1, a.rows, [&](Scalar i) { code.set(a(i, j), a(i, j) - a(i, k) * above); });
    });
  });
}

void store_order_and_pivots(MatrixCode& code, const Matrix& exchanges, const std::function<Scalar(Scalar)>& diagonal) {
  const Scalar side = exchanges.rows;
  if (code.needs(1)) {
    const Matrix order = code.scratch_integers(side);
    code.loop(0, side, [&](Scalar i) { code.set(order(i), i); });
    code.loop(0, side, [&](Scalar k) {
      exchange_rows(code, order, k, code.let(exchanges(k)));
      code.set(code.result(1)(k), order(k));
    });
  }
  code.loop(0, side, [&](Scalar k) {
    const Scalar last = diagonal(side - 1);
    code.set(code.result(2)(k), select(is_nan(last), last, select(exchanges(k) == k, diagonal(k), -diagonal(k))));
  });
}

void write_small_lu(MatrixCode& code) {
  const Matrix a = copy_by_columns(code, code.input(0));
  const Matrix exchanges = code.scratch_integers(a.rows);
  factorize(code, a, exchanges);
  if (code.needs(0)) copy(code, code.result(0), a);
  store_order_and_pivots(code, exchanges, [&](Scalar k) { return a(k, k); });
}

/// Each step applies one finished panel to all the others. The task for the next panel goes on to factorise it, while
/// the other tasks are still at work.
void write_blocked_lu(MatrixCode& code) {
  const Matrix a = code.input(0);
  const Scalar side = a.rows;
  const int block = code.block();
  const Panels panels(code, side, side);
  const Matrix exchanges = code.scratch_integers(side);
  const Matrix by_columns = code.scratch(min(side, block), side).transposed();
  code.parallel(panels.count(), 8 * side * side,
                [&](Scalar panel) { fill_panel(code, panels[panel], panels.part_of(a, panel)); });

  const auto apply = [&](Scalar finished, Scalar panel) {
    const Matrix factors = panels[finished].rows_from(finished * block);
    const Matrix own = panels[panel].rows_from(finished * block);
    code.loop(0, factors.columns, [&](Scalar k) {
      const Scalar other = code.let(exchanges(finished * block + k));
      code.in_lanes(block, [&](Scalar j) { code.set({{own(k, j), own(other, j)}, {own(other, j), own(k, j)}}); });
    });
    code.when(panel > finished, [&] {
      substitute(code, own.rows_from(0, block), factors, [](Scalar, Scalar value) { return value; });
      multiply(code, Update::Subtract, own.rows_from(block), factors.rows_from(block), own.rows_from(0, block));
    });
  };
  code.steps(panels.count() + 1, [&](Scalar next) {
    const Scalar rest = side - next * block;
    code.parallel(select(next == 0, 1, panels.count() - 1), rest * rest * block, [&](Scalar unit) {
      const Scalar panel = code.let((next + unit) % max(panels.count(), 1));
      code.when(next > 0, [&] { apply(next - 1, panel); });
      code.when(panel == next, [&] {
        const Matrix own = panels[next].rows_from(next * block);
        const Matrix copied = by_columns.rows_from(0, own.rows).columns_from(0, own.columns);
        copy(code, copied, own);
        factorize(code, copied, exchanges.rows_from(next * block));
        copy(code, own, copied);
      });
    });
  });

  if (code.needs(0)) {
    code.parallel(ceil_div(side, block), 8 * side * side, [&](Scalar strip) {
      const Scalar first = strip * block;
      code.loop(0, panels.count(), [&](Scalar panel) {
        copy(code, panels.part_of(code.result(0), panel).rows_from(first, min(side - first, block)),
             panels[panel].rows_from(first));
      });
    });
  }
  // Each panel has counted its rows from its own first row.
  code.loop(0, side, [&](Scalar k) { code.set(exchanges(k), exchanges(k) + (k & -block)); });
  store_order_and_pivots(code, exchanges, [&](Scalar k) { return panels[k / block](k, k % block); });
}

void write_lu(MatrixCode& code) { code.is_small() ? write_small_lu(code) : write_blocked_lu(code); }

}  // namespace

const Algorithm algorithms::lu{.name = "lu", .write = write_lu};

}  // namespace kroton::codegen
