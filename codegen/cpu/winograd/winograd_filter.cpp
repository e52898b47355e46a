// The Winograd schedule for a filter's gradient, which is the same algorithm transposed. Each task takes a run of the
// tiles, and some of the channels and the filters:
//
//   for each block of tiles, and each of the transformed tile's rows:
//     transform that row of the pixels and of the output's gradient
//     multiply, for each of the row's four places, and add to the run's totals
//
// A second nest adds up the runs' totals and transforms them back. The runs depend on the extents alone.

#include <algorithm>

#include "codegen/cpu/matmul/blocking.h"
#include "codegen/cpu/matmul/register_tile.h"
#include "codegen/cpu/reduction.h"
#include "codegen/cpu/walk.h"
#include "codegen/cpu/winograd/winograd.h"
#include "codegen/ir/analysis.h"

namespace kroton::codegen::winograd {
namespace {

/// With this limit, a task's totals and one row of its two transformed blocks fit in the second-level cache.
constexpr std::int64_t max_channels_per_task = 80;
constexpr std::int64_t block_tiles = 64;
/// Each run has totals of its own to store and to add up. So runs beyond those of a few tasks must be long.
constexpr std::int64_t few_tasks = 8;
constexpr std::int64_t max_tasks = 64;
constexpr std::int64_t min_blocks_in_long_run = 8;
/// A tap is suspect below this fraction of the largest transformed sum, or of the largest term that a sum may have had.
/// Once a huge term is in a sum, each later term rounds, even if another huge term then cancels the first.
constexpr double suspect_filter_fraction = 0x1p-9;

class FilterSchedule {
 public:
  FilterSchedule(const Kernel& kernel, const Problem& convolution, const ScheduleContext& context)
      : kernel_(kernel),
        convolution_(convolution),
        context_(context),
        pool_(kernel.pool()),
        tiles_(kernel, convolution),
        channel_count_(kernel.extents[convolution.channel]),
        filter_count_(kernel.extents[convolution.filter]),
        tiling_(choose_tile(context.estimate(channel_count_), context.estimate(filter_count_), dtype, context.target)),
        lanes_(tiling_.lanes),
        padded_filters_(tiling_.columns.units * tiling_.columns.unit) {
    tiling_.columns.limit_parts_to(max_channels_per_task);
    channels_ = Cut::into(context.estimate(channel_count_), lanes_);
    channels_.limit_parts_to(max_channels_per_task);
    // Each part's channels are padded to whole register tiles.
    part_channels_ = Cut::into(channels_.longest_part(), tiling_.rows.unit).longest_part();
    blocks_ = ceil_div(tiles_.count(), block_tiles);
    const auto runs_for = [&](std::int64_t tasks) {
      return std::max<std::int64_t>(tasks / (channels_.parts * tiling_.columns.parts), 1);
    };
    runs_ = max(min(max(blocks_ / 2, 1), runs_for(few_tasks)),
                min(blocks_ / min_blocks_in_long_run & ~1, runs_for(max_tasks)));
    runs_ = max(runs_, ceil_div(blocks_, max_terms_per_total));
    const Scalar pairs = pool_.integer(channels_.parts * part_channels_ * padded_filters_);
    totals_.emplace(context.program, Combine::Add, dtype, pairs * (side * side), runs_);
    bounds_.emplace(context.program, Combine::Max, dtype, pairs, runs_);
  }

  void build() {
    add_up_tiles();
    transform_back();
  }

 private:
  /// The position of a channel's first total at one place of the transformed tile. `channel` counts from the start of
  /// `part`.
  Scalar total_position(Scalar part, Scalar place, Scalar channel) const {
    return ((part * (side * side) + place) * part_channels_ + channel) * padded_filters_;
  }
  Scalar bound_position(Scalar part, Scalar channel) const {
    return (part * part_channels_ + channel) * padded_filters_;
  }

  /// One row of a tile of the output's gradient, transformed.
  std::array<Scalar, side> transformed_gradient(Scalar tile, Scalar row, Scalar filter) const {
    const auto term = [&](int down, int along) {
      std::vector<Scalar> positions = tiles_.output_of(tile, pool_.integer(down), pool_.integer(along));
      const Scalar is_inside = tiles_.clamp(positions);
      positions[convolution_.filter] = filter;
      return select(is_inside, index_replacer(positions)(convolution_.other), 0);
    };
    const auto y = [&](int along) {
      return mul_add(tiles_.output_weight(1, row), term(1, along), tiles_.output_weight(0, row) * term(0, along));
    };
    return {y(0), y(0) + y(1), y(0) - y(1), -y(1)};
  }

  void add_up_tiles() {
    NestBuilder nest(pool_, context_);
    const Scalar lane = nest.lane();
    const std::int64_t pixels_width = Cut::into(part_channels_, lanes_).longest_part();
    const std::int64_t gradients_width = tiling_.columns.longest_part();
    const BufferId pixels = nest.local(dtype, side * block_tiles * pixels_width);
    const BufferId gradients = nest.local(dtype, side * block_tiles * gradients_width);
    // The largest transformed magnitude for each channel, and for each filter.
    const BufferId largest_pixels = nest.local(dtype, pixels_width);
    const BufferId largest_gradients = nest.local(dtype, gradients_width);
    const std::int64_t parts = channels_.parts * tiling_.columns.parts;
    const Scalar run = nest.task() / parts;
    const Scalar part = nest.task() % parts / tiling_.columns.parts;
    const Range channels = channels_.part_of(channel_count_, part);
    const Range filters = tiling_.columns.part_of(filter_count_, nest.task() % tiling_.columns.parts);
    const Range own_blocks = even_part(max(blocks_, 1), runs_, run);

    // Stray bits in the padding could be denormals, which are slow.
    for (const BufferId local : {pixels, gradients, largest_pixels, largest_gradients}) nest.clear(local, lanes_);
    nest.loop({own_blocks.begin * side, own_blocks.end * side}, 1, [&](Scalar turn) {
      const Scalar block = turn >> 2;
      const Scalar row = turn & 3;
      const Range tiles{block * block_tiles, min((block + 1) * block_tiles, tiles_.count())};
      const auto place_in = [&](Scalar column, Scalar tile) { return column * block_tiles + (tile - tiles.begin); };
      nest.loop(tiles, 1, [&](Scalar tile) {
        const auto transform = [&](BufferId local, BufferId largest, std::int64_t width, int axis, Range range,
                                   const std::array<Scalar, side>& values) {
          std::vector<Assignment> assignments;
          const Scalar offset = pool_.index(axis) - range.begin + lane;
          Scalar magnitude = abs(values[0]);
          for (int column = 0; column < side; ++column) {
            assignments.push_back({local, place_in(pool_.integer(column), tile) * width + offset, values[column]});
            if (column > 0) magnitude = max(abs(values[column]), magnitude);
          }
          assignments.push_back({largest, offset, max(magnitude, nest.reload(largest, offset))});
          nest.sweep(axis, range, kernel_.extents[axis], std::array{lanes_},
                     [&](int lanes) { nest.write(lanes, assignments); });
        };
        transform(pixels, largest_pixels, pixels_width, convolution_.channel, channels,
                  tiles_.transformed_image(tile, row, pool_.index(convolution_.channel) + lane));
        transform(gradients, largest_gradients, gradients_width, convolution_.filter, filters,
                  transformed_gradient(tile, row, pool_.index(convolution_.filter) + lane));
      });

      nest.loop({pool_.integer(0), pool_.integer(side)}, 1, [&](Scalar column) {
        nest.loop(filters, tiling_.columns.unit, [&](Scalar first_filter) {
          nest.loop({pool_.integer(0), channels.end - channels.begin}, tiling_.rows.unit, [&](Scalar first_channel) {
            const int tile_axis = convolution_.pixel[0];
            const Scalar place = place_in(column, pool_.index(tile_axis));
            tiling_.register_tile(dtype).multiply(
                nest, [&](const NestBuilder::Body& body) { nest.loop(tile_axis, tiles, 1, body); },
                [&](int i, int first, Scalar total) {
                  return mul_add(
                      nest.reload(pixels, place * pixels_width + first_channel + i),
                      nest.reload(gradients, place * gradients_width + (first_filter - filters.begin) + lane + first),
                      total);
                },
                [&](int i, int first, Scalar total) {
                  const Scalar offset = totals_->offset(run, total_position(part, row * side + column, first_channel)) +
                                        first_filter + lane + (i * padded_filters_ + first);
                  return Assignment{
                      totals_->buffer(), offset,
                      totals_->accumulated(nest.reload(totals_->buffer(), offset), total, block == own_blocks.begin)};
                });
          });
        });
      });
    });
    nest.loop({pool_.integer(0), channels.end - channels.begin}, 1, [&](Scalar channel) {
      nest.loop(filters, lanes_, [&](Scalar filter) {
        const Scalar bound =
            nest.reload(largest_pixels, channel) * nest.reload(largest_gradients, filter - filters.begin + lane);
        nest.write(lanes_,
                   {{bounds_->buffer(), bounds_->offset(run, bound_position(part, channel) + filter + lane), bound}});
      });
    });
    nest.finish(runs_ * parts, false);
  }

  void transform_back() {
    const PartialSums totals = with_few_parts(*totals_, context_);
    const PartialSums bounds = with_few_parts(*bounds_, context_);
    NestBuilder nest(pool_, context_);
    const Scalar lane = nest.lane();
    const BufferId sums = nest.local(dtype, side * side * lanes_);
    const BufferId taps = nest.local(dtype, 9 * lanes_);
    const BufferId least = nest.local(dtype, lanes_);
    std::vector<int> checked_axes = axes_in(kernel_.inner);
    const int last_axis = checked_axes.back();
    checked_axes.pop_back();
    const auto back = [](const auto& m) {
      return std::array{m(0) + (m(1) + m(2)) * 0.5, (m(1) - m(2)) * 0.5, (m(1) + m(2)) * 0.5 + m(3)};
    };
    const Scalar tasks = pool_.integer(channels_.parts * 2);
    const Scalar part = nest.task() / 2;
    const Range part_channels = channels_.part_of(channel_count_, part);
    const Scalar filter = pool_.index(convolution_.filter);

    nest.loop(
        even_part(part_channels.end - part_channels.begin, pool_.integer(2), nest.task() % 2), 1, [&](Scalar channel) {
          nest.sweep(convolution_.filter, {pool_.integer(0), filter_count_}, filter_count_, std::array{lanes_},
                     [&](int lanes) {
                       nest.clear(sums, lanes_);
                       nest.loop({pool_.integer(0), pool_.integer(side * side)}, 1, [&](Scalar place) {
                         nest.write(lanes, {{sums, place * lanes_ + lane,
                                             totals.total(total_position(part, place, channel) + filter + lane)}});
                       });
                       std::vector<Assignment> assignments;
                       for (int tap = 0; tap < 9; ++tap) {
                         const auto in_row = [&](int row) {
                           return back([&](int column) {
                             return nest.reload(sums, lane + (row * side + column) * lanes_);
                           })[tap % 3];
                         };
                         assignments.push_back({taps, lane + tap * lanes_, back(in_row)[tap / 3]});
                       }
                       Scalar largest = pool_.constant(dtype, 0);
                       for (int place = 0; place < side * side; ++place)
                         largest = max(abs(nest.reload(sums, lane + place * lanes_)), largest);
                       assignments.push_back({least, lane, largest * suspect_filter_fraction});
                       nest.write(lanes_, std::move(assignments));
                       const Scalar bound =
                           bounds.total(bound_position(part, channel) + filter + lane) * suspect_filter_fraction;
                       nest.write(lanes, {{least, lane, max(bound, nest.reload(least, lane))}});
                       nest.loop({pool_.integer(0), pool_.integer(9)}, 1, [&](Scalar tap) {
                         std::vector<Scalar> positions(kernel_.rank());
                         positions[convolution_.tap[0]] = tap / 3;
                         positions[convolution_.tap[1]] = tap % 3;
                         positions[convolution_.channel] = part_channels.begin + channel;
                         positions[convolution_.filter] = filter + lane;
                         const Scalar term = index_replacer(positions)(kernel_.term);
                         DirectSum{lanes, taps, tap * lanes_, kernel_, term, checked_axes, {last_axis}}.redo_suspects(
                             nest, nest.reload(least, lane));
                         tiles_.store(nest, lanes, positions, nest.reload(taps, tap * lanes_ + lane));
                       });
                     });
        });
    nest.finish(tasks, false);
  }

  const Kernel& kernel_;
  const Problem& convolution_;
  const ScheduleContext& context_;
  ScalarPool& pool_;
  Tiles tiles_;
  Scalar channel_count_;
  Scalar filter_count_;
  /// The tiling's rows are the channels, and its columns are the filters.
  Tiling tiling_;
  int lanes_;
  std::int64_t padded_filters_;
  /// How tasks divide the channels.
  Cut channels_;
  std::int64_t part_channels_ = 0;
  Scalar blocks_;
  Scalar runs_;
  /// Each run's sums at the places of a transformed tile, and a bound on the terms of those sums.
  std::optional<PartialSums> totals_;
  std::optional<PartialSums> bounds_;
};

}  // namespace

void schedule_filter_gradient(const Kernel& kernel, const Problem& convolution, const ScheduleContext& context) {
  FilterSchedule(kernel, convolution, context).build();
}

}  // namespace kroton::codegen::winograd
