// The primitives that read and write the part of a tensor that an index picks out.

#include "ops/index/subtensor.h"

#include <kroton/elementwise.h>
#include <kroton/shaping.h>

#include <algorithm>

#include "graph/leaves.h"
#include "ops/core/loaders.h"
#include "ops/core/promotion.h"
#include "ops/effects/after.h"
#include "ops/elementwise/scalar_op.h"
#include "ops/index/batched_index.h"
#include "ops/index/dense_scatter.h"
#include "ops/index/nonzero.h"
#include "ops/shape/shape_ops.h"

namespace kroton {
namespace {

Variable scatter(const Variable& x, const Variable& values, const IndexPattern& pattern,
                 std::span<const Variable> operands, Combine combine);

/// Inputs: the source, then the pattern's operands.
class Gather final : public Primitive {
 public:
  explicit Gather(IndexPattern pattern) : pattern_(std::move(pattern)) {}

  const IndexPattern& pattern() const { return pattern_; }
  std::string_view name() const override { return "subtensor"; }
  Attributes attribute_list() const override { return pattern_.attribute_list(); }
  std::string format(std::span<const std::string> inputs) const override {
    return inputs[0] + pattern_.format(inputs.subspan(1));
  }
  Use use_of(int input) const override { return input == 0 ? Use::Value : pattern_.use_of(input - 1); }
  bool only_moves_elements() const override { return true; }

  std::vector<ExtentList> result_shapes(ShapeContext& context) const override {
    return {Selection(pattern_, context, 1).shape()};
  }

  void evaluate(const Evaluation& evaluation) const override {
    const Offsets offsets = Selection(pattern_, evaluation.shapes, 1).offsets(evaluation);
    gather_elements(evaluation.input(0), offsets, evaluation.result());
  }

  std::vector<Array> lower(Lowering& lowering) const override {
    Selection selection(pattern_, lowering.shapes(), 1);
    selection.check_positions(lowering);
    const auto body = [&](const Scalars& point) {
      return lowering.read(lowering.input(0), selection.locate(lowering, point));
    };
    const Scalars shape = lowering.result_shape();
    return {selection.may_repeat() ? lowering.define(shape, body) : lowering.view(shape, body)};
  }

  std::vector<Derivative> pull_back(const Pullback& pullback) const override {
    const auto operands = std::span(pullback.node.inputs()).subspan(1);
    const Derivative& cotangent = pullback.cotangent();
    const Variable nothing = filler_like(pullback.input(0), cotangent.masking).value;
    return {cotangent.with_value(scatter(nothing, cotangent.value, pattern_, operands, Combine::Add))};
  }

  std::vector<Batched> batch(const Batching& batching) const override {
    const BatchedIndex index(pattern_, batching, 1, batching.is_batched[0]);
    return {{transpose(gather(batching.inputs[0], index.pattern, index.operands), index.batch_first)}};
  }

 private:
  IndexPattern pattern_;
};

/// Inputs: the source, the values, then the pattern's operands.
class Scatter final : public Primitive {
 public:
  Scatter(IndexPattern pattern, Combine combine) : pattern_(std::move(pattern)), combine_(combine) {}

  const IndexPattern& pattern() const { return pattern_; }
  bool adds() const { return combine_ == Combine::Add; }
  std::string_view name() const override { return adds() ? "inc_subtensor" : "set_subtensor"; }
  Attributes attribute_list() const override { return pattern_.attribute_list(); }
  std::string format(std::span<const std::string> inputs) const override {
    return fmt::format("{}({}{}, {})", name(), inputs[0], pattern_.format(inputs.subspan(2)), inputs[1]);
  }
  Use use_of(int input) const override { return input < 2 ? Use::Value : pattern_.use_of(input - 2); }
  Linearity linearity(int input) const override { return input < 2 ? Linearity::Term : Linearity::None; }

  std::vector<ExtentList> result_shapes(ShapeContext& context) const override {
    context.broadcast_to(context.shape(1), Selection(pattern_, context, 2).shape());
    return {context.shape(0)};
  }

  void evaluate(const Evaluation& evaluation) const override {
    const Selection selection(pattern_, evaluation.shapes, 2);
    const Offsets offsets = selection.offsets(evaluation);
    with_wide_type(evaluation.result().dtype(), [&]<class Wide>(Wide) {
      const std::vector<Wide> values = broadcast_as<Wide>(evaluation.input(1), to_shape(selection.shape()));
      std::vector<Wide> result = evaluation.input(0).to_vector<Wide>();
      using Total = std::conditional_t<std::is_integral_v<Wide>, std::uint64_t, Wide>;
      for (std::size_t i = 0; i < offsets.size(); ++i) {
        Wide& element = result[offsets[i]];
        element = adds() ? static_cast<Wide>(static_cast<Total>(element) + values[i]) : values[i];
      }
      store(result, evaluation.result());
    });
  }

  std::vector<Array> lower(Lowering& lowering) const override {
    Selection selection(pattern_, lowering.shapes(), 2);
    selection.check_positions(lowering);
    const Array& source = lowering.input(0);
    if (const auto dense = try_lower_slice(lowering, source, lowering.input(1), selection, combine_)) return {*dense};
    // If the values are stored first, nothing reads the source after it is copied, so the copy can reuse the source's
    // memory.
    const Array values = lowering.is_fill(source) ? lowering.input(1) : lowering.snapshot(lowering.input(1));
    const auto placement = [&](const Scalars& point) {
      return Lowering::Placement{selection.locate(lowering, point), lowering.read_broadcast(values, point)};
    };
    const Scalars domain = lowering.to_scalars(selection.shape());
    if (const auto dense = try_lower_one_hot(lowering, source, domain, combine_, placement)) return {*dense};
    const bool has_sorted_places = source.shape.size() == 1 && lowering.shapes().input_count() == 3 &&
                                   lowering.shapes().shape(2).size() == 1 &&
                                   lowering.is_constant_and_ascending(lowering.input(2));
    return {lowering.scatter(source, domain, combine_, selection.axes_of_positions(), placement, has_sorted_places)};
  }

  std::vector<Derivative> pull_back(const Pullback& pullback) const override {
    const auto operands = std::span(pullback.node.inputs()).subspan(2);
    const Derivative& cotangent = pullback.cotangent();
    Variable picked = gather(cotangent.value, pattern_, operands);
    const Extents values_shape = shape(pullback.input(1));
    if (adds()) return {cotangent, sum_to(cotangent.with_value(picked), values_shape)};

    const Variable nothing = filler(picked.dtype(), cotangent.masking);
    // If the part is read first, it can then be cleared in place.
    const Variable cleared =
        scatter(cotangent.value, after(nothing, pullback.wanted[1] ? Variables(picked) : Variables()), pattern_,
                operands, Combine::Assign);
    const bool may_repeat = std::ranges::any_of(operands, [](const Variable& x) { return x.ndim() > 0; });
    if (may_repeat) picked = select(is_last_write(cotangent.value, picked, operands), picked, nothing);
    return {cotangent.with_value(cleared), sum_to(cotangent.with_value(picked), values_shape)};
  }

  std::vector<Batched> batch(const Batching& batching) const override {
    const BatchedIndex index(pattern_, batching, 2, true);
    const auto rank = static_cast<int>(index.batch_first.size());
    Variable values = batching.aligned(1, rank - 1);
    while (values.ndim() < rank) values = expand_dims(values, 0);
    std::vector<int> as_selected(rank);
    for (int axis = 0; axis < rank; ++axis) as_selected[index.batch_first[axis]] = axis;
    return {{scatter(batching.spread(0), transpose(values, as_selected), index.pattern, index.operands, combine_)}};
  }

 private:
  /// For each point of a selection from `whole`, whether no later point writes over it.
  Variable is_last_write(const Variable& whole, const Variable& selection, std::span<const Variable> operands) const {
    const Variable turns = reshape(arange(size(selection)), shape(selection));
    const Variable last = scatter(zeros(shape(whole), DType::Int64), turns, pattern_, operands, Combine::Assign);
    return gather(last, pattern_, operands) == turns;
  }

  IndexPattern pattern_;
  Combine combine_;
};

Variable scatter(const Variable& x, const Variable& values, const IndexPattern& pattern,
                 std::span<const Variable> operands, Combine combine) {
  std::vector<Variable> inputs{x, values};
  inputs.insert(inputs.end(), operands.begin(), operands.end());
  return apply<Scatter>(std::move(inputs), pattern, combine);
}

/// The index's mask, in a shape that broadcasts to the source's. It is undefined unless the index is one mask among
/// whole slices, and `values` is the same for every element that the mask selects.
Variable spread_mask(const Variable& source, const IndexPattern& pattern, std::span<const Variable> operands,
                     const Variable& values) {
  const auto is_whole = [](const IndexPattern::Item& item) { return item == IndexPattern::Item(); };
  const Variable mask = operands.empty() ? Variable() : mask_behind(operands);
  if (!mask.defined()) return {};
  const auto first = static_cast<int>(std::ranges::find_if_not(pattern.items, is_whole) - pattern.items.begin());
  const std::span after = std::span(pattern.items).subspan(first + mask.ndim());
  if (std::ssize(pattern.items) != source.ndim() || !std::ranges::all_of(after, is_whole) ||
      values.ndim() > std::ssize(after))
    return {};
  // Positions from a smaller mask would be valid too, so the mask must have been checked against this source.
  for (int axis = 0; axis < mask.ndim(); ++axis) {
    const Variable extent = expected_extent(mask, axis);
    if (!extent.defined() || measured_axis(extent.node()) != first + axis || !is(extent.node().inputs()[0], source))
      return {};
  }
  Variable spread = mask;
  while (spread.ndim() < source.ndim() - first) spread = expand_dims(spread, -1);
  return spread;
}

Variable write_part(const Variable& part, const Variable& values, Combine combine) {
  const auto* op = op_as<Gather>(part);
  if (op == nullptr) reject<TypeError>("{} is not the result of indexing, such as x[i]", part);
  const DType dtype = part.dtype();
  const bool loses_kind = (is_float(values.dtype()) && !is_float(dtype)) ||
                          (dtype == DType::Bool && values.dtype() != DType::Bool && !is_literal(values));
  if (loses_kind) reject<TypeError>("{} cannot be written into {} without a cast", values, part);
  const std::span<const Variable> inputs = part.node().inputs();
  Variable fitted = promoted(values, dtype);
  while (fitted.ndim() > part.ndim()) fitted = squeeze(fitted, 0);
  const Variable& source = inputs[0];
  const Variable mask = spread_mask(source, op->pattern(), inputs.subspan(1), fitted);
  if (!mask.defined()) return scatter(source, fitted, op->pattern(), inputs.subspan(1), combine);
  // A choice for each element needs no positions.
  fitted = broadcast_to(fitted, shape(source));
  return where(mask, combine == Combine::Add ? source + fitted : fitted, source);
}

}  // namespace

Variable gather(const Variable& x, const IndexPattern& pattern, std::span<const Variable> operands) {
  std::vector<Variable> inputs{x};
  inputs.insert(inputs.end(), operands.begin(), operands.end());
  return apply<Gather>(std::move(inputs), pattern);
}

Variable set_subtensor(const Operand& part, const Operand& values) {
  const Site site(part, "set_subtensor");
  return write_part(part, values, Combine::Assign);
}

Variable inc_subtensor(const Operand& part, const Operand& values) {
  const Site site(part, "inc_subtensor");
  return write_part(part, values, Combine::Add);
}

bool is_gather(const Apply& node) { return dynamic_cast<const Gather*>(&node.op()) != nullptr; }
bool is_scatter(const Apply& node) { return dynamic_cast<const Scatter*>(&node.op()) != nullptr; }

const IndexPattern& index_pattern_of(const Apply& node) {
  return is_gather(node) ? dynamic_cast<const Gather&>(node.op()).pattern()
                         : dynamic_cast<const Scatter&>(node.op()).pattern();
}

std::optional<RowRange> rows_picked(const Apply& node) {
  const auto* op = dynamic_cast<const Gather*>(&node.op());
  if (op == nullptr || op->pattern().items.empty()) return std::nullopt;
  const IndexPattern::Item& item = op->pattern().items.front();
  if (item.operand_count() == 0 || item.has_step) return std::nullopt;
  std::vector<std::int64_t> bounds;
  for (const Variable& operand : std::span(node.inputs()).subspan(1, item.operand_count())) {
    const Tensor* value = constant_value(operand);
    if (value == nullptr || value->ndim() != 0) return std::nullopt;
    bounds.push_back(std::clamp(value->item<std::int64_t>(), -max_elements, max_elements));
  }
  if (item.kind == IndexPattern::Item::Kind::Positions) return RowRange{bounds[0], bounds[0] + 1};
  const std::int64_t first = item.has_start ? bounds.front() : 0;
  if (first < 0) return RowRange{first, 0};
  if (!item.has_stop || bounds.back() < 0) return std::nullopt;
  return RowRange{first, std::max(bounds.back(), first)};
}

bool slices_off_rows(const Apply& node) {
  const auto* op = dynamic_cast<const Gather*>(&node.op());
  if (op == nullptr || op->pattern().items.empty()) return false;
  return op->pattern().items.front().has_start || op->pattern().items.front().has_stop;
}

bool picks_rows_by_position(const Apply& node) {
  const auto* op = dynamic_cast<const Gather*>(&node.op());
  return op != nullptr && !op->pattern().items.empty() &&
         op->pattern().items.front().kind == IndexPattern::Item::Kind::Positions;
}

Loaders subtensor_loaders() {
  const auto load_gather = [](const SavedNode& node) {
    const auto [pattern, operands] = IndexPattern::load(node, 1);
    return gather(node.input(0), pattern, operands);
  };
  const auto load_scatter = [](Combine combine, const SavedNode& node) {
    const auto [pattern, operands] = IndexPattern::load(node, 2);
    return scatter(node.input(0), promoted(node.input(1), node.input(0).dtype()), pattern, operands, combine);
  };
  return {{"subtensor", load_gather},
          {"set_subtensor", std::bind_front(load_scatter, Combine::Assign)},
          {"inc_subtensor", std::bind_front(load_scatter, Combine::Add)}};
}

}  // namespace kroton
