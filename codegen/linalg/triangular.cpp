// Triangular solves. An upper triangle is solved as the lower triangle that it becomes when its axes are reversed.

#include "codegen/linalg/algorithms.h"
#include "codegen/linalg/blocks.h"

namespace kroton::codegen {
namespace {

/// More right-hand sides are worth a panel.
constexpr std::int64_t max_separate_columns = 6;
/// How many rows or columns of the matrix are read side by side, for one right-hand side.
constexpr int streams = 8;

struct System {
  Matrix lower;
  Matrix diagonal;
  Matrix sides;
  Matrix solutions;
};

/// Solves for the elements of `x` in a range, from which the earlier elements' terms have been subtracted.
void substitute_range(MatrixCode& code, const System& system, const Matrix& x, Scalar begin, Scalar end) {
  code.loop(begin, end, [&](Scalar i) {
    const Scalar total = code.let(x(i));
    code.loop(begin, i, [&](Scalar k) { code.set(total, mul_add(-system.lower(i, k), x(k), total)); });
    code.set(x(i), total / system.diagonal(i));
  });
}

void solve_small(MatrixCode& code, System system) {
  const Scalar side = system.lower.rows;
  if (system.sides.columns.as_integer() != 1) {
    const Matrix copied = code.scratch(side, side);
    code.loop(0, side,
              [&](Scalar i) { code.loop(0, i, [&](Scalar k) { code.set(copied(i, k), system.lower(i, k)); }); });
    system.lower = copied;
  }
  code.loop(0, system.sides.columns, [&](Scalar j) {
    const Matrix x = copy_by_columns(code, system.sides.column(j));
    substitute_range(code, system, x, code.integer(0), side);
    copy(code, system.solutions.column(j), x);
  });
}

/// Reads the matrix once for each right-hand side, where it lies and in the order in which it lies.
void solve_vectors(MatrixCode& code, const System& system) {
  const Matrix& lower = system.lower;
  const Scalar side = lower.rows;
  const bool by_rows = has_contiguous_rows(lower);
  const Matrix x = code.scratch_vector(side);
  code.loop(0, system.sides.columns, [&](Scalar j) {
    copy(code, x, system.sides.column(j));
    code.loop(0, side, streams, [&](Scalar first) {
      if (by_rows) {
        const std::vector<Scalar> totals = code.reduce_each(Combine::Add, 0, first, [&](Scalar k) {
          std::vector<Scalar> terms;
          for (int i = 0; i < streams; ++i) terms.push_back(lower(min(first + i, side - 1), k) * x(k));
          return terms;
        });
        for (int i = 0; i < streams; ++i) code.set(x(first + i), x(first + i) - totals[i]);
      }
      substitute_range(code, system, x, first, min(first + streams, side));
      if (by_rows) return;
      std::vector<Scalar> known;
      for (int k = 0; k < streams; ++k) known.push_back(code.let(-x(first + k)));
      code.along(first + streams, side, [&](Scalar i) {
        Scalar total = x(i);
        for (int k = 0; k < streams; ++k) total = mul_add(lower(i, first + k), known[k], total);
        code.set(x(i), total);
      });
    });
    copy(code, system.solutions.column(j), x);
  });
}

/// Each task solves for whole panels of right-hand sides.
void solve_panels(MatrixCode& code, const System& system) {
  const Scalar side = system.lower.rows;
  const Panels x(code, side, system.sides.columns);
  const Matrix lower = system.lower.with([&](Scalar i, Scalar k) { return system.lower(min(i, side - 1), k); });
  code.parallel(x.count(), side * side * system.sides.columns, [&](Scalar panel) {
    const Matrix own = x[panel];
    fill_panel(code, own, x.part_of(system.sides, panel));
    code.loop(0, side, code.block(), [&](Scalar first) {
      const Matrix rows = own.rows_from(first, min(side - first, code.block()));
      multiply(code, Update::Subtract, rows, lower.rows_from(first), own.rows_from(0, first));
      substitute(code, rows, system.lower.rows_from(first).columns_from(first, rows.rows),
                 [&](Scalar i, Scalar value) { return value / system.diagonal(first + i); });
    });
    copy(code, x.part_of(system.solutions, panel), own);
  });
}

void solve(MatrixCode& code, const System& system) {
  if (code.is_small()) return solve_small(code, system);
  const bool has_few = system.sides.columns.as_integer().value_or(max_separate_columns + 1) <= max_separate_columns;
  has_few ? solve_vectors(code, system) : solve_panels(code, system);
}

void write_lower(MatrixCode& code) { solve(code, {code.input(0), code.input(1), code.input(2), code.result(0)}); }

void write_upper(MatrixCode& code) {
  solve(code, {code.input(0).reversed(), code.input(1).upside_down(), code.input(2).upside_down(),
               code.result(0).upside_down()});
}

}  // namespace

const Algorithm algorithms::forward_substitution{
    .name = "lower solve", .write = write_lower, .max_side_unrolled = 6, .rereads_inputs = true};
const Algorithm algorithms::back_substitution{
    .name = "upper solve", .write = write_upper, .max_side_unrolled = 6, .rereads_inputs = true};

}  // namespace kroton::codegen
