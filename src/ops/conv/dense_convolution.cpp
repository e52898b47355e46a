// Lowers convolutions to sums over dense operands that have no margins, and whose edges are conditions. cuDNN takes
// such operands as they are. The sums' own terms serve for depthwise convolutions, also on a CPU that has masked loads,
// and where cuDNN has multiplied an infinity by a zero that is no real term.

#include <algorithm>

#include "codegen/ir/analysis.h"
#include "ops/conv/convolution.h"
#include "ops/core/presence.h"
#include "ops/core/sum_over.h"

namespace kroton {
namespace {

using enum Convolution::Role;

class DenseConvolution {
 public:
  DenseConvolution(const Convolution& convolution, Lowering& lowering)
      : convolution_(convolution),
        lowering_(lowering),
        groups_(lowering.shapes().value(Convolution::groups_input).in(lowering.pool())),
        shapes_{shape_of(Image), shape_of(Filter), shape_of(Output)},
        channels_(shapes_[Filter][1]),
        filters_(shapes_[Filter][0] / max(groups_, 1)),
        // The tensor cores read channels-last tensors, and cuDNN's other kernels read channels-first ones.
        is_channels_last_(lowering.target().has_gpu && lowering.target().allows_tf32 &&
                          lowering.result_dtype() == DType::Float32 && suits_library()),
        operands_{dense(lowering.input(0)), dense(lowering.input(1))} {}

  Array lower() {
    if (suits_phases()) return image_by_phases();
    const Convolution::Role solved = convolution_.solved;
    const Scalars& shape = shapes_[solved];
    const Scalars& taps = shapes_[Filter];
    const Scalars& outputs = shapes_[Output];
    // A position in the result, with its channel or its filter split into a group and a member of the group.
    const Scalars split = solved == Filter
                              ? joined({{groups_, filters_, channels_}, spatial(taps)})
                              : joined({{shape[0], groups_, solved == Image ? channels_ : filters_}, spatial(shape)});
    const Scalars summed = solved == Filter ? joined({{outputs[0]}, spatial(outputs)})
                                            : joined({{solved == Image ? filters_ : channels_}, spatial(taps)});
    const int moved = solved == Filter ? 1 : 2;
    const Array sums = sum_over(lowering_, as_stored(split, moved), summed, [&](Scalars at, const Scalars& over) {
      if (is_channels_last_) std::rotate(at.end() - 2 - moved, at.end() - moved, at.end());
      return solved == Output ? output_term(at, over) : solved == Filter ? filter_term(at, over) : image_term(at, over);
    });
    if (lowering_.target().has_gpu && suits_library() && !suits_matrix_product())
      lowering_.offer_library_call(sums, library_call());

    const int grouped = solved == Filter ? 0 : 1;
    const Array result = lowering_.view(shape, [&](Scalars at) {
      const Scalar members = split[grouped + 1];
      const Scalar group = groups_.as_integer() == 1   ? groups_.like(0)
                           : members.as_integer() == 1 ? at[grouped]
                                                       : at[grouped] / max(members, 1);
      at[grouped] = at[grouped] - group * members;
      at.insert(at.begin() + grouped, group);
      return lowering_.read(sums, as_stored(at, moved));
    });
    if (is_channels_last_ && solved != Filter) lowering_.lead_layout(result);
    return result;
  }

 private:
  Scalars shape_of(Convolution::Role role) const {
    return role == convolution_.solved ? lowering_.result_shape() : lowering_.input(convolution_.input_of(role)).shape;
  }

  bool suits_library() const { return convolution_.axes() == 2 && has_symmetric_padding(convolution_.sliding); }

  /// The entries for the spatial axes, which end every position here.
  Scalars pixel_in(const Scalars& at) const { return {at.end() - convolution_.axes(), at.end()}; }

  /// The axes in their order in memory. The channel takes `count` axes, which come before the row and the column.
  Scalars as_stored(Scalars axes, int count = 1) const {
    if (is_channels_last_) std::rotate(axes.end() - 2 - count, axes.end() - 2, axes.end());
    return axes;
  }

  /// A buffer that holds the tensor from its start. It is a copy only if the tensor is not stored like that already.
  codegen::BufferId dense(const Array& tensor) const {
    const Scalars shape = as_stored(tensor.shape);
    const auto element = [&](Scalars at) {
      if (is_channels_last_) std::rotate(at.begin() + 1, at.end() - 1, at.end());
      return lowering_.read(tensor, at);
    };
    const Scalar offset = lowering_.pool().index(0);
    const Scalar found = lowering_.read_flat(lowering_.view(shape, element), offset);
    if (found.opcode() == codegen::Opcode::Load && found.operand(0).is(offset)) return found.buffer();
    const Array copy = lowering_.allocate(shape, tensor.dtype);
    lowering_.place(copy, shape, [&](const Scalars& at) { return Lowering::Placement{at, element(at)}; });
    return copy.id;
  }

  Scalar read(Convolution::Role role, const Scalars& at) const {
    return read_if(lowering_.pool().constant(DType::Bool, true), role, at, 0);
  }

  Scalar read_if(Scalar is_inside, Convolution::Role role, const Scalars& at, double fill) const {
    const Scalar offset = row_major_offset(lowering_.pool(), as_stored(shapes_[role]), as_stored(at));
    const codegen::BufferId buffer = operands_[convolution_.input_of(role)];
    return select(is_inside, lowering_.pool().load(lowering_.result_dtype(), buffer, select(is_inside, offset, 0)),
                  fill);
  }

  /// The image's element under a tap at a pixel of the output. It is 0 in the padding.
  Scalar under_tap(Scalar image, Scalar channel, const Scalars& pixel, const Scalars& tap) const {
    Scalars at{image, channel};
    Scalar is_inside = lowering_.pool().constant(DType::Bool, true);
    for (int axis = 0; axis < convolution_.axes(); ++axis) {
      const Sliding& sliding = convolution_.sliding[axis];
      const Scalar place = pixel[axis] * sliding.stride + tap[axis] * sliding.dilation - sliding.padding;
      const Scalar fits = sliding.padding + sliding.padding_after == 0 ? is_inside.like(true)
                                                                       : is_within(place, shapes_[Image][2 + axis]);
      at.push_back(place);
      is_inside = is_inside & fits;
    }
    return read_if(is_inside, Image, at, convolution_.is_masked[Image] ? -0.0 : 0.0);
  }

  static Scalar is_within(Scalar place, Scalar extent) { return (place >= 0) & (place < extent); }

  Scalar is_absent(Convolution::Role a_role, Scalar a, Convolution::Role b_role, Scalar b) const {
    return is_term_absent(a, b, {convolution_.is_masked[a_role], convolution_.is_masked[b_role]});
  }

  /// At (n, group, filter, row, column), for a (channel, row, column) of the filter.
  Scalar output_term(const Scalars& at, const Scalars& tap) const {
    const Scalar a = under_tap(at[0], at[1] * channels_ + tap[0], pixel_in(at), pixel_in(tap));
    const Scalar b = read(Filter, joined({{at[1] * filters_ + at[2]}, tap}));
    return product_unless(is_absent(Image, a, Filter, b), a, b);
  }

  /// At (group, filter, channel, row, column), for an (n, row, column) of the output.
  Scalar filter_term(const Scalars& at, const Scalars& pixel) const {
    const Scalar a = under_tap(pixel[0], at[0] * channels_ + at[2], pixel_in(pixel), pixel_in(at));
    const Scalar b = read(Output, joined({{pixel[0], at[0] * filters_ + at[1]}, pixel_in(pixel)}));
    return product_unless(is_absent(Image, a, Output, b), a, b);
  }

  /// At (n, group, channel, row, column), for a (filter, row, column) of the filter.
  Scalar image_term(const Scalars& at, const Scalars& tap) const {
    const Scalar filter = at[1] * filters_ + tap[0];
    Scalars source{at[0], filter};
    Scalar is_term = lowering_.pool().constant(DType::Bool, true);
    for (int axis = 0; axis < convolution_.axes(); ++axis) {
      const Sliding& sliding = convolution_.sliding[axis];
      const Scalar start = at[3 + axis] + sliding.padding - tap[1 + axis] * sliding.dilation;
      const Scalar place = start / sliding.stride;
      const Scalar fits = is_within(place, shapes_[Output][2 + axis]) & (start % sliding.stride == 0);
      source.push_back(place);
      is_term = is_term & fits;
    }
    const Scalar a = read_if(is_term, Output, source, 0);
    const Scalar b = read(Filter, joined({{filter, at[2]}, pixel_in(tap)}));
    return product_unless(((a == 0) & ~is_term) | is_absent(Output, a, Filter, b), a, b);
  }

  bool is_plain_on_gpu() const {
    return lowering_.target().has_gpu && suits_library() && !is_channels_last_ && groups_.as_integer() == 1;
  }

  /// The only algorithm of cuDNN that gives a filter's gradient with repeatable bits does not divide the sums among
  /// blocks, so a small filter leaves most of the GPU idle. cuBLAS is 3 times as fast there, though it needs a copy of
  /// every window.
  bool suits_matrix_product() const {
    constexpr std::int64_t max_filter_elements = 1 << 19;
    constexpr double max_copied_elements = 1 << 28;
    if (convolution_.solved != Filter || !is_plain_on_gpu()) return false;
    const Scalar window = channels_ * shapes_[Filter][2] * shapes_[Filter][3];
    const Scalar pixels = shapes_[Output][0] * shapes_[Output][2] * shapes_[Output][3];
    return lowering_.shapes().decide(
        Extent((window * filters_ <= max_filter_elements) &
               (cast(window, DType::Float64) * cast(pixels, DType::Float64) <= max_copied_elements)));
  }

  /// cuDNN's repeatable algorithm for an image's gradient is slower than its convolution, and 6 times so with a stride.
  bool suits_phases() const {
    return convolution_.solved == Image && is_plain_on_gpu() &&
           std::ranges::all_of(std::array{0, 1},
                               [&](int axis) {
                                 const Sliding& sliding = convolution_.sliding[axis];
                                 return sliding.dilation == 1 &&
                                        shapes_[Filter][2 + axis].as_integer() > sliding.padding;
                               }) &&
           lowering_.shapes().decide(Extent((shapes_[Output][2] > 0) & (shapes_[Output][3] > 0)));
  }

  /// One axis of an image's gradient as a convolution of the output. With `pixel + padding = place * stride + phase`,
  /// each phase has its own taps, and is one more channel of that convolution.
  struct Phases {
    Phases(const Sliding& own_sliding, std::int64_t all_taps, Scalar outputs)
        : sliding(own_sliding),
          taps(all_taps),
          count(std::min(sliding.stride, taps)),
          turns((taps - 1) / sliding.stride + 1),
          skipped(sliding.stride == 1 ? sliding.padding : 0),
          padding(turns - 1 - skipped),
          places(outputs + (2 * padding - (turns - 1))) {}

    Scalar tap(Scalar phase, Scalar turn) const { return phase + (turns - 1 - turn) * sliding.stride; }

    Sliding sliding;
    std::int64_t taps;
    std::int64_t count;
    /// The most taps that a phase has.
    std::int64_t turns;
    /// The places at each end that lie in the image's padding, and are not computed.
    std::int64_t skipped;
    std::int64_t padding;
    Scalar places;
  };

  Array image_by_phases() {
    codegen::ScalarPool& pool = lowering_.pool();
    const Scalars& outputs = shapes_[Output];
    const Phases rows(convolution_.sliding[0], shapes_[Filter][2].as_integer().value(), outputs[2]);
    const Phases columns(convolution_.sliding[1], shapes_[Filter][3].as_integer().value(), outputs[3]);
    const Scalars channel{channels_, pool.integer(rows.count), pool.integer(columns.count)};
    const Scalars summed{filters_, pool.integer(rows.turns), pool.integer(columns.turns)};
    // These take a (channel, phase, phase, filter, turn, turn).
    const auto has_tap = [&](const Scalars& at) {
      return (rows.tap(at[1], at[4]) < rows.taps) & (columns.tap(at[2], at[5]) < columns.taps);
    };
    const Scalars by_phase{channel[0], channel[1], channel[2], summed[0], summed[1], summed[2]};
    const Array filter = lowering_.allocate(by_phase, lowering_.result_dtype());
    lowering_.place(filter, by_phase, [&](const Scalars& at) {
      const Scalars tap{at[3], at[0], rows.tap(at[1], at[4]), columns.tap(at[2], at[5])};
      return Lowering::Placement{at, read_if(has_tap(at), Filter, tap, 0)};
    });

    const Scalars shape{outputs[0], channel[0], channel[1], channel[2], rows.places, columns.places};
    const Array sums = sum_over(lowering_, shape, summed, [&](const Scalars& at, const Scalars& turn) {
      const Scalars source{at[0], turn[0], at[4] + turn[1] - rows.padding, at[5] + turn[2] - columns.padding};
      const Scalars tap{at[1], at[2], at[3], turn[0], turn[1], turn[2]};
      const Scalar is_inside = is_within(source[2], outputs[2]) & is_within(source[3], outputs[3]);
      const Scalar a = read_if(is_inside, Output, source, 0);
      const Scalar b = lowering_.read(filter, tap);
      return product_unless(((a == 0) & ~is_inside) | ((b == 0) & ~has_tap(tap)) | is_absent(Output, a, Filter, b), a,
                            b);
    });
    lowering_.offer_library_call(
        sums, {{lowering_.result_dtype(), Output, false, {1, 1}, {rows.padding, columns.padding}, {1, 1}},
               {operands_[convolution_.input_of(Output)], filter.id},
               {outputs[0], groups_, filters_, channel[0] * channel[1] * channel[2], outputs[2], outputs[3], summed[1],
                summed[2], rows.places, columns.places}});

    return lowering_.view(shapes_[Image], [&](const Scalars& at) {
      Scalars from{at[0], at[1], pool.integer(0), pool.integer(0), at[2], at[3]};
      Scalar has_terms = pool.constant(DType::Bool, true);
      for (const auto& [axis, phases] : {std::pair(0, rows), {1, columns}}) {
        if (phases.sliding.stride == 1) continue;
        const Scalar shifted = at[2 + axis] + phases.sliding.padding;
        const Scalar phase = shifted % phases.sliding.stride;
        const Scalar place = shifted / phases.sliding.stride;
        has_terms = has_terms & (phase < phases.count) & (place < phases.places);
        from[2 + axis] = min(phase, phases.count - 1);
        from[4 + axis] = min(place, phases.places - 1);
      }
      return select(has_terms, lowering_.read(sums, from), 0);
    });
  }

  codegen::Kernel::LibraryCall library_call() const {
    const auto both = [&](std::int64_t Sliding::* member) {
      return std::array{convolution_.sliding[0].*member, convolution_.sliding[1].*member};
    };
    Scalars values{shapes_[Image][0], groups_, channels_, filters_};
    for (const Scalars& shape : shapes_) values.insert(values.end(), {shape[2], shape[3]});
    return {{lowering_.result_dtype(), convolution_.solved, is_channels_last_, both(&Sliding::stride),
             both(&Sliding::padding), both(&Sliding::dilation)},
            operands_,
            values};
  }

  const Convolution& convolution_;
  Lowering& lowering_;
  Scalar groups_;
  /// By role.
  std::array<Scalars, 3> shapes_;
  /// In one group.
  Scalar channels_;
  Scalar filters_;
  bool is_channels_last_;
  /// By input.
  std::array<codegen::BufferId, 2> operands_;
};

}  // namespace

Array lower_dense_convolution(const Convolution& convolution, Lowering& lowering) {
  return DenseConvolution(convolution, lowering).lower();
}

}  // namespace kroton
