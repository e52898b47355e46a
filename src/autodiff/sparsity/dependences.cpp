#include "autodiff/sparsity/dependences.h"

#include <kroton/shared.h>

#include <algorithm>
#include <utility>

#include "analysis/graph_shapes.h"
#include "autodiff/sparsity/dependence_rules.h"
#include "ops/control/branch.h"
#include "ops/control/loop.h"
#include "ops/core/unique_op.h"
#include "rewrite/calls.h"
#include "rewrite/pipeline.h"

namespace kroton {
namespace {

using Entry = NodeOrder::Entry;

bool is_known(const Shape& shape) { return std::ranges::count(shape, unknown) == 0; }

class Analysis final : public GraphShapes {
 public:
  Analysis(const NodeOrder& order, const VariableMap<IndexSets>& seeds)
      : GraphShapes(order), seeds_(seeds), facts_(order.variable_count()), readers_(order.variable_count()) {
    for (const Entry& one : order.entries()) for_each_input(one, [&](int input) { ++readers_[input]; });
    for (const int result : order.result_numbers()) ++readers_[result];
    for (const Entry& one : order.entries()) {
      run(one);
      for_each_input(one, [&](int input) {
        if (--readers_[input] == 0) facts_[input] = {};
      });
    }
  }

  Dependent result(int number) const { return {known_shape(number), facts_[number].sets}; }

 private:
  Shape known_shape(int number) const { return to_shape(shape_at(number)); }

  void for_each_input(const Entry& one, const std::function<void(int)>& action) const {
    std::ranges::for_each(one.inputs, action);
    for (const int block : one.blocks) {
      for (const Entry& inner : order().entries(block)) for_each_input(inner, action);
    }
  }

  void run_block(int block) {
    for (const Entry& one : order().entries(block)) run(one);
  }

  void run(const Entry& one) {
    const Site site(one.node->origin());
    turn_to(one);
    if (one.inputs.empty()) return read_leaf();
    if (is_step(*one.node) || is_state(*one.node)) return follows_failure() ? mark_failed() : infer();
    std::fill_n(facts_.begin() + one.first_result, one.node->output_count(), Dependence());
    try {
      if (follows_failure()) return mark_failed();
      if (const Loop* loop = as_loop(*one.node)) return run_loop(one, *loop);
      if (const Branch* branch = as_branch(*one.node)) return run_branch(one, *branch);
      infer();
      if (one.needs_value) run_primitive();
    } catch (const PatternTooLarge&) {
      throw;
    } catch (const InternalError&) {
      throw;
    } catch (const Error&) {
      // No call gets past this node, but a call need not enter its block.
      if (one.depth == 1) throw;
      turn_to(one);
      mark_failed();
    }
  }

  void read_leaf() {
    const Variable leaf = entry().node->output();
    Dependence& own = facts_[entry().first_result];
    if (const Tensor* value = constant_value(leaf)) {
      own.value = value->view();
      return infer();
    }
    const auto seed = seeds_.find(leaf);
    if (seed != seeds_.end()) own.sets = seed->second;
    const Shape shape = is_shared(leaf) ? Shared(leaf).get_shape() : leaf.type().shape;
    set_leaf_shape(to_extents(seed != seeds_.end() ? own.sets.shape() : shape));
  }

  void run_primitive() {
    const Apply& node = *entry().node;
    const Primitive& op = primitive_of(node);
    const std::span results = std::span(facts_).subspan(entry().first_result, node.output_count());
    static const Dependence only_a_shape;
    std::vector<const Dependence*> inputs;
    std::vector<const Tensor*> values;
    bool has_shapes = true;
    bool has_values = identity_of(op) == nullptr;
    for (int i = 0; i < std::ssize(entry().inputs); ++i) {
      const Dependence& input =
          *inputs.emplace_back(op.use_of(i) == Use::Shape ? &only_a_shape : &facts_[entry().inputs[i]]);
      values.push_back(input.value ? &*input.value : nullptr);
      has_values = has_values && (input.value || op.use_of(i) == Use::Shape);
      has_shapes = has_shapes && is_known(known_shape(entry().inputs[i]));
    }
    for (int i = 0; i < node.output_count(); ++i)
      has_shapes = has_shapes && is_known(known_shape(entry().first_result + i));

    if (has_shapes && has_values) {
      std::vector<Tensor> tensors;
      for (int i = 0; i < node.output_count(); ++i)
        tensors.push_back(Tensor::empty(known_shape(entry().first_result + i), node.output(i).dtype()));
      op.evaluate({*this, values, tensors});
      for (int i = 0; i < node.output_count(); ++i) results[i].value = std::move(tensors[i]);
      return;
    }
    if (std::ranges::all_of(inputs, [](const Dependence* input) { return input->sets.is_empty(); })) return;
    for (int i = 0; i < node.output_count(); ++i) {
      if (!is_float(node.output(i).dtype())) continue;
      results[i].sets = has_shapes && node.output_count() == 1
                            ? dependence_of_result(node, *this, inputs, known_shape(entry().first_result))
                            : all_together(inputs);
    }
  }

  /// The variable's sets, for a variable of this shape that takes its value.
  IndexSets sets_for(int number, const Shape& shape) const {
    if (has_failed(number)) return {};
    return is_known(shape) && shape == known_shape(number) ? facts_[number].sets : facts_[number].sets.merged();
  }

  void run_branch(const Entry& own, const Branch& branch) {
    // The shape rule asks for both sides.
    for (const int block : own.blocks) run_block(block);
    const std::optional<Tensor>& condition = facts_[own.inputs[0]].value;
    std::vector sides{0, 1};
    if (condition) sides = {condition->item<bool>() ? 0 : 1};
    turn_to(own);
    outcome_ = [&](int result, int axis) {
      return condition ? shape_at(own.inputs[branch.input_for(sides[0], result)])[axis] : Extent();
    };
    infer();
    for (int i = 0; i < branch.result_count; ++i) {
      Dependence& result = facts_[own.first_result + i];
      for (const int side : sides) {
        const int taken = own.inputs[branch.input_for(side, i)];
        result.sets = result.sets | sets_for(taken, known_shape(own.first_result + i));
        const bool has_value =
            condition && facts_[taken].value && known_shape(taken) == known_shape(own.first_result + i);
        if (has_value) result.value = facts_[taken].value->copy();
      }
    }
  }

  /// Runs the body, and returns the next states.
  std::vector<Dependence> run_step(const Entry& own, const Loop& loop, std::optional<Tensor> step,
                                   std::vector<Dependence> states) {
    facts_[own.inputs[Loop::step]] = {std::move(step)};
    for (int i = 0; i < loop.state_count; ++i) facts_[own.inputs[loop.state(i)]] = std::move(states[i]);
    run_block(own.blocks[1]);
    for (int i = 0; i < loop.state_count; ++i) {
      const int next = own.inputs[loop.next(i)];
      const Shape shape = known_shape(own.inputs[Loop::initial(i)]);
      states[i] = {facts_[next].value && is_known(shape) ? std::optional(facts_[next].value->copy()) : std::nullopt,
                   sets_for(next, shape)};
    }
    return states;
  }

  /// For a loop whose number of steps is not known: the states after any number of steps.
  std::vector<Dependence> run_until_steady(const Entry& own, const Loop& loop, std::vector<Dependence> states) {
    for (Dependence& state : states) state.value.reset();
    for (bool grows = true; grows;) {
      grows = false;
      const std::vector<Dependence> next = run_step(own, loop, std::nullopt, states);
      for (int i = 0; i < loop.state_count; ++i) {
        const IndexSets before = std::exchange(states[i].sets, states[i].sets | next[i].sets);
        const auto elements = std::ssize(states[i].sets.sets());
        grows = grows || states[i].sets.entry_count(elements) > before.entry_count(elements);
      }
    }
    return states;
  }

  void run_loop(const Entry& own, const Loop& loop) {
    run_block(own.blocks[0]);
    std::vector<Dependence> states;
    for (int i = 0; i < loop.state_count; ++i) states.push_back(facts_[own.inputs[Loop::initial(i)]]);
    const std::optional<Tensor>& given = facts_[own.inputs[Loop::count]].value;
    const std::int64_t count = given && !loop.has_stop ? given->item<std::int64_t>() : -1;
    // By stack, and then by step. If the steps are not known, one row stands for them all.
    std::vector<std::vector<Dependent>> rows(loop.stack_count);
    const auto collect = [&] {
      for (int i = 0; i < loop.stack_count; ++i) {
        const int number = own.inputs[loop.collected(i)];
        rows[i].push_back({known_shape(number), sets_for(number, known_shape(number))});
      }
    };
    const bool backwards = goes_backwards(own.node->inputs()[Loop::step]);
    for (std::int64_t taken = 0; taken < count; ++taken) {
      states = run_step(own, loop, Tensor(backwards ? count - 1 - taken : taken), std::move(states));
      collect();
    }
    if (count < 0) states = run_until_steady(own, loop, std::move(states));
    if (count == 0) run_step(own, loop, std::nullopt, std::vector<Dependence>(loop.state_count));
    if (count < 0) collect();

    turn_to(own);
    outcome_ = [](int /*result*/, int /*axis*/) { return Extent(); };
    infer();
    std::ranges::move(states, facts_.begin() + own.first_result);
    for (int i = 0; i < loop.stack_count; ++i) {
      if (backwards) std::ranges::reverse(rows[i]);
      const int number = own.first_result + loop.stack(i);
      facts_[number].sets = stacked(rows[i], known_shape(number));
    }
  }

  static IndexSets stacked(const std::vector<Dependent>& rows, const Shape& shape) {
    const auto is_empty = [](const Dependent& row) { return row.sets.is_empty(); };
    if (std::ranges::all_of(rows, is_empty)) return {};
    const Shape row_shape(std::span(shape.begin() + 1, shape.end()));
    const bool fits =
        is_known(shape) && std::ranges::all_of(rows, [&](const Dependent& row) { return row.shape == row_shape; });
    std::vector<IndexSet> sets;
    for (const Dependent& row : rows) {
      const IndexSets own = fits ? row.sets.broadcast_to(row_shape) : row.sets.merged();
      sets.insert(sets.end(), own.sets().begin(), own.sets().end());
    }
    const Shape flat{std::ssize(sets)};
    return fits ? IndexSets(shape, std::move(sets)) : IndexSets(flat, std::move(sets)).merged();
  }

  Extent integer_value(int number) override {
    return facts_[number].value ? Extent(facts_[number].value->item<std::int64_t>()) : Extent();
  }
  Extent outcome_of(int result, int axis) override { return outcome_(result, axis); }

  const VariableMap<IndexSets>& seeds_;
  std::vector<Dependence> facts_;
  /// By variable: how many reads of it are still to come.
  std::vector<int> readers_;
  std::function<Extent(int result, int axis)> outcome_;
};

}  // namespace

std::vector<Dependent> find_dependences(const Variables& results, const VariableMap<IndexSets>& seeds) {
  const NodeOrder order(stabilize(inline_calls(results), RewriteControl()));
  const Analysis analysis(order, seeds);
  std::vector<Dependent> found;
  for (const int number : order.result_numbers()) found.push_back(analysis.result(number));
  return found;
}

}  // namespace kroton
