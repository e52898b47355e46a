// The schedules that give each point to one thread.

#include <algorithm>

#include "codegen/gpu/schedules.h"

namespace kroton::codegen::gpu {
namespace {

constexpr int tile_side = 32;

void schedule_in_order(const Kernel& kernel, const ScheduleContext& context) {
  // Up to about this many points, the GPU has a thread for each.
  constexpr std::int64_t min_threads = 1 << 16;
  constexpr int max_turns = 4;
  const Scalar count = kernel.count(kernel.all_axes());
  const int threads = context.block_threads;
  const std::int64_t wanted = (context.estimate(count) - 1) / (context.is_in_fork ? threads : min_threads) + 1;
  const auto turns =
      static_cast<int>(std::min<std::int64_t>(wanted, std::min(points_at_once(kernel, context), max_turns)));
  const auto at = [&](Scalar number) {
    return assignments_at(kernel.stores, locate(kernel, kernel.all_axes(), number));
  };
  if (turns == 1) return for_each_number(count, context, [&](Grid& grid, Scalar number) { grid.write(1, at(number)); });

  Grid grid(kernel.pool(), context, threads);
  const Scalar first = grid.task() * (turns * threads) + grid.thread();
  const bool are_blocks_full = (count % (turns * threads)).as_integer() == 0;
  std::vector<Grid::Guarded> writes;
  for (int turn = 0; turn < turns; ++turn) {
    const Scalar number = first + turn * threads;
    const Scalar exists = turn == 0 || are_blocks_full ? kernel.pool().constant(DType::Bool, true) : number < count;
    writes.push_back({exists, at(select(exists, number, first))});
  }
  grid.when(first < count, [&] { grid.write_guarded(std::move(writes)); });
  grid.launch(ceil_div(count, turns * threads));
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
  // With fewer threads, each would need more copies of the code.
  const int threads = std::max(context.block_threads, 256);
  Grid grid(kernel.pool(), context, threads);
  const std::vector<Scalar> corner = locate(squares, squares.all_axes(), grid.task());
  const auto for_own_points = [&](bool goes_across,
                                  const std::function<void(const std::vector<Scalar>&, Scalar)>& body) {
    for (int turn = 0; turn < tile_side; turn += threads / tile_side) {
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
    grid.when((positions[across] < kernel.extents[across]) & (positions[along] < kernel.extents[along]),
              [&] { grid.write(1, assignments_at(staged.stores, positions)); });
  });
  grid.launch(squares.count(squares.all_axes()));
}

}  // namespace

void schedule_map(const Kernel& kernel, const ScheduleContext& context) {
  constexpr std::int64_t min_points_tiled = 1 << 14;
  const auto is_long = [&](int axis) { return context.estimate(kernel.extents[axis]) >= tile_side / 2; };
  const bool may_tile = context.estimate(kernel.count(kernel.all_axes())) >= min_points_tiled &&
                        is_long(kernel.rank() - 1) && points_at_once(kernel, context) > 1;
  for (int axis = 0; may_tile && axis < kernel.rank() - 1; ++axis) {
    if (is_long(axis) && !loads_across(kernel, axis).empty()) return schedule_transposed(kernel, axis, context);
  }
  schedule_in_order(kernel, context);
}

}  // namespace kroton::codegen::gpu
