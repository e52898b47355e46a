// Products. Convolutions go to cuDNN and matrix products to cuBLAS, unless they are too small to gain from that.

#include <algorithm>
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
  // The library takes either order, so the copy follows the source's.
  const auto runs_along = [&](AxisSet axes) {
    return axes != 0 && std::ranges::all_of(accesses_of({&factor, 1}), [&](Scalar load) {
             return is_near(unguarded(load.operand(0)), axes_in(axes).back());
           });
  };
  const bool is_transposed =
      runs_along(rows) &&
      (!runs_along(columns) || product.context.estimate(kernel.extents[axes_in(columns).back()]) < warp / 4);
  if (is_transposed) std::swap(rows, columns);
  const Kernel packing = product.packing(factor, {batches, rows, columns});
  if (!product.context.hoist(packing)) gpu::schedule(packing, product.context);
  return {packing.stores.front().buffer, is_transposed, kernel.pool().integer(0), kernel.count(columns),
          kernel.count(rows | columns)};
}

void give_to_cudnn(const LibraryProduct& product) {
  const Kernel::LibraryCall& call = product.kernel.library_call.value();
  product.context.choices.emplace_back("cuDNN");
  product.finish({product.kernel.outer()}, [&](BufferId sums) {
    give(call.convolution, {.buffers = {call.operands[0], call.operands[1], sums}, .values = call.values},
         product.context.program);
  });
}

/// The library's tiles would be mostly empty for tiny matrices. With few terms in each sum, storing the results is most
/// of the work, and a generated kernel does the product's other stores in the same pass.
bool is_too_small_for_library(const Kernel& kernel, const ProductAxes& axes, const ScheduleContext& context) {
  constexpr std::int64_t max_terms = 8;
  constexpr std::int64_t max_tiny_points = 1024;
  const auto is_at_most = [&](AxisSet along, std::int64_t limit) {
    return context.estimate(kernel.count(along)) <= limit;
  };
  return suits_one_block(kernel, context.estimate(kernel.count(kernel.all_axes()))) ||
         is_at_most(kernel.inner, max_terms) || is_at_most(kernel.all_axes() & ~axes.batch, max_tiny_points);
}

/// Neighbouring threads take neighbouring columns. If the right factor is stored the other way round, it is packed,
/// provided that this can be done once for many runs of the product.
void schedule_generated(const LibraryProduct& product, const ProductAxes& axes) {
  Kernel kernel = product.kernel;
  const Scalar right = axes.factors.right;
  if (right.opcode() == Opcode::Load && axes.right != 0 &&
      !is_contiguous(right.operand(0), axes_in(axes.right).back())) {
    const std::initializer_list<AxisSet> order{axes.batch, kernel.inner, axes.right};
    const Kernel packing = product.packing(right, order);
    if (product.context.hoist(packing)) {
      const Scalar packed = kernel.pool().load(right.dtype(), packing.stores.front().buffer, product.offset_in(order));
      kernel.term = load_replacer({{right.node(), packed}})(kernel.term);
    }
  }
  simplify_axes(kernel);
  product.context.choices.emplace_back("a team of threads for each result");
  gpu::schedule_reduction(kernel, product.context);
}

}  // namespace

void schedule_product(const Kernel& kernel, const ScheduleContext& context) {
  if (kernel.count(kernel.outer()).as_integer() == 0) return;
  const LibraryProduct product(kernel, context);
  if (kernel.library_call) return give_to_cudnn(product);
  const ProductAxes axes(kernel, product.factors);
  if (context.is_in_fork || is_too_small_for_library(kernel, axes, context)) return schedule_generated(product, axes);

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
