// The schedule for many short lines that lie across memory, as when a few frames are sorted pixel by pixel. Each lane
// takes a line of its own, so the sort becomes a map whose body is a sorting network.

#include <bit>

#include "codegen/cpu/schedules.h"
#include "codegen/ir/analysis.h"

namespace kroton::codegen {
namespace {

/// The network's size is quadratic in the length.
constexpr std::int64_t max_length = 25;
/// Fewer lines would not repay the time to compile the network.
constexpr std::int64_t min_lines = 512;

/// Odd-even transposition sort. It exchanges only neighbours that are out of order, and so is stable.
void sort_stably(std::vector<Scalar>& elements, std::vector<Scalar>& positions) {
  for (std::size_t round = 0; round < elements.size(); ++round) {
    for (std::size_t i = round % 2; i + 1 < elements.size(); i += 2) {
      const Scalar a = elements[i];
      const Scalar b = elements[i + 1];
      const Scalar swaps = is_float(a.dtype()) ? ~(a <= b) & ~is_nan(b) : b < a;
      for (std::vector<Scalar>* line : {&elements, &positions}) {
        const Scalar first = (*line)[i];
        (*line)[i] = select(swaps, (*line)[i + 1], first);
        (*line)[i + 1] = select(swaps, first, (*line)[i + 1]);
      }
    }
  }
}

}  // namespace

bool try_schedule_sort_side_by_side(const Kernel& kernel, const ScheduleContext& context) {
  const int axis = std::countr_zero(kernel.inner);
  const Store& result = kernel.stores.front();
  const std::int64_t length = kernel.extents[axis].as_integer().value_or(0);
  const int last = kernel.rank() - 1;
  if (length == 0 || length > max_length || axis == last || context.effort != Effort::Full ||
      kernel.term.dtype() == DType::Bool || context.estimate(kernel.count(kernel.outer())) < min_lines ||
      context.estimate(kernel.extents[last]) < context.target.lanes(kernel.term.dtype()))
    return false;

  ScalarPool& pool = kernel.pool();
  const auto at = [&](std::int64_t place, Scalar expression) {
    return index_replacer(locate(kernel, kernel.inner, pool.integer(place)))(expression);
  };
  std::vector<Scalar> elements;
  std::vector<Scalar> positions;
  for (std::int64_t place = 0; place < length; ++place) {
    elements.push_back(at(place, kernel.term));
    positions.push_back(pool.constant(DType::Int32, place));
  }
  sort_stably(elements, positions);

  // What only the other places need is never computed.
  std::int64_t first = 0;
  std::int64_t count = length;
  if (const auto& selection = kernel.selection; selection && selection->count.is_constant()) {
    const Scalar skipped = selection->skipped.defined() ? selection->skipped
                           : selection->is_at_end       ? length - selection->count
                                                        : pool.integer(0);
    first = skipped.as_integer().value_or(0);
    if (skipped.is_constant()) count = std::max<std::int64_t>(selection->count.as_integer().value(), 1);
  }
  Kernel map{.extents = kernel.extents};
  for (std::int64_t place = std::min(first, length - count); std::ssize(map.stores) < count; ++place) {
    map.stores.push_back({result.buffer, at(place, result.offset),
                          kernel.sorts_values() ? elements[place] : cast(positions[place], DType::Int64)});
  }
  remove_axis(map, axis);
  context.choices.emplace_back("a sorting network in each lane");
  schedule_map(map, context);
  return true;
}

}  // namespace kroton::codegen
