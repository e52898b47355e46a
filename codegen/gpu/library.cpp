#include "codegen/gpu/library.h"

#include <algorithm>
#include <bit>

namespace kroton::codegen::gpu {

LibraryProduct::LibraryProduct(const Kernel& product, const ScheduleContext& schedule_context)
    : kernel(product), context(schedule_context), factors(factors_of(product.term).value()) {}

Kernel LibraryProduct::packing(Scalar factor, std::initializer_list<AxisSet> order) const {
  Kernel packing;
  std::vector<Scalar> positions(kernel.rank());
  for (const AxisSet axes : order) {
    for (const int axis : axes_in(axes)) {
      positions[axis] = kernel.pool().index(packing.rank());
      packing.extents.push_back(kernel.extents[axis]);
    }
  }
  // A product with no points reads nothing, so its packing kernel must not read anything either.
  packing.extents.front() = packing.extents.front() * cast(kernel.count(kernel.all_axes()) > 0, DType::Int64);
  Store& store = packing.stores.emplace_back(Store{0, factor, index_replacer(positions)(factor)});
  store.buffer = context.program.add_buffer(factor.dtype(), packing.count(packing.all_axes()));
  store.offset = packing.position(packing.all_axes());
  return packing;
}

Scalar LibraryProduct::offset_in(std::initializer_list<AxisSet> order) const {
  Scalar offset = kernel.pool().integer(0);
  for (const AxisSet axes : order) offset = offset * kernel.count(axes) + kernel.position(axes);
  return offset;
}

bool LibraryProduct::is_stored_as_it_is(Scalar offset) const {
  const Store& store = kernel.stores.front();
  const auto has_same_stride = [&](int axis) {
    const std::optional<Scalar> stride = stride_along(store.offset, axis);
    return stride && same_product(*stride, stride_along(offset, axis).value());
  };
  const Scalar start = index_replacer(std::vector(kernel.rank(), offset.like(0)))(store.offset);
  return kernel.stores.size() == 1 && store.value.opcode() == Opcode::Carried && start.as_integer() == 0 &&
         std::ranges::all_of(axes_in(kernel.outer()), has_same_stride);
}

/// The library includes the terms that should be skipped. Such a term is 0 or NaN, so only the sums that are NaN are
/// computed again.
void LibraryProduct::redo_nans(BufferId sums, Scalar offset, const Kernel& storing) const {
  const int sums_per_thread = storing.stores.empty() ? 8 : std::min(points_at_once(storing, context), 4);
  const Scalar zero = offset.like(0);
  const Scalar count = kernel.count(kernel.outer());
  const int threads = context.block_threads;
  Grid grid(kernel.pool(), context, threads);
  const auto redo = [&](Scalar number) {
    // `number` counts the sums in memory order, and the strides of `offset` tell which permutation of the axes that is.
    std::vector<Scalar> positions(kernel.rank());
    for (const int axis : axes_in(kernel.outer()))
      positions[axis] = number / max(stride_along(offset, axis).value(), 1) % max(kernel.extents[axis], 1);
    const BufferId total = grid.local(DType::Float64, 1);
    grid.write(1, {{total, zero, kernel.pool().constant(DType::Float64, 0)}});
    grid.loop({zero, kernel.count(kernel.inner)}, 1, [&](Scalar term) {
      grid.write(1, {{total, zero, index_replacer(locate(kernel, kernel.inner, term, positions))(kernel.term), true}});
    });
    grid.write(1, {{sums, number, grid.reload(total, zero)}});
  };
  const Scalar first = grid.task() * (sums_per_thread * threads) + grid.thread();
  Scalar has_nan = is_nan(grid.reload(sums, first));
  for (int turn = 1; turn < sums_per_thread; ++turn)
    has_nan =
        has_nan | is_nan(grid.reload(sums, select(first + turn * threads < count, first + turn * threads, first)));
  grid.when(first < count, [&] {
    grid.when(has_nan, [&] {
      grid.loop({first, min(first + sums_per_thread * threads, count)}, threads,
                [&](Scalar number) { grid.when(is_nan(grid.reload(sums, number)), [&] { redo(number); }); });
    });
    if (storing.stores.empty()) return;
    std::vector<Grid::Guarded> writes;
    for (int turn = 0; turn < sums_per_thread; ++turn) {
      const Scalar exists = first + turn * threads < count;
      const Scalar number = select(exists, first + turn * threads, first);
      Kernel here = storing;
      here.transform_expressions(index_replacer(locate(storing, storing.all_axes(), number)));
      here.transform_expressions(carried_replacer(grid.reload(sums, number)));
      writes.push_back({exists, assignments_at(here.stores, {})});
    }
    grid.write_guarded(std::move(writes));
  });
  grid.launch(ceil_div(count, sums_per_thread * threads));
}

void LibraryProduct::finish(std::initializer_list<AxisSet> order, const std::function<void(BufferId)>& compute) const {
  const DType dtype = kernel.term.dtype();
  const Scalar offset = offset_in(order);
  const bool is_direct = is_stored_as_it_is(offset);
  const BufferId sums =
      is_direct ? kernel.stores.front().buffer : context.program.add_buffer(dtype, kernel.count(kernel.outer()));
  compute(sums);
  Kernel storing{.extents = {kernel.extents.begin(), kernel.extents.begin() + std::popcount(kernel.outer())},
                 .stores = kernel.stores};
  if (factors.is_skipped.defined()) {
    const bool stores_too =
        !is_direct && std::ranges::all_of(axes_in(kernel.outer() & kernel.long_axes()), [&](int axis) {
          return same_product(stride_along(offset, axis).value(),
                              kernel.count(kernel.outer() & ~(2 * axis_bit(axis) - 1)));
        });
    if (stores_too) {
      simplify_axes(storing);
      return redo_nans(sums, offset, storing);
    }
    redo_nans(sums, offset, {});
  }
  if (is_direct) return;
  storing.transform_expressions(carried_replacer(kernel.pool().load(dtype, sums, offset)));
  gpu::schedule(std::move(storing), context);
}

}  // namespace kroton::codegen::gpu
