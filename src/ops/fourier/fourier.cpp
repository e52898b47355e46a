#include "ops/fourier/fourier.h"

#include <kroton/convolution.h>
#include <kroton/fft.h>
#include <kroton/indexing.h>
#include <kroton/reductions.h>

#include "ops/core/axes.h"
#include "ops/core/loaders.h"
#include "ops/core/promotion.h"
#include "ops/elementwise/scalar_op.h"
#include "ops/shape/shape_ops.h"

namespace kroton {
namespace {

using enum FourierKind;

constexpr std::array<std::string_view, 4> op_names{"fft", "backward_fft", "rfft", "backward_rfft"};

/// `length` is that of the real result, and only a real backward transform has it.
Variable transform(FourierKind kind, const Variable& x, const Variable& length = {});

/// For each term of a real transform: `alone` if it is its own mirror image, and otherwise `paired`. The imaginary
/// part of such a lone term takes no part.
Variable term_weights(const Variable& terms, const Variable& length, double alone, double paired) {
  const Variable k = positions_along(terms, terms.ndim() - 2);
  const Variable is_real = positions_along(terms, terms.ndim() - 1) == 0;
  return cast(select(k == 0 || 2 * k == length, select(is_real, alone, 0), paired), terms.dtype());
}

class Fourier final : public Primitive {
 public:
  explicit Fourier(FourierKind kind) : kind_(kind) {}

  std::string_view name() const override { return op_names.at(static_cast<std::size_t>(kind_)); }
  Use use_of(int input) const override { return input == 0 ? Use::Value : Use::Extent; }
  bool errs_in_norm() const override { return true; }
  bool never_fails() const override { return true; }
  Linearity linearity(int input) const override { return input == 0 ? Linearity::Factor : Linearity::None; }

  std::vector<ExtentList> result_shapes(ShapeContext& context) const override {
    // The square of a position must fit in an int64.
    constexpr std::int64_t max_length = std::int64_t{1} << 30;
    ExtentList shape = context.shape(0);
    if (kind_ != RealForward) {
      context.equal(shape.back(), 2, "the last axis of a complex array has the extent {}, and not {}");
      shape.pop_back();
    }
    const Extent length = kind_ == RealBackward ? context.value(1) : shape.back();
    context.require(0 < length, {Failure::Kind::Value, "a transform cannot have the length {}", {length}});
    context.require(length <= max_length, {Failure::Kind::Shape, "the length {} is over 2^30", {length}});
    if (kind_ == RealBackward) context.equal(shape.back(), length / 2 + 1, "there are {} terms, and not {}");
    shape.back() = kind_ == RealForward ? length / 2 + 1 : length;
    if (kind_ != RealBackward) shape.emplace_back(2);
    return {shape};
  }

  void evaluate(const Evaluation& evaluation) const override {
    evaluate_fourier(kind_, evaluation.input(0), evaluation.result());
  }

  std::vector<Array> lower(Lowering& lowering) const override {
    return lowering.target().has_gpu ? lowering.call_out() : std::vector{lower_fourier(kind_, lowering)};
  }

  std::vector<Derivative> pull_back(const Pullback& pullback) const override {
    const Derivative& cotangent = pullback.cotangent();
    const Variable& x = pullback.input(0);
    const Variable& g = cotangent.value;
    Variable gradient;
    if (kind_ == RealForward) {
      gradient = transform(RealBackward, g * term_weights(g, shape(x, -1), 1, 0.5), shape(x, -1));
    } else if (kind_ == RealBackward) {
      gradient = transform(RealForward, g) * term_weights(x, pullback.input(1), 1, 2);
    } else {
      gradient = transform(kind_ == Forward ? Backward : Forward, g);
    }
    gradient = specify_shape(gradient, shape(x));
    return {pullback.meets_slope[0] ? masked_by_lines(gradient, cotangent, kind_ != RealBackward)
                                    : Derivative{gradient}};
  }

  std::vector<Derivative> push_forward(const Pushforward& pushforward) const override {
    const Derivative& tangent = pushforward.tangent();
    return {masked_by_lines(pushforward.applied_to_first(tangent.value), tangent, kind_ != RealForward)};
  }

  std::vector<Batched> batch(const Batching& batching) const override {
    return {{apply<Fourier>({batching.inputs.begin(), batching.inputs.end()}, kind_)}};
  }

 private:
  /// A line of the result is absent if the whole line of the source is.
  static Derivative masked_by_lines(const Variable& result, const Derivative& source, bool is_source_complex) {
    if (!source.is_masked()) return {result};
    Variable is_present = any(!is_absent(source.value), {is_source_complex ? Axes{-2, -1} : Axes(-1)});
    while (is_present.ndim() < result.ndim()) is_present = expand_dims(is_present, -1);
    return only_where(is_present, {result}, source.masking);
  }

  FourierKind kind_;
};

Variable transform(FourierKind kind, const Variable& x, const Variable& length) {
  if (x.ndim() == 0) reject<ShapeError>("{} has no axis to transform along", x);
  if (x.ndim() == 1 && kind != RealForward)
    reject<ShapeError>("{} is no complex vector, which has rows of 2; for real numbers use rfft or to_complex", x);
  return apply<Fourier>(with_extents(float_or_float64(x), kind == RealBackward ? Extents(length) : Extents()), kind);
}

Variable divided_by(const Variable& z, const Variable& length) {
  const Variable floats = float_or_float64(z);
  return floats * reciprocal(cast(length, floats.dtype()));
}

}  // namespace

Variable fft(const Operand& z) {
  const Site site(z, "fft");
  return transform(Forward, z);
}

Variable ifft(const Operand& z) {
  const Site site(z, "ifft");
  return transform(Backward, z.ndim() < 2 ? Variable(z) : divided_by(z, shape(z, -2)));
}

Variable rfft(const Operand& x) {
  const Site site(x, "rfft");
  return transform(RealForward, x);
}

Variable irfft(const Operand& z, const Variable& length) {
  const Site site(z, "irfft");
  if (z.ndim() < 2) reject<ShapeError>("{} has no axis to transform along", z);
  if (!length.defined()) {
    const std::int64_t terms = z.type().shape[z.ndim() - 2];
    return irfft(z, terms != unknown ? Variable(2 * (terms - 1)) : 2 * (shape(z, -2) - 1));
  }
  const Variable count = as_extent(length);
  const Variable terms = maximum(floor_div(count, 2) + 1, 0);
  std::vector<PadWidth> widths(z.ndim(), {0, 0});
  widths.end()[-2].after = maximum(terms - shape(z, -2), 0);
  return transform(RealBackward, divided_by(pad(z(ellipsis, slice(0, terms), slice()), widths), count), count);
}

Loaders fourier_loaders() {
  Loaders loaders;
  for (const FourierKind kind : {Forward, Backward, RealForward, RealBackward}) {
    loaders[op_names.at(static_cast<std::size_t>(kind))] = [kind](const SavedNode& node) {
      const Variables& inputs = node.inputs(kind == RealBackward ? 2 : 1);
      return transform(kind, inputs.front(), inputs.back());
    };
  }
  return loaders;
}

}  // namespace kroton
