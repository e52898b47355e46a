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

/// For each spatial axis.
struct Margins {
  Scalars before;
  Scalars after;
};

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

  /// The turns before this one have no tap.
  Scalar first_turn(Scalar phase) const {
    return select(has_tap(phase, turns - 1), turns - ceil_div(taps_ - first_tap(phase), period_), turns);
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
    const bool suits_masked_loads = is_channels_first_ && has_everywhere(&Sliding::stride, 1);
    return (lowering_.target().has_gpu ||
            (lowering_.target().has_masked_loads && suits_masked_loads && groups_.as_integer() != 1)) &&
           lowering_.shapes().decide(Extent(has_pixels(image_)));
  }

  Array output() {
    const Array image = padded_image();
    // A tap is a place in the window, and then a channel.
    const Scalars taps = joined({spatial(filter_), {channels_}});
    const Array filter = stored(joined({taps, {groups_, filters_}}), [&](const Scalars& at) {
      return read(Filter, joined({{channel_of(at), at[axes_]}, part(at, 0)}));
    });
    const auto term = [&](const Scalars& at, const Scalars& tap) {
      return times({Image, under_tap(image, at, at.end()[-2], tap)},
                   {Filter, lowering_.read(filter, joined({tap, {at.end()[-2], at.back()}}))});
    };
    const Array sums = sum_in_layout(joined({pixel_of(output_), {groups_, filters_}}), 1, taps, term);
    return as_images(output_, sums, pixel_of);
  }

  Array filter() {
    const Array image = padded_image();
    const auto term = [&](const Scalars& at, const Scalars& pixel) {
      return times({Image, under_tap(image, pixel, at.end()[-2], at)},
                   {Output, read(Output, joined({{pixel[0], channel_of(at)}, part(pixel, 1)}))});
    };
    const Array sums =
        sum_in_layout(joined({spatial(filter_), {channels_, groups_, filters_}}), 0, pixel_of(output_), term);
    return lowering_.view(filter_,
                          [&](const Scalars& at) { return by_channel(sums, joined({spatial(at), {at[1]}}), at[0]); });
  }

  Array image() {
    std::vector<Phases> phases;
    Margins margins;
    Scalars counts;
    Scalars turns;
    // A pixel of the result is a place and a phase along each axis.
    Scalars shape{image_[0]};
    for (int axis = 0; axis < axes_; ++axis) {
      const Phases& own =
          phases.emplace_back(convolution_.sliding[axis], image_[2 + axis], filter_[2 + axis], output_[2 + axis]);
      margins.before.push_back(own.before);
      margins.after.push_back(own.after);
      counts.push_back(own.count);
      turns.push_back(own.turns);
      shape.insert(shape.end(), {own.places, own.count});
    }
    const auto has_tap = [&](const Scalars& phase, const Scalars& turn) {
      Scalar holds = phases[0].has_tap(phase[0], turn[0]);
      for (int axis = 1; axis < axes_; ++axis) holds = holds & phases[axis].has_tap(phase[axis], turn[axis]);
      return holds;
    };
    const Array output = padded(Output, margins);
    const Array filter = stored(joined({counts, turns, {filters_, groups_, channels_}}), [&](const Scalars& at) {
      const Scalar exists = has_tap(at, part(at, axes_));
      Scalars from{at.end()[-2] * filters_ + at.end()[-3], at.back()};
      for (int axis = 0; axis < axes_; ++axis)
        from.push_back(select(exists, phases[axis].tap(at[axis], at[axes_ + axis]), 0));
      return select(exists, read(Filter, from), 0);
    });

    const auto term = [&](const Scalars& at, const Scalars& turn, bool may_lack_tap) {
      Scalars phase;
      Scalars source{at[0]};
      Scalar is_padding = lowering_.pool().constant(DType::Bool, false);
      for (int axis = 0; axis < axes_; ++axis) {
        phase.push_back(at[2 + 2 * axis]);
        source.push_back(phases[axis].source(at[1 + 2 * axis], phase.back(), turn[axis]));
        is_padding = is_padding | phases[axis].is_in_margin(source.back());
      }
      const Scalar a = lowering_.read(output, joined({source, {at.end()[-2] * filters_ + turn.back()}}));
      const Scalar b = lowering_.read(filter, joined({phase, turn, {at.end()[-2], at.back()}}));
      // A zero from the margins or from a missing tap is not a real term of the sum, so it must be left out.
      if (may_lack_tap) is_padding = is_padding | ~has_tap(phase, turn);
      return product_unless((((a == 0) | (b == 0)) & is_padding) | is_absent({Output, a}, {Filter, b}), a, b);
    };
    shape.insert(shape.end(), {groups_, channels_});
    const bool is_apart = pays_to_part_phases(counts, turns);
    const Term own_term = [&](const Scalars& at, const Scalars& turn) { return term(at, turn, !is_apart); };
    const Array sums = is_apart ? sum_phase_by_phase(phases, shape, own_term)
                                : sum_in_layout(shape, 1, joined({turns, {filters_}}), own_term);
    return as_images(image_, sums, [&](const Scalars& at) {
      Scalars pixel{at[0]};
      for (int axis = 2; const Sliding& sliding : convolution_.sliding) {
        pixel.insert(pixel.end(), {at[axis] / sliding.stride, at[axis] % sliding.stride});
        ++axis;
      }
      return pixel;
    });
  }

 private:
  Scalars shape_of(Convolution::Role role) const {
    return role == convolution_.solved ? lowering_.result_shape() : operand(role).shape;
  }

  /// An entry for each spatial axis, from `first` on.
  Scalars part(const Scalars& all, int first) const { return {all.begin() + first, all.begin() + first + axes_}; }
  /// Leaves out the channel.
  static Scalars pixel_of(const Scalars& at) { return joined({{at[0]}, spatial(at)}); }
  /// The output's channel, for a position that ends with a group and a filter.
  Scalar channel_of(const Scalars& at) const { return at.end()[-2] * filters_ + at.back(); }

  bool has_everywhere(std::int64_t Sliding::* member, std::int64_t value) const {
    return std::ranges::count(convolution_.sliding, value, member) == axes_;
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
    const bool is_dense = has_everywhere(&Sliding::stride, 1) && has_everywhere(&Sliding::padding, 0) &&
                          has_everywhere(&Sliding::padding_after, 0);
    Scalar is_pointwise = lowering_.pool().constant(DType::Bool, is_dense);
    for (const Scalar taps : spatial(filter_)) is_pointwise = is_pointwise & (taps == 1);
    const Scalar has_small_groups = (groups_ > 1) & (channels_ <= max_channels) & (filters_ <= max_channels);
    return lowering_.shapes().prefer(Extent((is_pointwise | has_small_groups) & (output_.back() >= min_columns)),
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

  /// One product for all the phases gives each as many turns as the longest has. For 3x3 taps and a stride of 2, that
  /// is 16 in place of 9. A product for each phase wastes none, but takes longer to compile.
  bool pays_to_part_phases(const Scalars& counts, const Scalars& turns) const {
    constexpr std::int64_t max_phases = 8;
    constexpr double min_wasted_terms = 1e7;
    const auto total = [](const Scalars& extents) {
      return product(ExtentList(extents.begin(), extents.end())).constant();
    };
    const auto phase_count = total(counts);
    const auto all_turns = total(turns);
    const auto taps = total(spatial(filter_));
    if (is_channels_first_ || !phase_count || *phase_count > max_phases || !all_turns || !taps) return false;
    double wasted = static_cast<double>(*phase_count * *all_turns - *taps);
    for (const Scalar extent : joined({output_, {channels_}}))
      wasted *= static_cast<double>(lowering_.estimate(extent));
    return wasted >= min_wasted_terms;
  }

  /// `shape` has a batch, a place and a phase for each axis, a group and a channel.
  Array sum_phase_by_phase(const std::vector<Phases>& phases, const Scalars& shape, const Term& term) const {
    Scalars domain = shape;
    std::int64_t phase_count = 1;
    for (int axis = 0; axis < axes_; ++axis) {
      domain[2 + 2 * axis] = shape[0].like(1);
      phase_count *= phases[axis].count.as_integer().value();
    }
    std::vector<Lowering::Piece> pieces;
    for (std::int64_t number = 0; number < phase_count; ++number) {
      Scalars phase;
      Scalars turns;
      for (Scalar rest = shape[0].like(number); const Phases& own : phases) {
        phase.push_back(rest % own.count);
        turns.push_back(own.turns - own.first_turn(phase.back()));
        rest = rest / own.count;
      }
      const auto in_phase = [&](Scalars at) {
        for (int axis = 0; axis < axes_; ++axis) at[2 + 2 * axis] = phase[axis];
        return at;
      };
      const Array sums = sum_over(lowering_, domain, joined({turns, {filters_}}), [&](const Scalars& at, Scalars turn) {
        for (int axis = 0; axis < axes_; ++axis) turn[axis] = turn[axis] + (phases[axis].turns - turns[axis]);
        return term(in_phase(at), turn);
      });
      const Scalars at = lowering_.position_in(domain);
      pieces.push_back({domain, in_phase(at), lowering_.read(sums, at)});
    }
    return lowering_.assemble(shape, operand(Output).dtype, std::move(pieces));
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
    return lowering_.view(joined({pixel_of(images.shape), {images.shape[1]}}), [&](const Scalars& at) {
      return lowering_.read(images, joined({{at[0], at.back()}, part(at, 1)}));
    });
  }

  /// The operand with margins, and with its channels last. Later nodes read the operand from this copy too, so the
  /// kernel that computes the operand need not store it anywhere else.
  Array padded(Convolution::Role role, const Margins& margins) const {
    const Array source = operand(role);
    const Scalars& before = margins.before;
    const Scalars& after = margins.after;
    Scalars key = joined({before, after});
    if (std::ranges::all_of(key, [](Scalar width) { return width.as_integer() == 0; })) return channels_last(source);

    const auto moved = [&](Scalars at, const Scalars& widths) {
      for (int axis = 0; axis < axes_; ++axis) at[2 + axis] = at[2 + axis] + widths[axis];
      return at;
    };
    require_room_for(moved(moved(source.shape, before), after));
    const Scalar fill = lowering_.pool().constant(source.dtype, convolution_.is_masked[role] ? -0.0 : 0.0);
    key.insert(key.end(), {fill, lowering_.pool().constant(DType::Bool, is_channels_first_)});
    return lowering_.copy_once(convolution_.input_of(role), key, [&] {
      const Scalars none{lowering_.pool().integer(0)};
      const Array whole = is_channels_first_ ? channels_last(lower_pad(lowering_, source, joined({none, none, before}),
                                                                       joined({none, none, after}), fill))
                                             : lower_pad(lowering_, channels_last(source), joined({none, before, none}),
                                                         joined({none, after, none}), fill);
      const Array inside = lowering_.view(source.shape, [&](const Scalars& at) {
        return lowering_.read(whole, joined({pixel_of(moved(at, before)), {at[1]}}));
      });
      if (!is_channels_first_) lowering_.lead_layout(inside);
      return Lowering::Copy{whole, inside};
    });
  }

  Array padded_image() const {
    Margins margins;
    for (const Sliding& sliding : convolution_.sliding) {
      margins.before.push_back(lowering_.pool().integer(sliding.padding));
      margins.after.push_back(lowering_.pool().integer(sliding.padding_after));
    }
    return padded(Image, margins);
  }

  /// The element that a tap of a group's filter meets at a pixel of the output.
  Scalar under_tap(const Array& image, const Scalars& pixel, Scalar group, const Scalars& tap) const {
    Scalars at{pixel[0]};
    for (int axis = 0; const Sliding& sliding : convolution_.sliding) {
      at.push_back(pixel[1 + axis] * sliding.stride + tap[axis] * sliding.dilation);
      ++axis;
    }
    return lowering_.read(image, joined({at, {group * channels_ + tap[axes_]}}));
  }

  const Convolution& convolution_;
  Lowering& lowering_;
  int axes_ = convolution_.axes();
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

Scalars joined(std::initializer_list<Scalars> parts) {
  Scalars all;
  for (const Scalars& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

Scalar has_pixels(const Scalars& shape) {
  Scalar holds = shape[2] > 0;
  for (const Scalar extent : std::span(shape).subspan(3)) holds = holds & (extent > 0);
  return holds;
}

Array lower_convolution(const Convolution& convolution, Lowering& lowering) {
  ConvolutionLowering solve(convolution, lowering);
  if (solve.needs_no_margins()) return lower_dense_convolution(convolution, lowering);
  if (convolution.solved == Output) return solve.output();
  return convolution.solved == Filter ? solve.filter() : solve.image();
}

}  // namespace kroton
