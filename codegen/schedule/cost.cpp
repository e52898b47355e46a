#include "codegen/schedule/cost.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "codegen/ir/analysis.h"
#include "codegen/schedule/axes.h"
#include "codegen/schedule/partial_sums.h"
#include "codegen/schedule/product_axes.h"
#include "codegen/schedule/rare_terms.h"

namespace kroton::codegen {
namespace {

/// Putting one element into a vector, or taking one out.
constexpr double cycles_per_strided_access = 1;
/// A float maximum or minimum takes two comparisons, an or and a blend.
constexpr int instructions_per_float_extreme = 4;
/// Combining the lanes of a reduction.
constexpr double cycles_across_lanes = 4;

/// One register holds a vector of the widest float type. Other types take as many registers as they need.
int lanes_for(const Kernel& kernel, const Target& target, std::span<const Scalar> nodes) {
  int widest_float = 0;
  int widest_stored = 1;
  for (const Scalar node : nodes) {
    if (node.axes() == 0) continue;
    if (is_float(node.dtype())) widest_float = std::max(widest_float, size_of(node.dtype()));
    if (node.accesses_buffer()) widest_stored = std::max(widest_stored, size_of(node.dtype()));
  }
  for (const Store& store : kernel.stores) widest_stored = std::max(widest_stored, size_of(store.value.dtype()));
  return target.vector_bytes / (widest_float > 0 ? widest_float : widest_stored);
}

}  // namespace

PointCost::PointCost(const Kernel& kernel, const Target& target) {
  const std::vector<Scalar> nodes = nodes_of(kernel.expressions());
  const auto add_access = [&](Scalar offset, DType dtype) {
    offsets.push_back(offset);
    if ((kernel.long_axes() & ~offset.axes()) == 0) streamed_bytes += size_of(dtype);
  };
  for (const Scalar node : nodes) {
    if (node.accesses_buffer())
      add_access(target.has_masked_loads ? unguarded(node.operand(0)) : node.operand(0), node.dtype());
    const bool is_address = (node.dtype() == DType::Int64 || node.dtype() == DType::Bool) && !node.reads_memory();
    if (node.axes() != 0 && !is_address) instructions += cost_of(node);
  }
  for (const Store& store : kernel.stores) {
    add_access(store.offset, store.value.dtype());
    const bool passes_nan_on = store.combine == Combine::Max || store.combine == Combine::Min;
    instructions += passes_nan_on && is_float(store.value.dtype()) ? instructions_per_float_extreme : 1;
  }
  lanes = lanes_for(kernel, target, nodes);
}

Vectorization cheapest_vectorization(const Kernel& kernel, const PointCost& cost, AxisSet candidates,
                                     const Estimator& estimate) {
  const auto points_along = [&](AxisSet axes) { return static_cast<double>(estimate(kernel.count(axes))); };
  const double scalar_cycles = cost.instructions / instructions_per_cycle;
  Vectorization best{-1, scalar_cycles};
  for (const int axis : axes_in(candidates)) {
    const double extent = points_along(axis_bit(axis));
    double cycles = scalar_cycles * std::ceil(extent / cost.lanes) / extent;
    for (const Scalar offset : cost.offsets) {
      // A reduction's result is stored once for all the points that go into it.
      if (is_contiguous(offset, axis)) continue;
      if (kernel.kind == Kernel::Kind::Recurrence) {
        // Lines that run through memory are transposed in registers. A position that follows from the carried value
        // would first have to be taken out of its lane.
        const bool is_tiled = is_contiguous(kernel.stores.front().offset, std::countr_zero(kernel.inner));
        cycles += (is_tiled ? 0.25 : 2) * cycles_per_strided_access;
        continue;
      }
      const auto is_stored_at = [&](const Store& store) { return store.offset.is(offset); };
      const bool is_shuffled = is_near(offset, axis) && std::ranges::none_of(kernel.stores, is_stored_at);
      const double by_shuffles = is_shuffled ? std::abs(constant_stride(offset, axis).value()) / (cost.lanes * 1.0) : 1;
      cycles += cycles_per_strided_access * std::min(by_shuffles, 1.0) / points_along(kernel.inner & ~offset.axes());
    }
    if (kernel.kind == Kernel::Kind::Loops && contains(kernel.inner, axis))
      cycles += cycles_across_lanes / points_along(kernel.inner);
    // On a tie the later axis wins, which is the inner loop.
    if (cycles <= best.cycles_per_point) best = {axis, cycles};
  }
  return best;
}

/// Current cores start two multiplications and two loads per cycle, and a multiplication takes four cycles to finish.
double cycles_per_tile_step(int rows, int vectors) {
  constexpr double loop_overhead = 0.25;
  return std::max({rows * vectors / 2.0, (rows + vectors) / 2.0, 4.0}) + loop_overhead;
}

double likely_cycles(const Kernel& kernel, const Target& target, const Estimator& estimate) {
  const auto points = static_cast<double>(estimate(kernel.count(kernel.all_axes())));
  if (kernel.kind != Kernel::Kind::Product)
    return points * cheapest_vectorization(kernel, {kernel, target}, kernel.all_axes(), estimate).cycles_per_point;
  // A well-filled register tile does nothing but multiply.
  Kernel stores = over_results(kernel);
  stores.stores = kernel.stores;
  return points / target.lanes(kernel.term.dtype()) / instructions_per_cycle + likely_cycles(stores, target, estimate);
}

Scalar affordable_tasks(Scalar pieces, double cycles_per_piece) {
  constexpr int max_pairs = 32;
  const auto pieces_per_pair = static_cast<std::int64_t>(std::ceil(min_parallel_cycles / cycles_per_piece));
  return max(2 * min(pieces / pieces_per_pair, max_pairs), 1);
}

std::int64_t min_contiguous_rows(const Kernel& kernel, int row_axis) {
  constexpr std::int64_t several_vectors = 64;
  const auto runs_along_rows = [&](Scalar load) {
    const std::optional<Scalar> stride = stride_along(load.operand(0), row_axis);
    return load.axes() != axis_bit(row_axis) && stride && stride->as_integer() == 1;
  };
  const bool is_contiguous =
      kernel.kind == Kernel::Kind::Loops && std::ranges::any_of(accesses_of(kernel.expressions()), runs_along_rows);
  return is_contiguous ? several_vectors : 1;
}

std::int64_t min_block_rows(const Kernel& kernel, int row_axis, const Program& program, const Estimator& estimate) {
  // How often each element should be used for each time that it is fetched. A product computes far faster than it
  // loads, and a sum of rare terms skips most of the uses.
  const bool is_product = kernel.kind == Kernel::Kind::Product;
  const std::int64_t uses_wanted = is_product ? 64 : rare_flag_of(kernel.stores, program).defined() ? 32 : 8;
  std::vector<Scalar> operands = accesses_of(kernel.expressions());
  std::int64_t rows = min_contiguous_rows(kernel, row_axis);
  if (is_product) {
    const ProductAxes axes(kernel, factors_of(kernel.term).value());
    operands = {axes.factors.left, axes.factors.right};
    if (!axes.has_both_sides(kernel.long_axes() & ~axis_bit(row_axis))) rows = std::max(rows, min_product_rows);
  }
  for (const Store& store : kernel.stores) operands.push_back(store.offset);

  for (const Scalar operand : operands) {
    if (contains(operand.axes(), row_axis)) continue;
    const std::int64_t uses_per_row = estimate(kernel.count(kernel.all_axes() & ~operand.axes() & ~axis_bit(row_axis)));
    rows = std::max(rows, (uses_wanted + uses_per_row - 1) / uses_per_row);
  }
  return rows;
}

}  // namespace kroton::codegen
