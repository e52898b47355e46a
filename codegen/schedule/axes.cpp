#include "codegen/schedule/axes.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <ranges>
#include <unordered_set>

#include "codegen/ir/analysis.h"
#include "codegen/ir/arithmetic.h"

namespace kroton::codegen {
namespace {

/// Whether expressions use two neighbouring axes only as `first * extent of second + second`.
class RunsAsOne {
 public:
  RunsAsOne(int first, Scalar second_extent) : first_(first), second_extent_(second_extent) {}

  bool operator()(Scalar x) {
    if ((x.axes() & (axis_bit(first_) | axis_bit(first_ + 1))) == 0 || !visited_.insert(x.node()).second) return true;
    const auto outer = stride_along(x, first_);
    const auto inner = stride_along(x, first_ + 1);
    if (outer && inner) return same_product(*outer, *inner * second_extent_);
    return std::ranges::all_of(x.operands(), std::ref(*this));
  }

 private:
  int first_;
  Scalar second_extent_;
  std::unordered_set<const ScalarNode*> visited_;
};

}  // namespace

void remove_axis(Kernel& kernel, int removed) {
  ScalarPool& pool = kernel.pool();
  std::vector<Scalar> positions(kernel.rank());
  positions[removed] = pool.integer(0);
  for (int axis = removed + 1; axis < kernel.rank(); ++axis) positions[axis] = pool.index(axis - 1);
  kernel.transform_expressions(index_replacer(positions));
  const AxisSet before = axis_bit(removed) - 1;
  kernel.inner = (kernel.inner & before) | ((kernel.inner >> 1) & ~before);
  kernel.extents.erase(kernel.extents.begin() + removed);
}

void unroll_terms(Kernel& reduction) {
  ScalarPool& pool = reduction.pool();
  for (Store& store : reduction.stores) {
    Scalar total = identity_of(store.combine, pool, store.value.dtype());
    for (std::int64_t term = 0; term < reduction.count(reduction.inner).as_integer().value(); ++term)
      total = combine(store.combine, total,
                      index_replacer(locate(reduction, reduction.inner, pool.integer(term)))(store.value));
    store = {store.buffer, store.offset, total};
  }
  while (reduction.inner != 0) remove_axis(reduction, std::countr_zero(reduction.inner));
}

std::vector<Scalar> locate(const Kernel& kernel, AxisSet axes, Scalar number, std::vector<Scalar> positions) {
  positions.resize(kernel.rank());
  // A GPU has no instruction for 64-bit division, and a CPU's is slow, so use 32 bits where the count allows.
  constexpr std::int64_t max_int32 = std::numeric_limits<std::int32_t>::max();
  const DType dtype = kernel.count(axes).as_integer().value_or(max_int32) < max_int32 ? DType::UInt32 : DType::UInt64;
  const std::vector<int> list = axes_in(axes);
  Scalar rest = cast(number, dtype);
  for (const int axis : std::views::reverse(list)) {
    const Scalar extent = cast(max(kernel.extents[axis], 1), dtype);
    positions[axis] =
        list.size() == 1 ? number : cast(axis == list.front() ? rest : rest - rest / extent * extent, DType::Int64);
    rest = rest / extent;
  }
  return positions;
}

std::optional<std::int64_t> constant_stride(Scalar offset, int axis) {
  const std::optional<Scalar> stride = stride_along(offset, axis);
  return stride ? stride->as_integer() : std::nullopt;
}

bool is_near(Scalar offset, int axis) {
  constexpr std::int64_t max_stride = 8;
  return std::abs(constant_stride(offset, axis).value_or(max_stride + 1)) <= max_stride;
}

bool is_contiguous(Scalar offset, int axis) { return std::abs(constant_stride(offset, axis).value_or(2)) <= 1; }

void follow_memory_order(Kernel& reduction, const Estimator& estimate) {
  const std::vector<int> as_written = axes_in(reduction.all_axes());
  std::vector<int> order;
  for (const Scalar load : accesses_of(reduction.expressions())) {
    const auto has_stride = [&](int axis) { return stride_along(load.operand(0), axis).has_value(); };
    if (load.axes() != reduction.all_axes() || !std::ranges::all_of(as_written, has_stride)) continue;
    order = as_written;
    const auto step = [&](int axis) { return estimate(abs(stride_along(load.operand(0), axis).value())); };
    std::ranges::stable_sort(order, std::greater(), step);
    if (order == as_written) return;
  }

  const Kernel before = reduction;
  std::vector<Scalar> positions(order.size());
  for (int axis = 0; axis < std::ssize(order); ++axis) {
    positions[order[axis]] = before.pool().index(axis);
    reduction.extents[axis] = before.extents[order[axis]];
    if (contains(before.inner, order[axis]) != contains(before.inner, axis)) reduction.inner ^= axis_bit(axis);
  }
  reduction.transform_expressions(index_replacer(positions));
}

int flatten_axes(Kernel& kernel, AxisSet axes) {
  const std::vector<int> list = axes_in(axes);
  if (list.size() == 1) return list.back();
  const Scalar count = kernel.count(axes);
  std::vector<Scalar> positions(kernel.rank());
  // Unsigned division takes fewer instructions.
  Scalar rest = cast(kernel.pool().index(list.back()), DType::UInt64);
  for (const int axis : std::views::reverse(list)) {
    const Scalar extent = cast(max(kernel.extents[axis], 1), DType::UInt64);
    positions[axis] = cast(axis == list.front() ? rest : rest - rest / extent * extent, DType::Int64);
    rest = rest / extent;
    kernel.extents[axis] = axis == list.back() ? count : count.like(1);
  }
  kernel.transform_expressions(index_replacer(positions));
  return list.back();
}

void simplify_axes(Kernel& kernel) {
  for (int axis = kernel.rank() - 1; axis >= 0; --axis) {
    if (kernel.extents[axis].as_integer() == 1 && !contains(kernel.inner, axis)) remove_axis(kernel, axis);
  }
  for (int axis = kernel.rank() - 2; axis >= 0; --axis) {
    if (contains(kernel.inner, axis) != contains(kernel.inner, axis + 1)) continue;
    RunsAsOne runs_as_one(axis, kernel.extents[axis + 1]);
    if (!std::ranges::all_of(kernel.expressions(), std::ref(runs_as_one))) continue;
    kernel.extents[axis + 1] = kernel.extents[axis] * kernel.extents[axis + 1];
    remove_axis(kernel, axis);
  }
}

}  // namespace kroton::codegen
