// The product of a matrix in compressed rows with a dense matrix. Tasks take whole rows.

#include "codegen/linalg/algorithms.h"
#include "codegen/linalg/matrix_code.h"

namespace kroton::codegen {
namespace {

constexpr int block_columns = 256;

/// A negative index becomes the highest.
Scalar at_most(Scalar index, Scalar highest) {
  return cast(min(cast(index, DType::UInt64), cast(highest, DType::UInt64)), DType::Int64);
}

void write_sparse_product(MatrixCode& code) {
  const Matrix values = code.input(0);
  const Matrix starts = code.input(1);
  const Matrix columns = code.input(2);
  const Matrix dense = code.input(3);
  const Matrix result = code.result(0);
  const DType dtype = values(0).dtype();
  // A long row would lose digits in float32.
  const DType wide = is_float(dtype) ? DType::Float64 : dtype;
  // This may run before the check of the indices does.
  const Scalar count = select(dense.rows > 0, values.rows, 0);
  const Scalar work = (values.rows + result.rows) * (dense.columns + 2 * code.lanes());
  code.parallel(result.rows, work, [&](Scalar row) {
    const auto for_each_entry = [&](const std::function<void(Scalar value, const Matrix& factors)>& body) {
      code.loop(code.let(at_most(starts(row), count)), code.let(at_most(starts(row + 1), count)), [&](Scalar at) {
        body(code.let(values(at)), dense.row(code.let(at_most(columns(at), dense.rows - 1))));
      });
    };
    const auto plus_term = [&](Scalar total, Scalar value, Scalar factor) {
      return mul_add(cast(value, wide), cast(factor, wide), total);
    };
    if (dense.columns.as_integer() == 1) {
      const Scalar total = code.let(cast(code.integer(0), wide));
      for_each_entry(
          [&](Scalar value, const Matrix& factors) { code.set(total, plus_term(total, value, factors(0))); });
      return code.set(result(row), cast(total, dtype));
    }
    const BufferId totals = code.nest().local(wide, block_columns);
    const auto total = [&](Scalar j) { return code.nest().reload(totals, j); };
    code.loop(0, dense.columns, block_columns, [&](Scalar first) {
      const Scalar width = min(dense.columns - first, block_columns);
      code.along(0, width, [&](Scalar j) { code.set(total(j), 0); });
      for_each_entry([&](Scalar value, const Matrix& factors) {
        code.along(0, width, [&](Scalar j) { code.set(total(j), plus_term(total(j), value, factors(first + j))); });
      });
      code.along(0, width, [&](Scalar j) { code.set(result(row, first + j), cast(total(j), dtype)); });
    });
  });
}

}  // namespace

const Algorithm algorithms::sparse_product{
    .name = "sparse product", .write = write_sparse_product, .max_side_in_lanes = 0, .rereads_inputs = true};

}  // namespace kroton::codegen
