// The product of a matrix in compressed rows with a dense matrix. Tasks take whole rows.

#include "codegen/linalg/algorithms.h"
#include "codegen/linalg/matrix_code.h"

namespace kroton::codegen {
namespace {

/// A negative index becomes the highest.
Scalar at_most(Scalar index, Scalar highest) {
  return cast(min(cast(index, DType::UInt64), cast(highest, DType::UInt64)), DType::Int64);
}

void write(MatrixCode& code) {
  const Matrix values = code.input(0);
  const Matrix starts = code.input(1);
  const Matrix columns = code.input(2);
  const Matrix dense = code.input(3);
  const Matrix result = code.result(0);
  // This may run before the check of the indices does.
  const Scalar count = select(dense.rows > 0, values.rows, 0);
  const Scalar work = (values.rows + result.rows) * (dense.columns + 2 * code.lanes());
  code.parallel(result.rows, work, [&](Scalar row) {
    const auto for_each_entry = [&](const std::function<void(Scalar value, const Matrix& factors)>& body) {
      code.loop(code.let(at_most(starts(row), count)), code.let(at_most(starts(row + 1), count)), [&](Scalar at) {
        body(code.let(values(at)), dense.row(code.let(at_most(columns(at), dense.rows - 1))));
      });
    };
    if (dense.columns.as_integer() == 1) {
      const DType dtype = is_float(result(row).dtype()) ? DType::Float64 : result(row).dtype();
      const Scalar total = code.let(cast(code.integer(0), dtype));
      for_each_entry([&](Scalar value, const Matrix& factors) {
        code.set(total, mul_add(cast(value, dtype), cast(factors(0), dtype), total));
      });
      return code.set(result(row), cast(total, result(row).dtype()));
    }
    code.along(0, dense.columns, [&](Scalar j) { code.set(result(row, j), 0); });
    for_each_entry([&](Scalar value, const Matrix& factors) {
      code.along(0, dense.columns,
                 [&](Scalar j) { code.set(result(row, j), mul_add(value, factors(j), result(row, j))); });
    });
  });
}

}  // namespace

const Algorithm algorithms::sparse_product{
    .name = "sparse product", .write = write, .max_side_in_lanes = 0, .rereads_inputs = true};

}  // namespace kroton::codegen
