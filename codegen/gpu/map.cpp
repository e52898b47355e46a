// The schedules that give each point, or each line, to one thread.

#include <algorithm>

#include "codegen/gpu/schedules.h"
#include "codegen/schedule/axes.h"
#include "codegen/schedule/cost.h"

namespace kroton::codegen::gpu {
namespace {

/// Memory reaches its full speed only with several loads under way in each thread.
constexpr int points_per_thread = 4;
constexpr int tile_side = 32;

void schedule_in_order(const Kernel& kernel, const ScheduleContext& context) {
  constexpr std::int64_t min_points_unrolled = 1 << 18;
  const Scalar count = kernel.count(kernel.all_axes());
  const auto store_at = [&](Grid& grid, const std::vector<Scalar>& numbers) {
    std::vector<Assignment> assignments;
    for (const Scalar number : numbers)
      add_assignments(kernel.stores, locate(kernel, kernel.all_axes(), number), assignments);
    grid.write(1, std::move(assignments));
  };
  if (context.estimate(count) < min_points_unrolled || !is_worth_unrolling(kernel, context)) {
    for_each_number(count, context, [&](Grid& grid, Scalar number) { store_at(grid, {number}); });
    return;
  }
  Grid grid(kernel.pool(), context);
  std::vector<Scalar> numbers{grid.task() * (points_per_thread * block_threads) + grid.thread()};
  while (std::ssize(numbers) < points_per_thread) numbers.push_back(numbers.back() + block_threads);
  grid.when(numbers.back() < count, [&] { store_at(grid, numbers); });
  grid.when(numbers.back() >= count, [&] {
    grid.loop({numbers.front(), count}, block_threads, [&](Scalar number) { store_at(grid, {number}); });
  });
  grid.launch(ceil_div(count, points_per_thread * block_threads));
}

/// The loads that run through memory along `across`, and not along the last axis.
std::vector<Scalar> loads_across(const Kernel& kernel, int across) {
  constexpr std::size_t max_tiles = 4;
  std::vector<Scalar> loads = accesses_of(kernel.expressions());
  std::erase_if(loads, [&](Scalar load) {
    const Scalar offset = load.operand(0);
    return offset.reads_memory() || !contains(offset.axes(), across) || !is_contiguous(offset, across) ||
           is_contiguous(offset, kernel.rank() - 1);
  });
  loads.resize(std::min(loads.size(), max_tiles));
  return loads;
}

/// A block first copies a square of each such load into shared memory, in the load's memory order. The block then
/// computes its points in the stores' memory order.
void schedule_transposed(const Kernel& kernel, int across, const ScheduleContext& context) {
  const int along = kernel.rank() - 1;
  Kernel squares = kernel;
  for (const int axis : {across, along}) squares.extents[axis] = ceil_div(kernel.extents[axis], tile_side);
  Grid grid(kernel.pool(), context);
  const std::vector<Scalar> corner = locate(squares, squares.all_axes(), grid.task());
  const auto for_own_points = [&](bool goes_across,
                                  const std::function<void(const std::vector<Scalar>&, Scalar)>& body) {
    for (int turn = 0; turn < tile_side; turn += block_threads / tile_side) {
      const Scalar fast = grid.thread() & (tile_side - 1);
      const Scalar slow = grid.thread() / tile_side + turn;
      const auto [row, column] = goes_across ? std::pair(fast, slow) : std::pair(slow, fast);
      std::vector<Scalar> positions = corner;
      positions[across] = corner[across] * tile_side + row;
      positions[along] = corner[along] * tile_side + column;
      // Padding each row by one element puts the elements of a column in different banks.
      body(positions, row * (tile_side + 1) + column);
    }
  };

  const std::vector<Scalar> loads = loads_across(kernel, across);
  ScalarMap<BufferId> tiles;
  for (const Scalar load : loads) tiles[load.node()] = grid.shared(load.dtype(), tile_side * (tile_side + 1));
  std::vector<Assignment> copies;
  for_own_points(true, [&](std::vector<Scalar> positions, Scalar place) {
    for (const int axis : {across, along}) positions[axis] = min(positions[axis], kernel.extents[axis] - 1);
    for (const Scalar load : loads) copies.push_back({tiles[load.node()], place, index_replacer(positions)(load)});
  });
  grid.write(1, std::move(copies));
  grid.barrier();

  for_own_points(false, [&](const std::vector<Scalar>& positions, Scalar place) {
    Kernel staged = kernel;
    staged.transform_expressions(
        ScalarRewriter([&](Scalar x) { return tiles.contains(x.node()) ? grid.reload(tiles[x.node()], place) : x; },
                       [](Scalar x) { return x.reads_memory(); }));
    std::vector<Assignment> assignments;
    add_assignments(staged.stores, positions, assignments);
    grid.when((positions[across] < kernel.extents[across]) & (positions[along] < kernel.extents[along]),
              [&] { grid.write(1, std::move(assignments)); });
  });
  grid.launch(squares.count(squares.all_axes()));
}

}  // namespace

bool is_worth_unrolling(const Kernel& kernel, const ScheduleContext& context) {
  constexpr int max_instructions = 200;
  return context.effort == Effort::Full && PointCost(kernel, context.target).instructions <= max_instructions;
}

void schedule_map(const Kernel& kernel, const ScheduleContext& context) {
  constexpr std::int64_t min_points_tiled = 1 << 14;
  const auto is_long = [&](int axis) { return context.estimate(kernel.extents[axis]) >= tile_side / 2; };
  const bool may_tile = context.estimate(kernel.count(kernel.all_axes())) >= min_points_tiled &&
                        is_long(kernel.rank() - 1) && is_worth_unrolling(kernel, context);
  for (int axis = 0; may_tile && axis < kernel.rank() - 1; ++axis) {
    if (is_long(axis) && !loads_across(kernel, axis).empty()) return schedule_transposed(kernel, axis, context);
  }
  schedule_in_order(kernel, context);
}

void schedule_recurrence(const Kernel& kernel, const ScheduleContext& context) {
  const Scalar zero = kernel.pool().integer(0);
  for_each_number(kernel.count(kernel.outer()), context, [&](Grid& grid, Scalar line) {
    const BufferId state = grid.local(kernel.term.dtype(), 1);
    grid.write(1, {{state, zero, kernel.term.like(0)}});
    grid.loop({zero, kernel.count(kernel.inner)}, 1, [&](Scalar step) {
      ScalarRewriter there = index_replacer(locate(kernel, kernel.inner, step, locate(kernel, kernel.outer(), line)));
      const Scalar next = carried_replacer(grid.reload(state, zero))(there(kernel.term));
      const Store& result = kernel.stores.front();
      grid.write(1, {{state, zero, next},
                     {result.buffer, carried_replacer(next)(there(result.offset)),
                      carried_replacer(next)(there(result.value))}});
    });
  });
}

}  // namespace kroton::codegen::gpu
