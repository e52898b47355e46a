#include "codegen/linalg/blocks.h"

#include <algorithm>

#include "codegen/cpu/matmul/register_tile.h"
#include "codegen/ir/analysis.h"
#include "codegen/schedule/axes.h"
#include "codegen/schedule/sort_keys.h"

namespace kroton::codegen {
namespace {

/// This many rows of a panel stay in the first-level cache while the tiles go over them.
constexpr int max_depth = 96;

Scalar padded(Scalar rows) { return round_up(rows, MatrixCode::row_multiple); }

void copy_transposing(MatrixCode& code, const Matrix& to, const Matrix& from) {
  const int side = std::min(code.lanes(), MatrixCode::row_multiple);
  const Scalar whole_rows = to.rows & -side;
  const Scalar whole_columns = to.columns & -side;
  code.loop(0, whole_rows, side, [&](Scalar i) {
    code.loop(0, whole_columns, side, [&](Scalar j) {
      code.in_lanes(side, [&](Scalar lane) {
        std::vector<std::pair<Scalar, Scalar>> square;
        for (int k = 0; k < side; ++k) square.emplace_back(to(i + k, j + lane), from(i + lane, j + k));
        code.set_transposed(square);
      });
    });
  });
  code.loop(select(whole_columns == to.columns, whole_rows, 0), to.rows, [&](Scalar i) {
    code.loop(select(i < whole_rows, whole_columns, 0), to.columns, [&](Scalar j) { code.set(to(i, j), from(i, j)); });
  });
}

}  // namespace

bool has_contiguous_rows(const Matrix& matrix) {
  ScalarPool& pool = matrix.rows.pool();
  const Scalar element = matrix(pool.index(0), pool.index(1));
  return matrix.columns.as_integer() != 1 && std::ranges::all_of(accesses_of({&element, 1}), [](Scalar access) {
           return std::abs(constant_stride(access.operand(0), 1).value_or(2)) <= 1;
         });
}

Matrix identity_like(const MatrixCode& code, const Matrix& matrix) {
  return matrix.with([one = code.real(1)](Scalar i, Scalar j) { return select(i == j, one, 0); });
}

Matrix zeros_like(const MatrixCode& code, const Matrix& matrix) {
  return matrix.with([zero = code.real(0)](Scalar, Scalar) { return zero; });
}

void copy(MatrixCode& code, const Matrix& to, const Matrix& from) {
  if (!code.is_small() && code.lanes() > 1) {
    if (!has_contiguous_rows(to) && has_contiguous_rows(to.transposed()))
      return copy(code, to.transposed(), from.transposed());
    if (!has_contiguous_rows(from) && has_contiguous_rows(from.transposed()) && to.rows.as_integer() != 1)
      return copy_transposing(code, to, from);
  }
  code.loop(0, to.rows,
            [&](Scalar i) { code.along(0, to.columns, [&](Scalar j) { code.set(to(i, j), from(i, j)); }); });
}

Matrix copy_by_columns(MatrixCode& code, const Matrix& from) {
  const Matrix to = code.scratch(from.columns, from.rows).transposed();
  copy(code, to, from);
  return to;
}

void exchange_rows(MatrixCode& code, const Matrix& matrix, Scalar row, Scalar other) {
  if (code.width() == 1 && !code.is_unrolled()) {
    const auto exchange = [&](Scalar j) {
      code.set({{matrix(row, j), matrix(other, j)}, {matrix(other, j), matrix(row, j)}});
    };
    return has_contiguous_rows(matrix) ? code.along(0, matrix.columns, exchange)
                                       : code.loop(0, matrix.columns, exchange);
  }
  code.loop(row + 1, matrix.rows, [&](Scalar i) {
    // Unrolled code is quicker with no branch to mispredict.
    code.when(code.is_unrolled() ? i == i : other == i, [&] {
      code.loop(0, matrix.columns, [&](Scalar j) {
        code.set({{matrix(row, j), select(other == i, matrix(i, j), matrix(row, j))},
                  {matrix(i, j), select(other == i, matrix(row, j), matrix(i, j))}});
      });
    });
  });
}

void sort_positions(MatrixCode& code, const Matrix& order, const Matrix& keys) {
  code.loop(0, keys.rows, [&](Scalar j) {
    const Scalar own = code.let(stable_sort_key(keys(j)));
    const Scalar rank = code.reduce(Combine::Add, 0, keys.rows, [&](Scalar i) {
      const Scalar key = stable_sort_key(keys(i));
      return cast((key < own) | ((key == own) & (i < j)), own.dtype());
    });
    code.set(order(cast(rank, DType::Int64)), j);
  });
}

Scalar sign_of_largest(MatrixCode& code, const Matrix& vector) {
  const Scalar largest = code.let(code.real(0));
  code.loop(0, vector.rows,
            [&](Scalar i) { code.set(largest, select(abs(vector(i)) > abs(largest), vector(i), largest)); });
  return code.let(copysign(1, largest));
}

Panels::Panels(MatrixCode& code, Scalar rows, Scalar columns)
    : block_(code.block()), rows_(rows), columns_(columns), memory_(code.scratch(count() * padded(rows), block_)) {}

Matrix Panels::operator[](Scalar number) const {
  return memory_.rows_from(number * padded(rows_), rows_).columns_from(0, min(columns_ - number * block_, block_));
}

Matrix Panels::part_of(const Matrix& whole, Scalar number) const {
  return whole.columns_from(number * block_, min(columns_ - number * block_, block_));
}

void clear_rows(MatrixCode& code, const Matrix& to, ScalarOrNumber first) {
  code.loop(first, padded(to.rows),
            [&](Scalar i) { code.in_lanes(code.block(), [&](Scalar j) { code.set(to(i, j), 0); }); });
}

void fill_panel(MatrixCode& code, const Matrix& to, const Matrix& from) {
  clear_rows(code, to, select(to.columns == code.block(), to.rows, 0));
  copy(code, to, from);
}

void multiply(MatrixCode& code, Update update, const Matrix& to, const Matrix& left, const Matrix& right) {
  const int lanes = code.lanes();
  const int accumulators = code.target().vector_registers >= 32 && lanes > 1 ? 16 : 8;
  const int vectors = std::min(accumulators / 4, code.block() / lanes);
  const RegisterTile tile{code.real(0).dtype(), accumulators / vectors, vectors * lanes, lanes};
  const Scalar lane = code.nest().lane();
  code.loop(0, right.rows, max_depth, [&](Scalar first) {
    code.loop(0, to.columns, tile.columns, [&](Scalar j) {
      code.loop(0, to.rows, tile.rows, [&](Scalar i) {
        const int depth_axis = code.nest().new_axis();
        const Scalar k = i.pool().index(depth_axis);
        tile.multiply(
            code.nest(),
            [&](const NestBuilder::Body& body) {
              code.nest().loop(depth_axis, {first, min(first + max_depth, right.rows)}, 1, body);
            },
            [&](int row, int column, Scalar total) {
              return mul_add(left(i + row, k), right(k, j + column + lane), total);
            },
            [&](int row, int column, Scalar total) {
              const Scalar old = to(i + row, j + column + lane);
              return Assignment{old.buffer(), old.operand(0), update == Update::Add ? old + total : old - total};
            });
        code.nest().release_axis();
      });
    });
  });
}

void substitute(MatrixCode& code, const Matrix& x, const Matrix& lower,
                const std::function<Scalar(Scalar, Scalar)>& finish) {
  code.loop(0, x.rows, [&](Scalar i) {
    code.in_lanes(code.block(), [&](Scalar j) {
      const Scalar total = code.let(x(i, j));
      code.loop(0, i, [&](Scalar k) { code.set(total, mul_add(-lower(i, k), x(k, j), total)); });
      code.set(x(i, j), finish(i, total));
    });
  });
}

}  // namespace kroton::codegen
