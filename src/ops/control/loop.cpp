#include "ops/control/loop.h"

#include <kroton/elementwise.h>
#include <kroton/shaping.h>

#include <algorithm>
#include <utility>

#include "ops/core/axes.h"
#include "ops/core/unique_op.h"
#include "ops/shape/shape_ops.h"

namespace kroton {
namespace {

/// Input: the number of steps. Each object of this class identifies one loop.
class StepNumber final : public Control, public UniqueOp {
 public:
  explicit StepNumber(bool backwards) : backwards_(backwards) {}

  bool backwards() const { return backwards_; }
  std::string_view name() const override { return "step"; }
  Attributes attribute_list() const override { return {{"backwards", backwards_}}; }
  std::string format(std::span<const std::string> /*inputs*/) const override { return "step"; }
  void bind_loops(std::vector<const Op*>& open) const override { open.push_back(this); }
  Use use_of(int /*input*/) const override { return Use::Extent; }
  std::vector<ExtentList> result_shapes(ShapeContext& /*context*/) const override { return {{}}; }

  std::vector<Batched> batch(const Batching& /*batching*/) const override {
    throw InternalError("a loop's count has been batched");
  }

 private:
  bool backwards_;
};

class State final : public Control {
 public:
  explicit State(int index) : index_(index) {}

  int index() const { return index_; }
  std::string_view name() const override { return "state"; }
  Attributes attribute_list() const override { return {{"index", index_, std::to_string(index_)}}; }
  std::string format(std::span<const std::string> inputs) const override { return fmt::format("state({})", inputs[0]); }
  std::vector<ExtentList> result_shapes(ShapeContext& context) const override { return {context.shape(0)}; }

  std::vector<Batched> batch(const Batching& batching) const override {
    return {{state_at(batching.spread(0), batching.inputs[1], index_)}};
  }

 private:
  int index_;
};

class Row final : public Primitive {
 public:
  std::string_view name() const override { return "row"; }
  std::string format(std::span<const std::string> inputs) const override { return inputs[0] + "[step]"; }
  bool only_moves_elements() const override { return true; }

  std::vector<ExtentList> result_shapes(ShapeContext& context) const override {
    const ExtentList whole = context.shape(0);
    return {{whole.begin() + 1, whole.end()}};
  }

  void evaluate(const Evaluation& evaluation) const override {
    const std::span<std::byte> row = evaluation.result().bytes();
    const auto step = evaluation.input(1).item<std::size_t>();
    std::ranges::copy(evaluation.input(0).bytes().subspan(step * row.size(), row.size()), row.begin());
  }

  std::vector<Array> lower(Lowering& lowering) const override {
    return {lowering.view(lowering.result_shape(), [&](Scalars position) {
      position.insert(position.begin(), lowering.read(lowering.input(1), {}));
      return lowering.read(lowering.input(0), position);
    })};
  }

  /// The loop itself gathers the gradients of its rows. Within the body, a derivative treats a row as an independent
  /// variable, as it does a state.
  std::vector<Derivative> pull_back(const Pullback& /*pullback*/) const override { return {}; }

  std::vector<Batched> batch(const Batching& batching) const override {
    return {{apply<Row>({swap_first_axes(batching.inputs[0]), batching.inputs[1]})}};
  }
};

}  // namespace

Variable new_step(const Variable& count, bool backwards) { return apply<StepNumber>({count}, backwards); }
const Variable& count_of(const Variable& step) { return step.node().inputs()[0]; }
bool goes_backwards(const Variable& step) { return op_as<StepNumber>(step)->backwards(); }

bool varies_with(const Variable& variable, const Variable& step) {
  return std::ranges::count(variable.node().open_loops(), &step.node().op()) != 0;
}

Variable state_at(const Variable& initial, const Variable& step, int index) {
  return apply<State>({initial, step}, index);
}

Variable row_at(const Variable& sequence, const Variable& step) {
  return bare_row_at(expect_rows(sequence, count_of(step), "a sequence has {} rows for {} steps"), step);
}

Variable bare_row_at(const Variable& sequence, const Variable& step) { return apply<Row>({sequence, step}); }

Variable as_next(const Variable& value, const Variable& state) {
  return expect_shape(value, shape(state), Failure::Kind::Shape, "a state's next value has the extent {}, and not {}");
}

int index_of_state(const Variable& state) { return op_as<State>(state)->index(); }

bool is_step(const Apply& node) { return dynamic_cast<const StepNumber*>(&node.op()) != nullptr; }
bool is_state(const Apply& node) { return dynamic_cast<const State*>(&node.op()) != nullptr; }
bool is_row(const Apply& node) { return dynamic_cast<const Row*>(&node.op()) != nullptr; }

Loop::Loop(const LoopParts& parts)
    : step_op(&parts.step.node().op()),
      state_count(static_cast<int>(parts.states.size())),
      stack_count(static_cast<int>(parts.collected.size())),
      has_stop(parts.stop.defined()),
      options(parts.options) {}

Attributes Loop::attribute_list() const {
  Attributes list{{"states", state_count}, {"stacks", stack_count}, {"until", has_stop}};
  if (options.truncate_gradient) list.push_back({"truncate_gradient", *options.truncate_gradient});
  if (options.checkpoint_every) list.push_back({"checkpoint_every", *options.checkpoint_every});
  list.push_back({"recorded", options.recorded});
  if (options.recorded == 0) list.back().text = not_shown;
  return list;
}

std::string Loop::format(std::span<const std::string> inputs) const {
  return fmt::format("scan(steps={}, next=[{}], collect=[{}]{})", inputs[count],
                     join(inputs.subspan(next(0), state_count)), join(inputs.subspan(collected(0), stack_count)),
                     has_stop ? ", until=" + inputs[stop()] : "");
}

std::vector<DType> Loop::result_dtypes(std::span<const Variable> inputs) const {
  std::vector<DType> dtypes;
  for (int input = next(0); input < stop(); ++input) dtypes.push_back(inputs[input].dtype());
  return dtypes;
}

std::vector<ExtentList> Loop::result_shapes(ShapeContext& context) const {
  std::vector<ExtentList> shapes;
  for (int i = 0; i < state_count; ++i) shapes.push_back(context.shape(initial(i)));
  const Extent steps = has_stop ? context.outcome(stack(0), 0) : context.value(count);
  for (int i = 0; i < stack_count; ++i) {
    ExtentList shape{steps};
    for (const Extent& extent : context.shape(collected(i))) {
      const auto axis = static_cast<int>(shape.size());
      shape.push_back(context.is_known_here(extent) ? extent : context.outcome(stack(i), axis));
    }
    shapes.push_back(std::move(shape));
  }
  return shapes;
}

std::vector<Batched> Loop::batch(const Batching& batching) const {
  std::vector<Variable> inputs(batching.inputs.begin(), batching.inputs.end());
  for (int i = 0; i < state_count; ++i) {
    inputs[initial(i)] = inputs[state(i)].node().inputs()[0];
    if (batching.is_batched[state(i)]) inputs[next(i)] = batching.spread(next(i));
  }
  const auto loop = batching.node.with_inputs(std::move(inputs));
  std::vector<Batched> results;
  for (int i = 0; i < state_count; ++i) results.push_back({loop->output(i), batching.is_batched[state(i)]});
  for (int i = 0; i < stack_count; ++i) {
    const Variable rows = loop->output(stack(i));
    results.push_back(batching.is_batched[collected(i)] ? Batched{swap_first_axes(rows)} : Batched{rows, false});
  }
  return results;
}

std::shared_ptr<const Apply> make_loop(const LoopParts& parts) {
  const Variable& count = count_of(parts.step);
  std::vector<Variable> inputs{parts.runs.defined() ? parts.runs : count > 0, count, parts.step};
  for (const Variable& state : parts.states) inputs.push_back(state.node().inputs()[0]);
  for (const auto* list : {&parts.states, &parts.next, &parts.collected})
    inputs.insert(inputs.end(), list->begin(), list->end());
  if (parts.stop.defined()) inputs.push_back(parts.stop);
  return apply<Loop>(std::move(inputs), parts).node().shared_from_this();
}

LoopParts parts_of(const Apply& loop) {
  const Loop& op = *as_loop(loop);
  const std::vector<Variable>& inputs = loop.inputs();
  const auto between = [&](int first, int end) { return std::vector(inputs.begin() + first, inputs.begin() + end); };
  return {.step = inputs[Loop::step],
          .states = between(op.state(0), op.next(0)),
          .next = between(op.next(0), op.collected(0)),
          .collected = between(op.collected(0), op.stop()),
          .stop = op.has_stop ? inputs[op.stop()] : Variable(),
          .options = op.options,
          .runs = inputs[Loop::runs]};
}

Variable steps_taken(const Apply& loop) {
  const Loop& op = *as_loop(loop);
  return op.has_stop ? shape(loop.output(op.stack(0)), 0) : loop.inputs()[Loop::count];
}

}  // namespace kroton
