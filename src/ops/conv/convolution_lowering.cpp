// Lowers convolutions to sums of products over channels-last images, so that they get the same tiles as any matrix
// product. An image only gets margins. Its windows are index arithmetic, and are never stored. Depthwise and
// pointwise convolutions may keep their channels first.

#include <algorithm>
#include <numeric>

#include "ops/conv/convolution.h"
#include "ops/core/presence.h"
#include "ops/core/sum_over.h"
#include "ops/shape/pad.h"

namespace kroton {
namespace {

using enum Convolution::Role;

/// Before and after the rows, then before and after the columns.
using Margins = std::array<Scalar, 4>;

/// The x for which `factor * x % modulus` is 1. `factor` and `modulus` must have no common divisor.
std::int64_t inverse_modulo(std::int64_t factor, std::int64_t modulus) {
  factor %= modulus;
  return factor <= 1 ? factor : modulus - (inverse_modulo(modulus, factor) * modulus - 1) / factor;
}

/// Splits one axis of an image's gradient by the phases of the stride. Pixel `place * stride + phase` gets terms from
/// the same taps at every place, so each phase is a convolution of the output with a stride of 1.
class Phases {
 public:
  Phases(const Sliding& sliding, Scalar pixels, Scalar taps, Scalar outputs)
      : count(min(pixels, sliding.stride)),
        places(ceil_div(pixels, sliding.stride)),
        sliding_(sliding),
        common_(std::gcd(sliding.stride, sliding.dilation)),
        period_(sliding.stride / common_),
        taps_(taps),
        outputs_(outputs) {
    turns = ceil_div(taps, period_);
    before = ceil_div(max((turns * period_ - 1) * sliding.dilation - sliding.padding, 0), sliding.stride);
    after = max(places + (count - 1 + sliding.padding) / sliding.stride - outputs, 0);
  }

  Scalar count;
  Scalar places;
  /// The largest number of taps in any phase. Turn 0 uses a phase's last tap and the last turn uses its first tap, so
  /// that the turns read the output in ascending order.
  Scalar turns;
  /// The margins that the output needs.
  Scalar before;
  Scalar after;

  Scalar tap(Scalar phase, Scalar turn) const { return first_tap(phase) + (turns - 1 - turn) * period_; }

  Scalar has_tap(Scalar phase, Scalar turn) const {
    if (sliding_.stride == 1) return turn.pool().constant(DType::Bool, true);
    return ((phase + sliding_.padding) % common_ == 0) & (tap(phase, turn) < taps_);
  }

  /// The position that a turn reads, in the output with its margins.
  Scalar source(Scalar place, Scalar phase, Scalar turn) const {
    const Scalar of_first_tap =
        (phase + sliding_.padding - first_tap(phase) * sliding_.dilation + before * sliding_.stride) / sliding_.stride;
    return place + of_first_tap - (turns - 1 - turn) * (sliding_.dilation / common_);
  }

  Scalar is_in_margin(Scalar source) const { return (source < before) | (source >= before + outputs_); }

 private:
  Scalar first_tap(Scalar phase) const {
    return (phase + sliding_.padding) / common_ % period_ * inverse_modulo(sliding_.dilation / common_, period_) %
           period_;
  }

  Sliding sliding_;
  std::int64_t common_;
  /// How far apart a phase's taps are.
  std::int64_t period_;
  Scalar taps_;
  Scalar outputs_;
};

class ConvolutionLowering {
 public:
  ConvolutionLowering(const Convolution& convolution, Lowering& lowering)
      : convolution_(convolution),
        lowering_(lowering),
        groups_(lowering.shapes().value(Convolution::groups_input).in(lowering.pool())),
        image_(shape_of(Image)),
        filter_(shape_of(Filter)),
        output_(shape_of(Output)),
        channels_(filter_[1]),
        filters_(filter_[0] / max(groups_, 1)),
        is_channels_first_(prefers_channels_first()) {}

  /// Whether the target can handle the edges without a padded copy of the images.
  bool needs_no_margins() const {
    const auto& [rows, columns] = convolution_.sliding;
    const bool suits_masked_loads = is_channels_first_ && rows.stride == 1 && columns.stride == 1;
    return (lowering_.target().has_gpu ||
            (lowering_.target().has_masked_loads && suits_masked_loads && groups_.as_integer() != 1)) &&
           lowering_.shapes().decide(Extent((image_[2] > 0) & (image_[3] > 0)));
  }

  Array output() {
    const Array image = padded_image();
    const Array filter = stored({filter_[2], filter_[3], channels_, groups_, filters_}, [&](const Scalars& at) {
      return read(Filter, {at[3] * filters_ + at[4], at[2], at[0], at[1]});
    });
    const auto term = [&](const Scalars& at, const Scalars& tap) {
      return times({Image, under_tap(image, at, at[3], tap)},
                   {Filter, lowering_.read(filter, {tap[0], tap[1], tap[2], at[3], at[4]})});
    };
    const Array sums = sum_in_layout({output_[0], output_[2], output_[3], groups_, filters_}, 1,
                                     {filter_[2], filter_[3], channels_}, term);
    return as_images(output_, sums, [](const Scalars& at) { return Scalars{at[0], at[2], at[3]}; });
  }

  Array filter() {
    const Array image = padded_image();
    const auto term = [&](const Scalars& at, const Scalars& pixel) {
      return times({Image, under_tap(image, pixel, at[3], at)},
                   {Output, read(Output, {pixel[0], at[3] * filters_ + at[4], pixel[1], pixel[2]})});
    };
    const Array sums = sum_in_layout({filter_[2], filter_[3], channels_, groups_, filters_}, 0,
                                     {output_[0], output_[2], output_[3]}, term);
    return lowering_.view(filter_, [&](const Scalars& at) { return by_channel(sums, {at[2], at[3], at[1]}, at[0]); });
  }

  Array image() {
    const Phases rows(convolution_.sliding[0], image_[2], filter_[2], output_[2]);
    const Phases columns(convolution_.sliding[1], image_[3], filter_[3], output_[3]);
    const Array output = padded(Output, {rows.before, rows.after, columns.before, columns.after});
    const Scalars by_phase{rows.count, columns.count, rows.turns, columns.turns, filters_, groups_, channels_};
    const Array filter = stored(by_phase, [&](const Scalars& at) {
      const Scalar has_tap = rows.has_tap(at[0], at[2]) & columns.has_tap(at[1], at[3]);
      const Scalar row = select(has_tap, rows.tap(at[0], at[2]), 0);
      const Scalar column = select(has_tap, columns.tap(at[1], at[3]), 0);
      return select(has_tap, read(Filter, {at[5] * filters_ + at[4], at[6], row, column}), 0);
    });

    const auto term = [&](const Scalars& at, const Scalars& turn) {
      const Scalar row = rows.source(at[1], at[2], turn[0]);
      const Scalar column = columns.source(at[3], at[4], turn[1]);
      const Scalar a = lowering_.read(output, {at[0], row, column, at[5] * filters_ + turn[2]});
      const Scalar b = lowering_.read(filter, {at[2], at[4], turn[0], turn[1], turn[2], at[5], at[6]});
      // A zero from the margins or from a missing tap is not a real term of the sum, so it must be left out.
      const Scalar is_padding = rows.is_in_margin(row) | columns.is_in_margin(column) |
                                ~(rows.has_tap(at[2], turn[0]) & columns.has_tap(at[4], turn[1]));
      return product_unless((((a == 0) | (b == 0)) & is_padding) | is_absent({Output, a}, {Filter, b}), a, b);
    };
    const Scalars shape{image_[0], rows.places, rows.count, columns.places, columns.count, groups_, channels_};
    const Array sums = sum_in_layout(shape, 1, {rows.turns, columns.turns, filters_}, term);
    return as_images(image_, sums, [&](const Scalars& at) {
      const std::int64_t down = convolution_.sliding[0].stride;
      const std::int64_t along = convolution_.sliding[1].stride;
      return Scalars{at[0], at[2] / down, at[2] % down, at[3] / along, at[3] % along};
    });
  }

 private:
  Scalars shape_of(Convolution::Role role) const {
    return role == convolution_.solved ? lowering_.result_shape() : operand(role).shape;
  }

  const Array& operand(Convolution::Role role) const { return lowering_.input(convolution_.input_of(role)); }
  Scalar read(Convolution::Role role, const Scalars& at) const { return lowering_.read(operand(role), at); }

  /// Changing the layout of the images costs more than it gains if each pixel takes part in few products. Images that
  /// are already channels-last stay so.
  bool prefers_channels_first() const {
    constexpr int max_channels = 4;
    constexpr int min_columns = 12;
    for (const Convolution::Role role : {Image, Output}) {
      if (role != convolution_.solved && lowering_.leads_layout(operand(role))) return false;
    }
    const auto& [rows, columns] = convolution_.sliding;
    const bool is_dense = rows.stride == 1 && columns.stride == 1 && rows.padding == 0 && columns.padding == 0;
    const Scalar is_pointwise = (filter_[2] * filter_[3] == 1) & lowering_.pool().constant(DType::Bool, is_dense);
    const Scalar has_small_groups = (groups_ > 1) & (channels_ <= max_channels) & (filters_ <= max_channels);
    return lowering_.shapes().prefer(Extent((is_pointwise | has_small_groups) & (output_[3] >= min_columns)),
                                     ShapeContext::Gain::Speed);
  }

  /// `sum_over` for a shape that ends with a group and a channel. With channels first, those two axes are stored before
  /// the axis `first_pixel_axis`.
  Array sum_in_layout(const Scalars& shape, int first_pixel_axis, const Scalars& summed, const Term& term) const {
    if (!is_channels_first_) return sum_over(lowering_, shape, summed, term);
    const auto as_stored = [&](Scalars axes) {
      std::rotate(axes.begin() + first_pixel_axis, axes.end() - 2, axes.end());
      return axes;
    };
    const Array sums = sum_over(lowering_, as_stored(shape), summed, [&](Scalars at, const Scalars& over) {
      std::rotate(at.begin() + first_pixel_axis, at.begin() + first_pixel_axis + 2, at.end());
      return term(at, over);
    });
    return lowering_.view(shape, [&](const Scalars& at) { return lowering_.read(sums, as_stored(at)); });
  }

  struct Factor {
    Convolution::Role role;
    Scalar value;
  };
  Scalar is_absent(Factor a, Factor b) const {
    return is_term_absent(a.value, b.value, {convolution_.is_masked[a.role], convolution_.is_masked[b.role]});
  }
  Scalar times(Factor a, Factor b) const { return product_unless(is_absent(a, b), a.value, b.value); }

  void require_room_for(const Scalars& shape) const {
    lowering_.shapes().require_within_limit(ExtentList(shape.begin(), shape.end()),
                                            "an operand with its margins would have over 2^48 elements");
  }

  Array stored(const Scalars& shape, const Lowering::Body& body) const {
    require_room_for(shape);
    return lowering_.snapshot(lowering_.view(shape, body));
  }

  /// An element of an array whose last two axes are the group and the channel within it.
  Scalar by_channel(const Array& array, Scalars position, Scalar channel) const {
    const Scalar in_a_group = array.shape.back();
    const Scalar group = groups_.as_integer() == 1 ? channel.like(0) : channel / max(in_a_group, 1);
    position.insert(position.end(), {group, channel - group * in_a_group});
    return lowering_.read(array, position);
  }

  Array as_images(const Scalars& shape, const Array& sums, const std::function<Scalars(const Scalars&)>& pixel) const {
    Array images = lowering_.view(shape, [&](const Scalars& at) { return by_channel(sums, pixel(at), at[1]); });
    if (!is_channels_first_) lowering_.lead_layout(images);
    return images;
  }

  Array channels_last(const Array& images) const {
    const Scalars& shape = images.shape;
    return lowering_.view({shape[0], shape[2], shape[3], shape[1]},
                          [&](const Scalars& at) { return lowering_.read(images, {at[0], at[3], at[1], at[2]}); });
  }

  /// The operand with margins, as (batch, row, column, channel). Later nodes read the operand from this copy too, so
  /// the kernel that computes the operand need not store it anywhere else.
  Array padded(Convolution::Role role, const Margins& margins) const {
    const Array source = operand(role);
    const Scalars& shape = source.shape;
    if (std::ranges::all_of(margins, [](Scalar width) { return width.as_integer() == 0; }))
      return channels_last(source);

    require_room_for({shape[0], shape[1], shape[2] + margins[0] + margins[1], shape[3] + margins[2] + margins[3]});
    const int input = convolution_.input_of(role);
    const Scalar fill = lowering_.pool().constant(source.dtype, convolution_.is_masked[role] ? -0.0 : 0.0);
    Scalars key(margins.begin(), margins.end());
    key.insert(key.end(), {fill, lowering_.pool().constant(DType::Bool, is_channels_first_)});
    return lowering_.copy_once(input, key, [&] {
      const Scalar none = lowering_.pool().integer(0);
      const Array whole = is_channels_first_
                              ? channels_last(lower_pad(lowering_, source, {none, none, margins[0], margins[2]},
                                                        {none, none, margins[1], margins[3]}, fill))
                              : lower_pad(lowering_, channels_last(source), {none, margins[0], margins[2], none},
                                          {none, margins[1], margins[3], none}, fill);
      const Array inside = lowering_.view(shape, [&](const Scalars& at) {
        return lowering_.read(whole, {at[0], at[2] + margins[0], at[3] + margins[2], at[1]});
      });
      if (!is_channels_first_) lowering_.lead_layout(inside);
      return Lowering::Copy{whole, inside};
    });
  }

  Array padded_image() const {
    const Scalar rows = lowering_.pool().integer(convolution_.sliding[0].padding);
    const Scalar columns = lowering_.pool().integer(convolution_.sliding[1].padding);
    return padded(Image, {rows, rows, columns, columns});
  }

  /// The element that a (row, column, channel) of a group's filter meets at a (batch, row, column) of the output.
  Scalar under_tap(const Array& image, const Scalars& pixel, Scalar group, const Scalars& tap) const {
    const auto& [rows, columns] = convolution_.sliding;
    return lowering_.read(image, {pixel[0], pixel[1] * rows.stride + tap[0] * rows.dilation,
                                  pixel[2] * columns.stride + tap[1] * columns.dilation, group * channels_ + tap[2]});
  }

  const Convolution& convolution_;
  Lowering& lowering_;
  Scalar groups_;
  Scalars image_;
  Scalars filter_;
  Scalars output_;
  /// In one group.
  Scalar channels_;
  Scalar filters_;
  bool is_channels_first_;
};

}  // namespace

Array lower_convolution(const Convolution& convolution, Lowering& lowering) {
  ConvolutionLowering solve(convolution, lowering);
  if (solve.needs_no_margins()) return lower_dense_convolution(convolution, lowering);
  if (convolution.solved == Output) return solve.output();
  return convolution.solved == Filter ? solve.filter() : solve.image();
}

}  // namespace kroton
