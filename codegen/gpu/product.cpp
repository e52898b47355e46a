// Matrix products, for cuBLAS.

#include <ranges>

#include "codegen/gpu/library.h"

namespace kroton::codegen::gpu {
namespace {

/// The stride of these axes when they are treated as one axis. Returns nothing if that stride is not uniform.
std::optional<Scalar> stride_through(const Kernel& kernel, Scalar offset, AxisSet axes) {
  std::optional<Scalar> step = offset.like(0);
  Scalar expected;
  const std::vector<int> list = axes_in(axes);
  for (const int axis : std::views::reverse(list)) {
    const std::optional<Scalar> stride = stride_along(offset, axis);
    if (!stride || (expected.defined() && !same_product(*stride, expected))) return std::nullopt;
    if (!expected.defined()) step = stride;
    expected = *stride * kernel.extents[axis];
  }
  return step;
}

bool is_at_least(Scalar stride, Scalar extent) {
  return (stride >= extent).as_integer() == 1 || same_product(stride, extent);
}

/// A batch of row-major matrices, or of their transposes.
struct Matrices {
  BufferId buffer;
  bool is_transposed;
  Scalar first;
  Scalar row_stride;
  Scalar batch_stride;
};

std::optional<Matrices> in_place(const Kernel& kernel, Scalar factor, AxisSet batches, AxisSet rows, AxisSet columns) {
  if (factor.opcode() != Opcode::Load || factor.operand(0).reads_memory()) return std::nullopt;
  const Scalar offset = factor.operand(0);
  const auto by_batch = stride_through(kernel, offset, batches);
  const auto by_row = stride_through(kernel, offset, rows);
  const auto by_column = stride_through(kernel, offset, columns);
  if (!by_batch || !by_row || !by_column) return std::nullopt;
  if (by_batch->as_integer() < 0 && !same_product(*by_batch, kernel.count(rows) * kernel.count(columns)))
    return std::nullopt;
  const Scalar first = index_replacer(std::vector(kernel.rank(), offset.like(0)))(offset);
  if (by_column->as_integer() == 1 && is_at_least(*by_row, kernel.count(columns)))
    return Matrices{factor.buffer(), false, first, *by_row, *by_batch};
  if (by_row->as_integer() == 1 && is_at_least(*by_column, kernel.count(rows)))
    return Matrices{factor.buffer(), true, first, *by_column, *by_batch};
  return std::nullopt;
}

Matrices as_matrices(const LibraryProduct& product, Scalar factor, AxisSet batches, AxisSet rows, AxisSet columns) {
  const Kernel& kernel = product.kernel;
  if (const auto found = in_place(kernel, factor, batches, rows, columns)) return *found;
  return {product.pack(factor, {batches, rows, columns}), false, kernel.pool().integer(0), kernel.count(columns),
          kernel.count(rows | columns)};
}

}  // namespace

void schedule_product(const Kernel& kernel, const ScheduleContext& context) {
  if (kernel.count(kernel.outer()).as_integer() == 0) return;
  const LibraryProduct product(kernel, context);
  if (schedule_convolution(product)) return;

  const ProductAxes axes(kernel, product.factors);
  const AxisSet rows = axes.left;
  const AxisSet columns = axes.right;
  const AxisSet batches = axes.batch;
  const Matrices a = as_matrices(product, axes.factors.left, batches, rows, kernel.inner);
  const Matrices b = as_matrices(product, axes.factors.right, batches, kernel.inner, columns);
  context.choices.emplace_back("cuBLAS");
  product.finish({batches, rows, columns}, [&](BufferId sums) {
    give(MatrixProduct{kernel.term.dtype(), a.is_transposed, b.is_transposed},
         {.buffers = {a.buffer, b.buffer, sums},
          .values = {kernel.count(batches), kernel.count(rows), kernel.count(kernel.inner), kernel.count(columns),
                     a.first, a.row_stride, a.batch_stride, b.first, b.row_stride, b.batch_stride}},
         context.program);
  });
}

}  // namespace kroton::codegen::gpu
