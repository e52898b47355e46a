// Convolutions as reductions over a padded image.

#include "ops/convolution.h"
#include "ops/pad.h"
#include "ops/sum_over.h"

namespace kroton {
namespace {

using enum Convolution::Role;

class ConvolutionLowering {
 public:
  ConvolutionLowering(const Convolution& convolution, Lowering& lowering)
      : convolution_(convolution),
        lowering_(lowering),
        groups_(lowering.shapes().value(Convolution::groups_input).in(lowering.pool())),
        image_(shape_of(Image)),
        filter_(shape_of(Filter)),
        output_(shape_of(Output)),
        filters_a_group_(filter_[0] / max(groups_, 1)) {}

  Array output() {
    const Array image = padded_image();
    return sum_over(lowering_, output_, {filter_[1], filter_[2], filter_[3]},
                    [&](const Scalars& at, const Scalars& over) {
                      return times(under_tap(image, at, over), read(Filter, {at[1], over[0], over[1], over[2]}));
                    });
  }

  Array filter() {
    const Array image = padded_image();
    return sum_over(lowering_, filter_, {output_[0], output_[2], output_[3]},
                    [&](const Scalars& at, const Scalars& over) {
                      const Scalars pixel{over[0], at[0], over[1], over[2]};
                      return times(under_tap(image, pixel, {at[1], at[2], at[3]}), read(Output, pixel));
                    });
  }

  /// What each tap sends back from each pixel of the output, and then the sum of what lands on each of the image's.
  Array image() {
    const Scalars all_taps{image_[0], image_[1], filter_[2], filter_[3], output_[2], output_[3]};
    const Array sent = sum_over(lowering_, all_taps, {filters_a_group_}, [&](const Scalars& at, const Scalars& over) {
      const Scalar group = group_of(at[1], filter_[1]);
      const Scalar filter = group * filters_a_group_ + over[0];
      return times(read(Filter, {filter, at[1] - group * filter_[1], at[2], at[3]}),
                   read(Output, {at[0], filter, at[4], at[5]}));
    });
    return sum_over(lowering_, image_, {filter_[2], filter_[3]}, [&](const Scalars& at, const Scalars& tap) {
      Scalars from{at[0], at[1], tap[0], tap[1]};
      Scalar lands = lowering_.pool().constant(DType::Bool, true);
      for (const int axis : {0, 1}) {
        const auto [stride, padding, dilation] = convolution_.sliding[axis];
        const Scalar start = at[axis + 2] + padding - tap[axis] * dilation;
        const Scalar place = min(max(start, 0) / stride, output_[axis + 2] - 1);
        lands = lands & (place * stride == start);
        from.push_back(place);
      }
      return select(lands, lowering_.read(sent, from), 0);
    });
  }

 private:
  Scalars shape_of(Convolution::Role role) const {
    return role == convolution_.solved ? lowering_.result_shape() : operand(role).shape;
  }

  const Array& operand(Convolution::Role role) const { return lowering_.input(convolution_.input_of(role)); }
  Scalar read(Convolution::Role role, const Scalars& at) const { return lowering_.read(operand(role), at); }
  Scalar times(Scalar a, Scalar b) const { return convolution_.absorbing ? absorbing_mul(a, b) : a * b; }

  Scalar group_of(Scalar channel, Scalar channels_a_group) const {
    return groups_.as_integer() == 1 ? channel.like(0) : channel / max(channels_a_group, 1);
  }

  Array padded_image() const {
    const auto& [rows, columns] = convolution_.sliding;
    const Scalars margins = lowering_.to_scalars({0, 0, rows.padding, columns.padding});
    return lower_pad(lowering_, operand(Image), margins, margins, lowering_.pool().constant(operand(Image).dtype, 0));
  }

  /// The padded image's element that a (channel, row, column) of the filter meets for an element of the output.
  Scalar under_tap(const Array& image, const Scalars& pixel, const Scalars& tap) const {
    const auto& [rows, columns] = convolution_.sliding;
    return lowering_.read(image, {pixel[0], group_of(pixel[1], filters_a_group_) * filter_[1] + tap[0],
                                  pixel[2] * rows.stride + tap[1] * rows.dilation,
                                  pixel[3] * columns.stride + tap[2] * columns.dilation});
  }

  const Convolution& convolution_;
  Lowering& lowering_;
  Scalar groups_;
  Scalars image_;
  Scalars filter_;
  Scalars output_;
  Scalar filters_a_group_;
};

}  // namespace

Array lower_convolution(const Convolution& convolution, Lowering& lowering) {
  ConvolutionLowering solve(convolution, lowering);
  if (convolution.solved == Output) return solve.output();
  return convolution.solved == Filter ? solve.filter() : solve.image();
}

}  // namespace kroton
