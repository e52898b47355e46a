// The schedule for a map whose stores run through memory along one axis, while some other access runs along another.
//
// The map goes in square tiles. Each load of the second kind is first read as whole vectors, transposed in registers,
// and kept in a local tile. A *block* of several tiles uses each cache line of either layout whole.

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "codegen/cpu/schedules.h"
#include "codegen/ir/analysis.h"
#include "codegen/schedule/cost.h"
#include "codegen/schedule/nest_builder.h"

namespace kroton::codegen {
namespace {

/// Shorter axes and smaller maps gain too little for the time that it takes to compile a transpose.
constexpr std::int64_t min_extent = 8;
constexpr std::int64_t min_points_to_transpose = 2048;
constexpr std::size_t max_transposed_loads = 4;
constexpr int max_tile_side = 16;
/// The extents of a block. It is long in the direction of the stores, which the hardware then prefetches.
constexpr int block_across = 32;
constexpr int block_along = 256;

bool is_transposed(Scalar offset, int along, int across) {
  return !offset.reads_memory() && constant_stride(offset, across) == 1 && !is_near(offset, along);
}

class Transposing {
 public:
  Transposing(const Kernel& kernel, const ScheduleContext& context, int along, int across)
      : kernel_(kernel),
        context_(context),
        pool_(kernel.pool()),
        nest_(pool_, context),
        along_(along),
        across_(across),
        cost_(kernel, context.target) {
    const auto length = [&](int axis) { return static_cast<std::uint64_t>(context.estimate(kernel.extents[axis])); };
    side_ = static_cast<int>(std::min<std::uint64_t>({max_tile_side, static_cast<std::uint64_t>(cost_.lanes),
                                                      std::bit_floor(length(across)), std::bit_ceil(length(along))}));
    loads_ = accesses_of(kernel.expressions());
    std::erase_if(loads_, [&](Scalar load) { return !is_transposed(load.operand(0), along, across); });
    if (side_ == 1 || context.effort != Effort::Full) loads_.clear();
    loads_.resize(std::min(loads_.size(), max_transposed_loads));
  }

  void build() {
    context_.choices.push_back(fmt::format("transposed tiles of {0} x {0}", side_));
    const AxisSet others = kernel_.all_axes() & ~axis_bit(along_) & ~axis_bit(across_);
    const Scalar columns = max(ceil_div(extent(along_), block_along), 1);
    const Scalar rows = max(ceil_div(extent(across_), block_across), 1);
    const Scalar blocks = kernel_.count(others) * rows * columns;
    const Scalar points = kernel_.count(kernel_.all_axes());
    const double cycles_per_point = (cost_.instructions / 2.0 + 4) / side_;
    const Scalar tasks = min(affordable_tasks(points, cycles_per_point), blocks) * cast(points > 0, DType::Int64);

    nest_.loop(even_part(blocks, tasks, nest_.task()), 1, [&](Scalar block) {
      outer_ = locate(kernel_, others, block / (rows * columns));
      const Range down = strip(across_, block / columns % rows * block_across, block_across);
      const Range right = strip(along_, block % columns * block_along, block_along);
      const Scalar has_whole_tile = extent(across_) >= side_;
      nest_.when(has_whole_tile, [&] {
        nest_.loop(right, side_,
                   [&](Scalar column) { nest_.loop(down, side_, [&](Scalar row) { store_tile(row, column); }); });
      });
      nest_.when(~has_whole_tile,
                 [&] { nest_.loop(across_, down, 1, [&] { nest_.loop(along_, right, 1, [&] { store(1, {}); }); }); });
    });
    nest_.finish(tasks, false);
  }

 private:
  Scalar extent(int axis) const { return kernel_.extents[axis]; }
  Range strip(int axis, Scalar begin, int length) const { return {begin, min(begin + length, extent(axis))}; }

  ScalarRewriter at(Scalar row, Scalar column) const {
    std::vector<Scalar> positions = outer_;
    positions[across_] = row;
    positions[along_] = column;
    return index_replacer(std::move(positions));
  }

  void store(int lanes, const ScalarMap<Scalar>& staged) {
    ScalarRewriter from_tiles = load_replacer(staged);
    ScalarRewriter here = at(pool_.index(across_), pool_.index(along_) + nest_.lane());
    std::vector<Assignment> assignments;
    for (const Store& one : kernel_.stores)
      assignments.push_back(assignment_for(one, [&](Scalar x) { return here(from_tiles(x)); }));
    nest_.write(lanes, std::move(assignments));
  }

  void store_tile(Scalar row, Scalar column) {
    // A tile at the edge reads some elements twice, so that it reads none past the end.
    const bool is_exact = (extent(across_) % side_).as_integer() == 0;
    const Scalar first_row = is_exact ? row : min(row, extent(across_) - side_);
    const auto inside = [&](Scalar x) {
      return (extent(along_) % side_).as_integer() == 0 ? x : min(x, extent(along_) - 1);
    };
    ScalarMap<Scalar> staged;
    for (const Scalar load : loads_) {
      const BufferId tile = nest_.local(load.dtype(), std::int64_t{side_} * side_);
      std::vector<Assignment> vectors;
      for (int i = 0; i < side_; ++i)
        vectors.push_back({tile, nest_.lane() + i * side_, at(first_row + nest_.lane(), inside(column + i))(load)});
      nest_.write_transposed(std::move(vectors));
      staged[load.node()] =
          nest_.reload(tile, (pool_.index(across_) - first_row) * side_ + (pool_.index(along_) - column));
    }
    nest_.sweep(along_, strip(along_, column, side_), extent(along_), std::array{side_},
                [&](int lanes) { nest_.loop(across_, strip(across_, row, side_), 1, [&] { store(lanes, staged); }); });
  }

  const Kernel& kernel_;
  const ScheduleContext& context_;
  ScalarPool& pool_;
  NestBuilder nest_;
  int along_;
  int across_;
  PointCost cost_;
  int side_ = 1;
  /// The loads that go through tiles.
  std::vector<Scalar> loads_;
  /// The present block's positions along the other axes.
  std::vector<Scalar> outer_;
};

}  // namespace

bool try_schedule_transposing(const Kernel& map, const ScheduleContext& context) {
  if (map.rank() < 2 || context.estimate(map.count(map.all_axes())) < min_points_to_transpose) return false;
  std::vector<int> long_axes = axes_in(map.all_axes());
  std::erase_if(long_axes, [&](int axis) { return context.estimate(map.extents[axis]) < min_extent; });
  const auto along =
      std::ranges::find_if(long_axes, [&](int axis) { return constant_stride(map.stores.front().offset, axis) == 1; });
  if (along == long_axes.end()) return false;
  for (const Scalar offset : PointCost(map, context.target).offsets) {
    const auto across = std::ranges::find_if(long_axes, [&](int axis) { return is_transposed(offset, *along, axis); });
    if (across == long_axes.end()) continue;
    Transposing(map, context, *along, *across).build();
    return true;
  }
  return false;
}

}  // namespace kroton::codegen
