// Binary search in a sorted vector, and the interpolation that is built on it.

#include <kroton/arrays.h>
#include <kroton/assertion.h>
#include <kroton/convolution.h>
#include <kroton/indexing.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "ops/core/loaders.h"
#include "ops/core/promotion.h"
#include "ops/core/reference_helpers.h"
#include "ops/elementwise/scalar_op.h"
#include "ops/shape/pad.h"
#include "ops/shape/shape_ops.h"

namespace kroton {
namespace {

/// Inputs: the sorted vector, then the values. Under `vectorize` the vector may have further axes in front, which the
/// values then begin with too.
class Search final : public Primitive {
 public:
  explicit Search(Side side) : is_right_(side == Side::Right) {}

  std::string_view name() const override { return "searchsorted"; }
  Attributes attribute_list() const override { return {{"right", is_right_}}; }
  bool always_pulls_back_to(int /*input*/) const override { return false; }
  std::vector<DType> result_dtypes(std::span<const Variable> /*inputs*/) const override { return {DType::Int64}; }

  std::vector<ExtentList> result_shapes(ShapeContext& context) const override {
    const ExtentList sorted = context.shape(0);
    ExtentList shape = context.shape(1);
    for (std::size_t axis = 0; axis + 1 < sorted.size(); ++axis)
      shape[axis] = context.equal(sorted[axis], shape[axis], "there are {} sorted vectors for {} sets of values");
    return {shape};
  }

  void evaluate(const Evaluation& evaluation) const override {
    const Tensor& sorted = evaluation.input(0);
    const std::int64_t length = sorted.shape()[sorted.ndim() - 1];
    const std::span<std::int64_t> positions = evaluation.result().data<std::int64_t>();
    std::ranges::fill(positions, 0);
    if (sorted.size() == 0) return;
    with_wide_type(sorted.dtype(), [&]<class Wide>(Wide) {
      const std::vector<Wide> vectors = sorted.to_vector<Wide>();
      const std::vector<Wide> values = evaluation.input(1).to_vector<Wide>();
      const auto is_less = [](Wide a, Wide b) { return a < b || (std::isnan(b) && !std::isnan(a)); };
      const std::int64_t values_for_each = std::ssize(values) / (sorted.size() / length);
      for (std::int64_t i = 0; i < std::ssize(values); ++i) {
        const auto line = std::span(vectors).subspan(i / values_for_each * length, length);
        positions[i] = (is_right_ ? std::ranges::upper_bound(line, values[i], is_less)
                                  : std::ranges::lower_bound(line, values[i], is_less)) -
                       line.begin();
      }
    });
  }

  /// The steps are written out, and have no branch. Those that a free length turns out not to need change nothing.
  std::vector<Array> lower(Lowering& lowering) const override {
    constexpr int steps_in_a_kernel = 6;
    constexpr int usual_steps = 18;
    const Scalars shape = lowering.result_shape();
    const Scalar length = lowering.input(0).shape.back();
    const Scalar zero = length.like(0);
    Array base = lowering.view(shape, [&](const Scalars&) { return zero; });
    if (length.as_integer() == 0) return {base};

    int steps = std::bit_width<std::uint64_t>(length.as_integer().value_or(max_elements) - 1);
    if (!length.is_constant() && lowering.shapes().rely_on(Extent(length <= (1 << usual_steps)))) steps = usual_steps;
    const Array sorted = never_empty(lowering);
    const auto comes_before = [&](const Scalars& at, Scalar position) {
      Scalars from(at.begin(), at.begin() + std::ssize(sorted.shape) - 1);
      from.push_back(position);
      const Scalar element = lowering.read(sorted, from);
      const Scalar value = lowering.read(lowering.input(1), at);
      return is_right_ ? ~is_less(value, element) : is_less(element, value);
    };
    int step = 0;
    do {
      const int end = std::min(step + steps_in_a_kernel, steps);
      base = lowering.snapshot(lowering.define(shape, [&](const Scalars& at) {
        Scalar position = lowering.read(base, at);
        for (; step < end; ++step) {
          const Scalar probe = position + (ceil_div(length, std::int64_t{1} << step) >> 1);
          position = select(comes_before(at, probe), probe, position);
        }
        return end < steps ? position : min(position + cast(comes_before(at, position), DType::Int64), length);
      }));
    } while (step < steps);
    lowering.note_bound(base, length + 1);
    return {base};
  }

  std::vector<Derivative> pull_back(const Pullback& /*pullback*/) const override { return {}; }

  std::vector<Batched> batch(const Batching& batching) const override {
    const bool has_one_vector = batching.inputs[0].ndim() == 1;
    return {{batching.node.with_inputs({has_one_vector ? batching.inputs[0] : batching.spread(0), batching.spread(1)})
                 ->output()}};
  }

 private:
  static Scalar is_less(Scalar a, Scalar b) {
    if (a.dtype() == DType::Bool) return ~a & b;
    return is_float(a.dtype()) ? ~(a >= b) & ~is_nan(a) : a < b;
  }

  /// The sorted vector in memory, with a spare element unless it is sure to have one.
  static Array never_empty(Lowering& lowering) {
    const Array& sorted = lowering.input(0);
    const Scalar length = sorted.shape.back();
    if (lowering.shapes().rely_on(Extent(length > 0)) || length.is_constant()) return lowering.snapshot(sorted);
    const Scalars none(sorted.shape.size(), length.like(0));
    Scalars spare = none;
    spare.back() = length.like(1);
    return lower_pad(lowering, sorted, none, spare, lowering.pool().constant(sorted.dtype, 0));
  }

  bool is_right_;
};

}  // namespace

Variable searchsorted(const Operand& sorted, const Operand& values, SearchOptions options) {
  const Site site(sorted, "searchsorted");
  if (sorted.ndim() != 1) reject<ShapeError>("{} is not a vector", sorted);
  return apply<Search>(promoted({sorted, values}), options.side);
}

Variable interp(const Operand& x, const Operand& knots, const Operand& values) {
  const Site site(x, "interp");
  for (const Variable& vector : {knots, values}) {
    if (vector.ndim() != 1) reject<ShapeError>("{} is not a vector", vector);
  }
  std::vector<Variable> all = promoted({x, knots, values});
  std::ranges::transform(all, all.begin(), float_or_float64);
  const Variable xs = expect_elements(all[1], 0, "there are {} knots, and there must be at least {}");
  const Variable ys = expect_rows(all[2], shape(xs, 0), "there are {} values for {} knots");

  const Variable ascending = assert_that(xs, diff(xs) >= 0, "the knots must not descend, or be NaN");

  // There is a piece before each knot, and one after the last. The two outer pieces are flat.
  const Variable piece = searchsorted(ascending, all[0], {Side::Right});
  const auto at_start = [&](const Variable& line) { return concatenate({line[slice(0, 1)], line})[piece]; };
  const auto at_end = [&](const Variable& line) { return concatenate({line, line[slice(-1, none)]})[piece]; };
  // Halves cannot overflow, and neither can a blend of the two values.
  const Variable half_gap = pad(diff(0.5 * ascending), {{1, 1}})[piece];
  const Variable is_inner = half_gap > 0;
  const Variable weight = where(is_inner, 0.5 * all[0] - at_start(0.5 * ascending), 0) / select(is_inner, half_gap, 1);
  return select(isnan(all[0]), all[0], absorbing_mul(1 - weight, at_start(ys)) + absorbing_mul(weight, at_end(ys)));
}

Loaders search_loaders() {
  const auto load = [](const SavedNode& node) {
    const Variables& inputs = node.inputs(2);
    SavedNode::require(inputs[0].ndim() >= 1 && inputs[0].ndim() <= inputs[1].ndim() + 1,
                       "its inputs do not go together");
    return apply<Search>(promoted(inputs), node.flag("right") ? Side::Right : Side::Left);
  };
  return {{"searchsorted", load}};
}

}  // namespace kroton
