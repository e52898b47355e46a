#include "codegen/cpu/winograd/winograd.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <ranges>

#include "codegen/ir/analysis.h"
#include "codegen/schedule/product_axes.h"

namespace kroton::codegen::winograd {
namespace {

/// With fewer channels or tiles than these, the transforms cost as much as the products save.
constexpr std::int64_t min_channels = 16;
constexpr std::int64_t min_tiles = 16;
/// For filters that are transformed in each call, and whose 16 transformed planes do not fit in the caches.
constexpr std::int64_t min_tiles_for_slow_transform = 96;
/// Blocks of tiles are sized for a cache at least this large. The blocks live on the stack, and a smaller machine could
/// not afford that much stack.
constexpr int min_l2_bytes = 256 * 1024;

bool is_dense_3x3(const Kernel& kernel, const ConvolutionAxes& axes) {
  const auto is_plain = [&](const ConvolutionAxes::Slide& slide) {
    return slide.stride == 1 && kernel.extents[slide.tap].as_integer() == 3;
  };
  return axes.slides.size() == 2 && std::ranges::all_of(axes.slides, is_plain) && axes.groups == 0 &&
         std::has_single_bit(axes.channels) && std::has_single_bit(axes.filters) &&
         (kernel.inner & ~(axes.image.axes() & axes.other.axes())) == 0;
}

}  // namespace

std::optional<Problem> Problem::find(const Kernel& kernel, const ScheduleContext& context) {
  if (!context.allows_winograd || kernel.kind != Kernel::Kind::Product) return std::nullopt;
  if (kernel.term.dtype() != DType::Float32 || context.target.l2_bytes < min_l2_bytes) return std::nullopt;
  const std::optional<ConvolutionAxes> axes = ConvolutionAxes::find(kernel, context.estimate);
  if (!axes || !is_dense_3x3(kernel, *axes)) return std::nullopt;
  const Problem found{.image = axes->image,
                      .other = axes->other,
                      .is_filter_gradient = axes->solves_filter,
                      .pixel = {axes->slides[0].pixel, axes->slides[1].pixel},
                      .tap = {axes->slides[0].tap, axes->slides[1].tap},
                      .dilation = {axes->slides[0].dilation, axes->slides[1].dilation},
                      .channel = std::countr_zero(axes->channels),
                      .filter = std::countr_zero(axes->filters),
                      .images = axes->images};

  const auto is_wide = [&](int axis) { return kernel.extents[axis].as_integer() >= min_channels; };
  const bool caches_filters = found.other.accesses_buffer() && context.is_cached(found.other.buffer());
  const std::int64_t filter_bytes =
      context.estimate(kernel.extents[found.channel] * kernel.extents[found.filter]) * 16 * 4;
  const bool is_transform_slow = !caches_filters && filter_bytes > 4 * std::int64_t{context.target.l2_bytes};
  const std::int64_t tiles = context.estimate(Tiles(kernel, found).count());
  // With a dilation near the image's size, most of a tile's four outputs would lie past the edge.
  const bool fills_tiles = 2 * tiles <= context.estimate(kernel.count(axes->images | axes->pixels));
  const bool gains = is_wide(found.channel) && is_wide(found.filter) && fills_tiles &&
                     tiles >= (is_transform_slow ? min_tiles_for_slow_transform : min_tiles);
  return gains ? std::optional(found) : std::nullopt;
}

Tiles::Tiles(const Kernel& kernel, const Problem& convolution)
    : kernel_(kernel), convolution_(convolution), pool_(kernel.pool()) {}

Scalar Tiles::count() const {
  Scalar tiles = kernel_.count(convolution_.images);
  for (const int i : {0, 1}) tiles = tiles * count_along(i);
  return tiles;
}

Scalar Tiles::count_along(int i) const {
  const std::int64_t dilation = convolution_.dilation[i];
  return ceil_div(kernel_.extents[convolution_.pixel[i]], 2 * dilation) * dilation;
}

std::vector<Scalar> Tiles::output_of(Scalar tile, Scalar row, Scalar column) const {
  // Unsigned division takes fewer instructions.
  Scalar rest = cast(tile, DType::UInt64);
  const auto next_digit = [&](Scalar base) {
    const Scalar divisor = cast(max(base, 1), DType::UInt64);
    const Scalar digit = rest - rest / divisor * divisor;
    rest = rest / divisor;
    return cast(digit, DType::Int64);
  };
  std::vector<Scalar> positions(kernel_.rank());
  for (const int i : {1, 0}) {
    const std::int64_t dilation = convolution_.dilation[i];
    const Scalar number = next_digit(count_along(i));
    positions[convolution_.pixel[i]] = (number / dilation * 2 + (i == 0 ? row : column)) * dilation + number % dilation;
  }
  const std::vector<int> image_axes = axes_in(convolution_.images);
  for (const int axis : std::views::reverse(image_axes))
    positions[axis] = axis == image_axes.front() ? cast(rest, DType::Int64) : next_digit(kernel_.extents[axis]);
  return positions;
}

Scalar Tiles::clamp(std::vector<Scalar>& positions) const {
  Scalar is_inside = pool_.constant(DType::Bool, true);
  for (const int i : {0, 1}) {
    const int axis = convolution_.pixel[i];
    const Scalar extent = kernel_.extents[axis];
    if ((extent % (2 * convolution_.dilation[i])).as_integer() == 0) continue;
    is_inside = is_inside & (positions[axis] < extent);
    positions[axis] = min(positions[axis], extent - 1);
  }
  return is_inside;
}

std::array<Scalar, side> Tiles::transformed_image(Scalar tile, Scalar row, Scalar channel) const {
  // The last row and the last column of pixels lie under the last tap of the second output. If that output is past the
  // image's edge, any pixel will do.
  const auto pixel = [&](Scalar down, Scalar along) {
    const std::array is_last{cast(down == 3, DType::Int64), cast(along == 3, DType::Int64)};
    std::vector<Scalar> positions = output_of(tile, is_last[0], is_last[1]);
    clamp(positions);
    positions[convolution_.tap[0]] = down - is_last[0];
    positions[convolution_.tap[1]] = along - is_last[1];
    positions[convolution_.channel] = channel;
    return index_replacer(positions)(convolution_.image);
  };
  const Scalar first = select(row == 3, row.like(1), row);
  const Scalar second = select(row < 2, row.like(2), select(row == 2, row.like(1), 3));
  const Scalar sign = select(row == 1, convolution_.image.like(1), -1);
  std::array<Scalar, side> d;
  for (int column = 0; column < side; ++column)
    d[column] = mul_add(sign, pixel(second, pool_.integer(column)), pixel(first, pool_.integer(column)));
  return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]};
}

Scalar Tiles::output_weight(int output_row, Scalar row) const {
  const Scalar one = convolution_.image.like(1);
  return output_row == 0 ? select(row < 3, one, 0) : select(row == 0, 0, select(row == 1, one, -1));
}

void Tiles::store(NestBuilder& nest, int lanes, const std::vector<Scalar>& positions, Scalar sum) const {
  ScalarRewriter there = index_replacer(positions);
  ScalarRewriter with_sum = carried_replacer(sum);
  std::vector<Assignment> assignments;
  for (const Store& store : kernel_.stores)
    assignments.push_back({store.buffer, there(store.offset), with_sum(there(store.value))});
  nest.write(lanes, std::move(assignments));
}

Scalar is_suspect(Scalar result, Scalar least) { return (abs(result) < least) | ~(abs(result) < HUGE_VAL); }

void DirectSum::redo_suspects(NestBuilder& nest, Scalar least) const {
  const Scalar lane = nest.lane();
  const Scalar result = nest.reload(local, offset + lane);
  nest.when_any(lanes, is_suspect(result, least), [&] {
    const Scalar zero = kernel.pool().constant(DType::Float64, 0);
    const Scalar wide_term = cast(term, DType::Float64);
    const Scalar wide_least = cast(least, DType::Float64);
    const BufferId sum = nest.local(DType::Float64, lanes);
    // What the squares of the terms must still add up to. For a result that is not finite it is NaN, so no terms are
    // ever enough.
    const BufferId lacking = nest.local(DType::Float64, lanes);
    const Scalar if_finite = select(abs(result) < least, wide_least * wide_least, 0);
    nest.write(lanes, {{sum, lane, zero}, {lacking, lane, select(abs(result) < HUGE_VAL, if_finite, NAN)}});
    const Scalar is_still_suspect = ~(nest.reload(lacking, lane) <= 0);

    std::vector<int> axes = checked_axes;
    axes.insert(axes.end(), other_axes.begin(), other_axes.end());
    const std::function<void(std::size_t)> add_terms = [&](std::size_t level) {
      if (level == axes.size()) {
        return nest.write(lanes, {{sum, lane, nest.reload(sum, lane) + wide_term},
                                  {lacking, lane, mul_add(-wide_term, wide_term, nest.reload(lacking, lane))}});
      }
      const auto inner = [&] { add_terms(level + 1); };
      nest.loop(axes[level], {lane.like(0), kernel.extents[axes[level]]}, 1, [&] {
        if (level < checked_axes.size()) {
          nest.when_any(lanes, is_still_suspect, inner);
        } else {
          inner();
        }
      });
    };
    add_terms(0);
    nest.write(lanes, {{local, offset + lane,
                        select(is_still_suspect, cast(nest.reload(sum, lane), result.dtype()), result)}});
  });
}

}  // namespace kroton::codegen::winograd
