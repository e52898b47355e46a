#include "codegen/cpu/walk.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>

#include "codegen/cpu/interior.h"

namespace kroton::codegen {

std::vector<int> sweep_widths(int lanes, int unrolled) {
  return unrolled > 1 ? std::vector{lanes * unrolled, lanes} : std::vector{lanes};
}

Walk::Walk(const Kernel& kernel, const ScheduleContext& context, NestBuilder& nest, AxisSet candidates)
    : kernel_(kernel), context_(context), nest_(nest), cost_(kernel, context.target) {
  for (const Scalar extent : kernel.extents) ranges_.push_back({extent.like(0), extent});

  const int lanes = cost_.lanes;
  const Vectorization choice = cheapest_vectorization(kernel, cost_, candidates, context.estimate);
  vector_axis_ = choice.axis;
  cycles_per_point_ = choice.cycles_per_point;
  widths_ = vector_axis_ < 0 ? std::vector{1} : sweep_widths(lanes, choose_unrolling(lanes));
  if (vector_axis_ < 0) return;
  std::vector<Scalar> positions(kernel.rank());
  positions[vector_axis_] = kernel.pool().index(vector_axis_) + nest.lane();
  add_lane_ = index_replacer(std::move(positions));
}

std::string Walk::description() const {
  return vector_axis_ < 0 ? "scalar loops" : fmt::format("vectors of {} along axis {}", widest(), vector_axis_);
}

bool Walk::is_strided() const {
  // A reduction's result is stored too seldom to count.
  return std::ranges::any_of(cost_.offsets, [&](Scalar offset) {
    return !is_contiguous(offset, vector_axis_) && (kernel_.inner == 0 || (offset.axes() & kernel_.inner) != 0);
  });
}

/// Whether one instruction does each access of a masked vector.
bool Walk::suits_masks() const {
  const auto suits = [&](Scalar offset, DType dtype) {
    const std::optional<std::int64_t> stride = constant_stride(unguarded(offset), vector_axis_);
    return stride == 0 || (stride == 1 && (size_of(dtype) >= 4 || context_.target.has_masked_bytes));
  };
  return std::ranges::all_of(accesses_of(kernel_.expressions()),
                             [&](Scalar load) { return suits(load.operand(0), load.dtype()); }) &&
         std::ranges::all_of(kernel_.stores, [&](const Store& one) { return suits(one.offset, one.value.dtype()); });
}

/// Independent vectors hide the latency of an accumulator or a long polynomial, but each is more code to compile.
int Walk::choose_unrolling(int lanes) const {
  const std::int64_t vectors = context_.estimate(kernel_.extents[vector_axis_]) / lanes;
  const std::int64_t all_vectors = context_.estimate(kernel_.count(kernel_.all_axes())) / lanes;
  if (context_.effort != Effort::Full || all_vectors < 64 || cost_.instructions > 200 || is_strided()) return 1;
  const auto reductions =
      std::ranges::count_if(kernel_.stores, [](const Store& s) { return s.combine != Combine::Assign; });
  const std::int64_t wanted =
      (cost_.instructions <= 16 || (all_vectors >= 512 && cost_.instructions <= 100)) && reductions <= 2 ? 4 : 2;
  return static_cast<int>(std::bit_floor(static_cast<std::uint64_t>(std::clamp<std::int64_t>(vectors, 1, wanted))));
}

bool Walk::is_tiny(const Kernel& kernel) {
  constexpr std::int64_t max_points = 32;
  return kernel.count(kernel.all_axes()).as_integer().value_or(max_points + 1) <= max_points;
}

void Walk::restrict_to_multiples(int axis, Range range, std::int64_t multiple) {
  restrict(axis, range);
  if (axis != vector_axis_) return;
  for (int& width : widths_) width = static_cast<int>(std::gcd<std::int64_t>(width, multiple));
  widths_.erase(std::unique(widths_.begin(), widths_.end()), widths_.end());
}

Scalar Walk::affordable_tasks() const {
  const double cycles = std::max(cycles_per_point_, cost_.streamed_bytes * cycles_per_cached_byte);
  return codegen::affordable_tasks(kernel_.count(kernel_.all_axes()), cycles);
}

void Walk::cover_same_part(const Walk& other) {
  ranges_ = other.ranges_;
  if (vector_axis_ >= 0) widths_ = other.widths_;
}

Scalar Walk::divide(AxisSet axes) {
  const Scalar has_points = cast(kernel_.count(axes) > 0, DType::Int64);
  if (axes == 0) return has_points;
  // The outermost axis that is long enough to divide evenly.
  constexpr std::int64_t long_enough = 16;
  const auto units_along = [&](int axis) { return ceil_div(kernel_.extents[axis], granule(axis)); };
  const int axis = std::ranges::max(
      axes_in(axes), {}, [&](int one) { return std::min(context_.estimate(units_along(one)), long_enough); });
  const Scalar tasks = min(affordable_tasks(), units_along(axis)) * has_points;
  const Range units = even_part(units_along(axis), tasks, nest_.task());
  restrict(axis, {units.begin * granule(axis), min(units.end * granule(axis), kernel_.extents[axis])});
  return tasks;
}

void Walk::loops(AxisSet axes, int lanes, const NestBuilder::VectorBody& body) {
  if (axes == 0) {
    body(lanes);
    return;
  }
  const int axis = std::countr_zero(axes);
  const auto inner_loops = [&](int width) { loops(axes & ~axis_bit(axis), width, body); };
  if (axis == vector_axis_) {
    nest_.sweep(axis, ranges_[axis], kernel_.extents[axis], widths_, inner_loops, suits_masks());
  } else {
    nest_.loop(axis, ranges_[axis], 1, [&] { inner_loops(lanes); });
  }
}

bool Walk::is_far(Scalar load) const {
  const std::int64_t bytes = context_.estimate(context_.program.buffers[load.buffer()].count) * size_of(load.dtype());
  return bytes >= 16 * std::int64_t{context_.target.l2_bytes};
}

std::vector<Scalar> Walk::far_loads() const {
  std::vector<Scalar> loads = vector_axis_ >= 0 ? accesses_of(kernel_.expressions()) : std::vector<Scalar>();
  std::erase_if(loads, [&](Scalar load) {
    const std::optional<Scalar> stride = stride_along(load.operand(0), vector_axis_);
    return load.axes() != kernel_.all_axes() || load.operand(0).reads_memory() || !stride ||
           stride->as_integer() != 1 || !is_far(load);
  });
  return loads;
}

void Walk::prefetch(int lanes) {
  constexpr int bytes_ahead = 4096;
  if (lanes != widest() || !vectorizes(kernel_.inner)) return;
  for (const Scalar load : far_loads())
    nest_.prefetch(load.pool().load(load.dtype(), load.buffer(), load.operand(0) + bytes_ahead / size_of(load.dtype())),
                   lanes);
}

Assignment Walk::assignment(const Store& store) { return assignment_for(store, std::ref(add_lane_)); }

void Walk::store(std::span<const Store> stores, int lanes) {
  std::vector<Assignment> assignments;
  for (const Store& one : stores) assignments.push_back(assignment(one));
  prefetch_guarded(lanes);
  nest_.write(lanes, std::move(assignments));
}

bool Walk::try_store_around_interior() {
  const int axis = vector_axis_;
  if (axis < 0 || axis != kernel_.rank() - 1 || kernel_.kind != Kernel::Kind::Loops || context_.effort != Effort::Full)
    return false;
  const int lanes = widths_.back();
  const std::int64_t end = kernel_.extents[axis].as_integer().value_or(0) - std::max(lanes / 2, 4);
  constexpr std::int64_t min_points = 4096;
  if (end < lanes + std::max(widest(), 3 * lanes) || context_.estimate(kernel_.count(kernel_.all_axes())) < min_points)
    return false;
  const std::vector<Store> simpler = stores_within(kernel_, axis, lanes, end);
  if (simpler.empty()) return false;

  const Range row = ranges_[axis];
  const Scalar first = min(max(row.begin, lanes), row.end);
  const Scalar after = first + max(min(row.end, end) - first, 0) / widest() * widest();
  loops(axis_bit(axis) - 1, 1, [&](int) {
    nest_.loop(axis, {row.begin, min(row.end, lanes)}, lanes, [&] { store(kernel_.stores, lanes); });
    nest_.loop(axis, {first, after}, widest(), [&] { store(simpler, widest()); });
    nest_.sweep(axis, {after, row.end}, kernel_.extents[axis], std::array{lanes},
                [&](int width) { store(kernel_.stores, width); });
  });
  return true;
}

void Walk::store_everywhere() {
  if (!try_store_around_interior()) loops(kernel_.all_axes(), 1, [&](int lanes) { store(kernel_.stores, lanes); });
}

void Walk::store_by_columns(std::int64_t rows_together) {
  const int rows = vector_axis_ - 1;
  loops(axis_bit(rows) - 1, 1, [&](int) {
    nest_.loop(ranges_[rows], rows_together, [&](Scalar first) {
      loops(axis_bit(vector_axis_), 1, [&](int lanes) {
        nest_.loop(rows, {first, min(first + rows_together, ranges_[rows].end)}, 1,
                   [&] { store(kernel_.stores, lanes); });
      });
    });
  });
}

void Walk::prefetch_guarded(int lanes) {
  constexpr int bytes_ahead = 2048;
  std::map<BufferId, Scalar> last_loads;
  for (const Scalar load : vector_axis_ >= 0 ? accesses_of(kernel_.expressions()) : std::vector<Scalar>()) {
    const Scalar offset = unguarded(load.operand(0));
    if (offset.is(load.operand(0)) || constant_stride(offset, vector_axis_) != 1 || !is_far(load)) continue;
    last_loads[load.buffer()] =
        load.pool().load(load.dtype(), load.buffer(), offset + bytes_ahead / size_of(load.dtype()));
  }
  for (const auto& [buffer, load] : last_loads) nest_.prefetch(load, lanes);
}

}  // namespace kroton::codegen
