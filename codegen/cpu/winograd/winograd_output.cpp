// The Winograd schedule for a convolution's output. One task computes a block of tiles for some of the filters:
//
//   for each run of channels, and each of the transformed tile's rows:
//     transform that row of the block's pixels
//     for each panel of filters:  multiply, for each of the row's four places; transform back, and add to the outputs
//   for each tile:  sum its suspect outputs again, and store them all
//
// Going a row at a time keeps the transformed pixels in the nearest caches. The filters are transformed beforehand.

#include <algorithm>
#include <cmath>

#include "codegen/cpu/matmul/blocking.h"
#include "codegen/cpu/matmul/register_tile.h"
#include "codegen/cpu/schedules.h"
#include "codegen/cpu/walk.h"
#include "codegen/cpu/winograd/winograd.h"
#include "codegen/ir/analysis.h"

namespace kroton::codegen::winograd {
namespace {

constexpr std::int64_t max_channels_per_run = 128;
constexpr std::int64_t max_filters_per_block = 128;
constexpr int outputs_per_tile = 4;

/// An output is suspect if it is below this fraction of its window's largest pixel times its filter's largest tap. Once
/// a huge term is in a sum, each later channel's term is rounded, and those errors add up like a random walk.
double suspect_fraction(std::int64_t channels) { return 0x1p-13 * std::sqrt(channels); }

std::array<Scalar, side> transformed_taps(Scalar first, Scalar second, Scalar third) {
  return {first, (first + third + second) * 0.5, (first + third - second) * 0.5, third};
}

class OutputSchedule {
 public:
  OutputSchedule(const Kernel& kernel, const Problem& convolution, const ScheduleContext& context)
      : kernel_(kernel),
        convolution_(convolution),
        context_(context),
        pool_(kernel.pool()),
        nest_(pool_, context),
        tiles_(kernel, convolution),
        channel_count_(kernel.extents[convolution.channel]),
        filter_count_(kernel.extents[convolution.filter]),
        tiling_(choose_blocks()),
        lanes_(tiling_.lanes),
        panel_width_(tiling_.columns.unit),
        block_tiles_(tiling_.rows.longest_part()),
        block_width_(tiling_.columns.longest_part()),
        run_length_(tiling_.depth.longest_part()),
        filters_(transform_filters()),
        pixels_(nest_.local(dtype, side * block_tiles_ * run_length_)),
        products_(nest_.local(dtype, side * block_tiles_ * panel_width_)),
        outputs_(nest_.local(dtype, outputs_per_tile * block_tiles_ * block_width_)),
        largest_pixels_(nest_.local(dtype, block_tiles_ * lanes_)) {}

  void build() {
    const Scalar tile_parts = tiling_.rows.parts_of(tiles_.count());
    const Scalar blocks = tile_parts * tiling_.columns.parts;
    const std::int64_t min_parallel_products = min_parallel_cycles * 2 * lanes_;
    const Scalar tasks = min(blocks, max(kernel_.count(kernel_.all_axes()) / min_parallel_products, 1));
    nest_.loop(even_part(blocks, tasks, nest_.task()), 1, [&](Scalar block) {
      own_tiles_ = tiling_.rows.part_of(tiles_.count(), block / tiling_.columns.parts);
      own_filters_ = tiling_.columns.part_of(filter_count_, block % tiling_.columns.parts);
      nest_.clear(largest_pixels_, lanes_);
      nest_.loop({pool_.integer(0), pool_.integer(tiling_.depth.parts * side)}, 1,
                 [&](Scalar turn) { add_row(tiling_.depth.part_of(channel_count_, turn / side), turn % side); });
      nest_.loop(own_tiles_, 1, [&](Scalar tile) {
        redo_suspects(tile);
        store_outputs(tile);
      });
    });
    nest_.finish(tasks, false);
  }

 private:
  /// Each buffer is laid out in the order in which a block reads it. The last panel is padded with the last filter.
  struct Filters {
    BufferId transformed;
    /// The untransformed taps, for the direct sum.
    BufferId taps;
    /// The magnitude of each filter's largest tap.
    BufferId largest;
  };

  Tiling choose_blocks() const {
    const std::int64_t tiles = context_.estimate(tiles_.count());
    Tiling tiling = choose_tile(tiles, context_.estimate(filter_count_), dtype, context_.target);
    tiling.columns.limit_parts_to(max_filters_per_block);
    tiling.depth = Cut::into(context_.estimate(channel_count_), tiling.lanes);
    tiling.depth.limit_parts_to(max_channels_per_run);
    const std::int64_t bytes_per_tile =
        side * (tiling.columns.longest_part() + tiling.depth.longest_part()) * size_of(dtype);
    tiling.rows.limit_parts_to(context_.target.l2_bytes * 3 / 8 / bytes_per_tile);
    if (tiling.columns.parts % 2 == 1) tiling.rows.divide_among_threads();
    return tiling;
  }

  Scalar filter_offset(Scalar row, Scalar column, Scalar first_filter, Scalar channel) const {
    const Scalar panel = row * tiling_.columns.units + first_filter / panel_width_;
    return ((panel * side + column) * channel_count_ + channel) * panel_width_;
  }

  /// The offset of a tap of the first filter in a panel.
  Scalar tap_offset(Scalar panel, Scalar channel, Scalar tap) const {
    return ((panel * channel_count_ + channel) * 9 + tap) * panel_width_;
  }

  Scalar existing_filter(Scalar filter) const {
    return (filter_count_ % panel_width_).as_integer() == 0 ? filter : min(filter, filter_count_ - 1);
  }

  Filters transform_filters() const {
    Kernel transform{.extents = {pool_.integer(tiling_.columns.units), channel_count_, pool_.integer(panel_width_)},
                     .inner = axis_bit(1)};
    const auto for_each_filter = [&](Scalar count) {
      return context_.program.add_buffer(dtype, count * (tiling_.columns.units * panel_width_));
    };
    const Filters filters{for_each_filter(side * side * channel_count_), for_each_filter(9 * channel_count_),
                          for_each_filter(pool_.integer(1))};
    const Scalar filter = pool_.index(0) * panel_width_ + pool_.index(2);
    const auto tap = [&](int row, int column) {
      std::vector<Scalar> positions(kernel_.rank());
      positions[convolution_.tap[0]] = pool_.integer(row);
      positions[convolution_.tap[1]] = pool_.integer(column);
      positions[convolution_.channel] = pool_.index(1);
      positions[convolution_.filter] = existing_filter(filter);
      return index_replacer(positions)(convolution_.other);
    };
    std::array<std::array<Scalar, side>, 3> columns;
    for (int column = 0; column < 3; ++column)
      columns[column] = transformed_taps(tap(0, column), tap(1, column), tap(2, column));
    for (int row = 0; row < side; ++row) {
      const std::array<Scalar, side> values = transformed_taps(columns[0][row], columns[1][row], columns[2][row]);
      for (int column = 0; column < side; ++column) {
        const Scalar first = filter_offset(pool_.integer(row), pool_.integer(column), pool_.integer(0), pool_.index(1));
        transform.stores.push_back({filters.transformed,
                                    first + pool_.index(0) * (side * panel_width_) * channel_count_ + pool_.index(2),
                                    values[column]});
      }
    }
    Scalar largest = pool_.constant(dtype, 0);
    for (int i = 0; i < 9; ++i) {
      const Scalar offset = tap_offset(pool_.index(0), pool_.index(1), pool_.integer(i)) + pool_.index(2);
      transform.stores.push_back({filters.taps, offset, tap(i / 3, i % 3)});
      largest = max(abs(tap(i / 3, i % 3)), largest);
    }
    transform.stores.push_back({filters.largest, filter, largest, Combine::Max});
    if (!context_.hoist(transform)) schedule(transform, context_);
    return filters;
  }

  void add_row(Range channels, Scalar row) {
    const Scalar lane = nest_.lane();
    const auto pixel_offset = [&](Scalar column, Scalar tile, Scalar channel) {
      return (column * block_tiles_ + (tile - own_tiles_.begin)) * run_length_ + (channel - channels.begin);
    };
    // The last register tile is padded with copies of the last Winograd tile.
    const Range padded{own_tiles_.begin, round_up(own_tiles_.end, tiling_.rows.unit)};
    nest_.loop(padded, 1, [&](Scalar tile) {
      const Scalar channel = pool_.index(convolution_.channel) + lane;
      std::vector<Assignment> assignments;
      const auto values = tiles_.transformed_image(min(tile, own_tiles_.end - 1), row, channel);
      for (int column = 0; column < side; ++column)
        assignments.push_back({pixels_, pixel_offset(pool_.integer(column), tile, channel), values[column]});
      const BufferId largest = nest_.local(dtype, lanes_);
      const Scalar own = max(max(abs(values[0]), abs(values[1])), max(abs(values[2]), abs(values[3])));
      assignments.push_back({largest, lane, max(own, nest_.reload(largest, lane))});
      nest_.write(lanes_, {{largest, lane, nest_.reload(largest_pixels_, largest_offset(tile))}});
      nest_.sweep(convolution_.channel, channels, channel_count_, std::array{lanes_},
                  [&](int lanes) { nest_.write(lanes, assignments); });
      nest_.write(lanes_, {{largest_pixels_, largest_offset(tile), nest_.reload(largest, lane)}});
    });

    nest_.loop(own_filters_, panel_width_, [&](Scalar first_filter) {
      nest_.loop({pool_.integer(0), pool_.integer(side)}, 1, [&](Scalar column) {
        nest_.loop(own_tiles_, tiling_.rows.unit, [&](Scalar first_tile) {
          const Scalar channel = pool_.index(convolution_.channel);
          const Scalar panel = filter_offset(row, column, first_filter, channel) + lane;
          tiling_.register_tile(dtype).multiply(
              nest_, [&](const NestBuilder::Body& body) { nest_.loop(convolution_.channel, channels, 1, body); },
              [&](int i, int first, Scalar total) {
                return mul_add(nest_.reload(pixels_, pixel_offset(column, first_tile, channel) + i * run_length_),
                               pool_.load(dtype, filters_.transformed, panel + first), total);
              },
              [&](int i, int first, Scalar total) {
                return Assignment{products_, product_offset(column, first_tile) + lane + (i * panel_width_ + first),
                                  total};
              });
        });
      });
      nest_.loop(own_tiles_, 1, [&](Scalar tile) { add_to_outputs(row, channels.begin == 0, tile, first_filter); });
    });
  }

  Scalar product_offset(Scalar column, Scalar tile) const {
    return (column * block_tiles_ + (tile - own_tiles_.begin)) * panel_width_;
  }

  Scalar largest_offset(Scalar tile) const { return (tile - own_tiles_.begin) * lanes_ + nest_.lane(); }

  Scalar output_offset(Scalar tile, Scalar output, Scalar filter) const {
    return ((tile - own_tiles_.begin) * outputs_per_tile + output) * block_width_ + (filter - own_filters_.begin);
  }

  /// Output row r (0 or 1) is computed from the transformed rows r, r + 1 and r + 2.
  void add_to_outputs(Scalar row, Scalar is_first_run, Scalar tile, Scalar first_filter) {
    const Scalar lane = nest_.lane();
    for (const int output_row : {0, 1}) {
      const auto write = [&](bool starts) {
        std::vector<Assignment> assignments;
        for (int first = 0; first < panel_width_; first += lanes_) {
          const auto m = [&](int column) {
            return nest_.reload(products_, product_offset(pool_.integer(column), tile) + lane + first);
          };
          const std::array sums{m(0) + m(1) + m(2), m(1) - m(2) - m(3)};
          for (const int output_column : {0, 1}) {
            const Scalar sum = sums[output_column];
            const Scalar output = pool_.integer(2 * output_row + output_column);
            const Scalar offset = output_offset(tile, output, first_filter) + lane + first;
            const Scalar weight = tiles_.output_weight(output_row, row);
            assignments.push_back(
                {outputs_, offset, starts ? sum : mul_add(weight, sum, nest_.reload(outputs_, offset))});
          }
        }
        nest_.write(lanes_, std::move(assignments));
      };
      const Scalar starts = is_first_run & (row == output_row);
      nest_.when(starts, [&] { write(true); });
      nest_.when(~starts & (row >= output_row) & (row <= output_row + 2), [&] { write(false); });
    }
  }

  /// The maximum over the lanes of a local. This overwrites the local.
  Scalar largest_lane(BufferId local) {
    const Scalar lane = nest_.lane();
    for (int half = lanes_ / 2; half >= 1; half /= 2)
      nest_.write(half, {{local, lane, max(nest_.reload(local, lane), nest_.reload(local, lane + half))}});
    return nest_.reload(local, pool_.integer(0));
  }

  Scalar largest_in_window(std::vector<Scalar> positions) {
    const Scalar lane = nest_.lane();
    const BufferId largest = nest_.local(dtype, lanes_);
    nest_.write(lanes_, {{largest, lane, pool_.constant(dtype, 0)}});
    positions[convolution_.channel] = pool_.index(convolution_.channel) + lane;
    const Scalar larger = max(abs(index_replacer(positions)(convolution_.image)), nest_.reload(largest, lane));
    const Range taps{pool_.integer(0), pool_.integer(3)};
    nest_.loop(convolution_.tap[0], taps, 1, [&] {
      nest_.loop(convolution_.tap[1], taps, 1, [&] {
        nest_.sweep(convolution_.channel, {pool_.integer(0), channel_count_}, channel_count_, std::array{lanes_},
                    [&](int lanes) { nest_.write(lanes, {{largest, lane, larger}}); });
      });
    });
    return largest_lane(largest);
  }

  /// Sums a tile's suspect outputs again. The whole tile's largest pixel is already known, and one test against it
  /// clears nearly all the outputs of suspicion.
  void redo_suspects(Scalar tile) {
    const Scalar lane = nest_.lane();
    const double fraction = suspect_fraction(context_.estimate(channel_count_));
    const BufferId pixels = nest_.local(dtype, lanes_);
    nest_.write(lanes_, {{pixels, lane, nest_.reload(largest_pixels_, largest_offset(tile)) * fraction}});
    const Scalar for_tile = largest_lane(pixels);
    nest_.loop(own_filters_, lanes_, [&](Scalar filter) {
      const Scalar largest_tap = pool_.load(dtype, filters_.largest, filter + lane);
      const auto output = [&](Scalar number) {
        return nest_.reload(outputs_, output_offset(tile, number, filter) + lane);
      };
      Scalar smallest = abs(output(pool_.integer(0)));
      Scalar total = smallest;
      for (int i = 1; i < outputs_per_tile; ++i) {
        smallest = min(abs(output(pool_.integer(i))), smallest);
        total = total + abs(output(pool_.integer(i)));
      }
      // If an output is infinite or NaN, `total * 0` is NaN, and the comparison fails.
      nest_.when_any(lanes_, ~(mul_add(total, 0, smallest) >= for_tile * largest_tap), [&] {
        nest_.loop({pool_.integer(0), pool_.integer(outputs_per_tile)}, 1, [&](Scalar number) {
          std::vector<Scalar> positions = tiles_.output_of(tile, number >> 1, number & 1);
          const Scalar is_inside = tiles_.clamp(positions);
          nest_.when_any(lanes_, is_suspect(output(number), for_tile * largest_tap) & is_inside, [&] {
            const Scalar least = largest_in_window(positions) * fraction * largest_tap;
            direct_sum(positions, filter, output_offset(tile, number, filter)).redo_suspects(nest_, least);
          });
        });
      });
    });
  }

  DirectSum direct_sum(std::vector<Scalar> positions, Scalar filter, Scalar offset) const {
    const auto [row, column] = convolution_.tap;
    const Scalar first = tap_offset(filter / panel_width_, pool_.index(convolution_.channel),
                                    pool_.index(row) * 3 + pool_.index(column));
    const Scalar tap = pool_.load(dtype, filters_.taps, first + filter % panel_width_ + nest_.lane());
    ScalarRewriter with_packed_taps([&](Scalar x) { return x.is(convolution_.other) ? tap : x; },
                                    [](Scalar) { return true; });
    positions[convolution_.filter] = existing_filter(filter + nest_.lane());
    const Scalar term = index_replacer(positions)(with_packed_taps(kernel_.term));
    return {lanes_, outputs_, offset, kernel_, term, {convolution_.channel}, {row, column}};
  }

  void store_outputs(Scalar tile) {
    nest_.loop({pool_.integer(0), pool_.integer(outputs_per_tile)}, 1, [&](Scalar number) {
      std::vector<Scalar> positions = tiles_.output_of(tile, number >> 1, number & 1);
      const Scalar filter = pool_.index(convolution_.filter);
      positions[convolution_.filter] = filter + nest_.lane();
      const Scalar sum = nest_.reload(outputs_, output_offset(tile, number, filter) + nest_.lane());
      nest_.when(tiles_.clamp(positions), [&] {
        nest_.sweep(convolution_.filter, own_filters_, filter_count_, std::array{lanes_},
                    [&](int lanes) { tiles_.store(nest_, lanes, positions, sum); });
      });
    });
  }

  const Kernel& kernel_;
  const Problem& convolution_;
  const ScheduleContext& context_;
  ScalarPool& pool_;
  NestBuilder nest_;
  Tiles tiles_;
  Scalar channel_count_;
  Scalar filter_count_;
  /// The tiling's rows are the Winograd tiles, its columns are the filters, and its depth is the channels.
  Tiling tiling_;
  int lanes_;
  int panel_width_;
  std::int64_t block_tiles_;
  std::int64_t block_width_;
  std::int64_t run_length_;
  Filters filters_;
  BufferId pixels_;
  BufferId products_;
  BufferId outputs_;
  /// A vector for each tile. Its largest lane is the largest magnitude among the tile's transformed pixels.
  BufferId largest_pixels_;
  /// The tiles and the filters of the current block.
  Range own_tiles_;
  Range own_filters_;
};

}  // namespace

void schedule_output(const Kernel& kernel, const Problem& convolution, const ScheduleContext& context) {
  OutputSchedule(kernel, convolution, context).build();
}

}  // namespace kroton::codegen::winograd
