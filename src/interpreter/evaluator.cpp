#include "interpreter/evaluator.h"

#include <algorithm>
#include <new>
#include <utility>

#include "analysis/graph_shapes.h"
#include "ops/control/branch.h"
#include "ops/control/loop.h"
#include "ops/core/constant_graph.h"

namespace kroton {
namespace {

using Entry = NodeOrder::Entry;

/// The rows that a loop has collected for one of its results, in the order of the steps taken.
struct Stack {
  Shape row;
  /// May have room for rows that have not been collected yet.
  Tensor rows;
};

Shape stacked(std::int64_t count, const Shape& row) {
  Shape shape{count};
  for (const std::int64_t extent : row) shape.push_back(extent);
  return shape;
}

/// Like `Tensor::resize`, but its errors name the current site.
void resize(Tensor& tensor, const Shape& shape, DType dtype) {
  try {
    tensor.resize(shape, dtype);
  } catch (const ShapeError& error) {
    reject<ShapeError>("{}", error.what());
  } catch (const MemoryError& error) {
    reject<MemoryError>("{}", error.what());
  }
}

/// Like `Tensor::copy`, but its errors name the current site.
Tensor copy_of(const Tensor& tensor) {
  Tensor copy;
  resize(copy, tensor.shape(), tensor.dtype());
  std::ranges::copy(tensor.bytes(), copy.bytes().begin());
  return copy;
}

/// Adds a row after the first `taken`. If there is no room for it, the stack grows to hold `room` rows.
void append(Tensor& rows, std::int64_t taken, const Tensor& row, std::int64_t room) {
  if (row.size() == 0) return;
  if (taken == rows.shape()[0]) {
    const Tensor earlier = std::exchange(rows, Tensor());
    resize(rows, stacked(room, row.shape()), row.dtype());
    std::ranges::copy(earlier.bytes(), rows.bytes().begin());
  }
  std::ranges::copy(row.bytes(), &rows.bytes()[taken * row.bytes().size()]);
}

class Run final : public GraphShapes {
 public:
  Run(const NodeOrder& order, const LeafValues& leaves, const NodeRunner& runner)
      : GraphShapes(order),
        leaves_(leaves),
        runner_(runner),
        values_(order.variable_count()),
        readers_(order.variable_count()) {
    for (const Entry& entry : order.entries()) for_each_input(entry, [&](int input) { ++readers_[input]; });
    for (const int result : order.result_numbers()) ++readers_[result];
    for (const Entry& entry : order.entries()) {
      run(entry);
      for_each_input(entry, [&](int input) { release(input); });
    }
  }

  std::vector<Tensor> take_results() {
    std::vector<Tensor> results;
    for (const int number : order().result_numbers()) {
      const Site site(order().entry_of(number).node->origin());
      Tensor& value = values_[number];
      --readers_[number];
      const bool can_be_moved = readers_[number] == 0 && !value.is_view();
      results.push_back(can_be_moved ? std::move(value) : copy_of(value));
    }
    return results;
  }

 private:
  /// Also visits the inputs of the entries in this entry's blocks, which may run again until this entry has finished.
  void for_each_input(const Entry& entry, const std::function<void(int)>& action) const {
    std::ranges::for_each(entry.inputs, action);
    for (const int block : entry.blocks) {
      for (const Entry& inner : order().entries(block)) for_each_input(inner, action);
    }
  }

  void release(int number) {
    if (--readers_[number] == 0) values_[number] = Tensor();
  }

  void run_block(int block) {
    for (const Entry& entry : order().entries(block)) run(entry);
  }

  void run(const Entry& entry) {
    const Site site(entry.node->origin());
    turn_to(entry);
    try {
      if (entry.inputs.empty()) return read_leaf();
      if (const Loop* loop = as_loop(*entry.node)) return run_loop(entry, *loop);
      if (const Branch* branch = as_branch(*entry.node)) return run_branch(entry, *branch);
      infer();
      if (entry.needs_value && !is_step(*entry.node) && !is_state(*entry.node)) compute();
    } catch (const std::bad_alloc&) {
      reject_out_of_memory(*entry.node);
    }
  }

  /// Handles a block that does not run. The shape rule of its loop or branch still asks for the block's shapes, so this
  /// works out whatever follows from shapes alone.
  void skip_block(int block) {
    const bool was_skipping = std::exchange(is_skipping_, true);
    for (const Entry& entry : order().entries(block)) {
      for (const int inner : entry.blocks) skip_block(inner);
      turn_to(entry);
      if (follows_failure() || !try_without_values()) mark_failed();
    }
    is_skipping_ = was_skipping;
  }

  bool try_without_values() {
    try {
      infer();
      if (entry().needs_value && entry().feeds_extents && !depends_on_values(entry().first_result)) compute();
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  void read_leaf() {
    const Variable leaf = entry().node->output();
    const Tensor* value = constant_value(leaf);
    if (value != nullptr) {
      infer();
    } else {
      const LeafValue given = leaves_(leaf);
      set_leaf_shape(to_extents(given.shape));
      value = given.value;
    }
    if (value != nullptr) values_[entry().first_result] = value->view();
  }

  Tensor& sized_result(int result) {
    const int number = entry().first_result + result;
    resize(values_[number], to_shape(shape_at(number)), entry().node->output(result).dtype());
    return values_[number];
  }

  void compute() {
    const Apply& node = *entry().node;
    const Primitive& op = primitive_of(node);
    std::vector<const Tensor*> inputs;
    for (int i = 0; i < std::ssize(entry().inputs); ++i) {
      inputs.push_back(op.use_of(i) == Use::Shape ? nullptr : &values_[entry().inputs[i]]);
    }
    for (int i = 0; i < node.output_count(); ++i) sized_result(i);
    const auto results = std::span(values_).subspan(entry().first_result, node.output_count());
    if (runner_ && !is_skipping_) return runner_(node, {*this, inputs, results});
    op.evaluate({*this, inputs, results});
  }

  void run_branch(const Entry& entry, const Branch& branch) {
    const int side = values_[entry.inputs[0]].item<bool>() ? 0 : 1;
    run_block(entry.blocks[side]);
    skip_block(entry.blocks[1 - side]);
    outcomes_.clear();
    for (int i = 0; i < branch.result_count; ++i) {
      const int taken = entry.inputs[branch.input_for(side, i)];
      outcomes_.push_back(to_shape(shape_at(taken)));
      if (order().needs_value(entry.first_result + i)) values_[entry.first_result + i] = copy_of(values_[taken]);
    }
    turn_to(entry);
    infer();
  }

  void run_loop(const Entry& entry, const Loop& loop) {
    std::vector<Tensor> states(loop.state_count);
    for (int i = 0; i < loop.state_count; ++i) {
      if (order().needs_value(entry.inputs[loop.state(i)]))
        states[i] = copy_of(values_[entry.inputs[Loop::initial(i)]]);
    }
    std::vector<Stack> stacks;
    for (int i = 0; i < loop.stack_count; ++i)
      stacks.push_back({std::vector<std::int64_t>(entry.node->inputs()[loop.collected(i)].ndim()), {}});

    const auto count = values_[entry.inputs[Loop::count]].item<std::int64_t>();
    const bool backwards = goes_backwards(entry.node->inputs()[Loop::step]);
    std::int64_t taken = 0;
    if (count > 0) {
      run_block(entry.blocks[0]);
      do {
        run_step(entry, loop, backwards ? count - 1 - taken : taken, states);
        // A loop without a stop reserves all its rows after the first step, so a stack that cannot fit fails early.
        collect_rows(entry, loop, stacks, taken, loop.has_stop ? std::min(2 * taken + 1, count) : count);
        ++taken;
      } while (taken < count && !(loop.has_stop && values_[entry.inputs[loop.stop()]].item<bool>()));
    } else {
      for (const int block : entry.blocks) skip_block(block);
    }

    outcomes_.assign(loop.state_count, {});
    for (const Stack& stack : stacks) outcomes_.push_back(stacked(taken, stack.row));
    turn_to(entry);
    infer();
    std::ranges::move(states, values_.begin() + entry.first_result);
    for (int i = 0; i < loop.stack_count; ++i) {
      if (order().needs_value(entry.first_result + loop.stack(i)))
        fill_stack(sized_result(loop.stack(i)), stacks[i], backwards);
    }
  }

  void run_step(const Entry& entry, const Loop& loop, std::int64_t step, std::vector<Tensor>& states) {
    const StepNote note(step);
    values_[entry.inputs[Loop::step]] = step;
    for (int i = 0; i < loop.state_count; ++i) values_[entry.inputs[loop.state(i)]] = std::move(states[i]);
    run_block(entry.blocks[1]);
    for (int i = 0; i < loop.state_count; ++i) {
      const bool is_carried = order().needs_value(entry.inputs[loop.state(i)]);
      states[i] = is_carried ? copy_of(values_[entry.inputs[loop.next(i)]]) : Tensor();
    }
  }

  void collect_rows(const Entry& entry, const Loop& loop, std::vector<Stack>& stacks, std::int64_t taken,
                    std::int64_t room) {
    for (int i = 0; i < loop.stack_count; ++i) {
      const int number = entry.inputs[loop.collected(i)];
      const Shape row = to_shape(shape_at(number));
      if (taken > 0 && row != stacks[i].row) {
        const StepNote note(values_[entry.inputs[Loop::step]].item<std::int64_t>());
        const auto [now, before] = std::ranges::mismatch(row, stacks[i].row);
        raise(changed_row(*now, *before), {}, {});
      }
      stacks[i].row = row;
      if (order().needs_value(entry.first_result + loop.stack(i))) append(stacks[i].rows, taken, values_[number], room);
    }
  }

  static void fill_stack(Tensor& result, const Stack& stack, bool backwards) {
    const std::size_t size = result.bytes().size();
    const std::size_t row_size = size / std::max<std::int64_t>(result.shape()[0], 1);
    for (std::size_t start = 0; start < size; start += row_size)
      std::copy_n(&stack.rows.bytes()[start], row_size, &result.bytes()[backwards ? size - row_size - start : start]);
  }

  Extent integer_value(int number) override {
    return is_skipping_ && depends_on_values(number) ? Extent() : values_[number].item<std::int64_t>();
  }

  Extent takes_first_side(int /*result*/) override {
    const int condition = entry().inputs[0];
    return depends_on_values(condition) ? Extent() : Extent(values_[condition].item<bool>());
  }

  Extent outcome_of(int result, int axis) override { return is_skipping_ ? Extent() : outcomes_[result][axis]; }

  const LeafValues& leaves_;
  const NodeRunner& runner_;
  std::vector<Tensor> values_;
  /// By variable: how many reads of its value are still to come.
  std::vector<int> readers_;
  bool is_skipping_ = false;
  /// The shapes of the results of the loop or branch that has just run.
  std::vector<Shape> outcomes_;
};

}  // namespace

void reject_out_of_memory(const Apply& node) {
  reject<MemoryError>("there is not enough memory to compute {}", node.output());
}

Tensor evaluate_constant_graph(const Variable& variable) { return evaluate(NodeOrder({variable}), {}).front(); }

std::vector<Tensor> evaluate(const NodeOrder& order, const LeafValues& leaves, const NodeRunner& runner) {
  return Run(order, leaves, runner).take_results();
}

}  // namespace kroton
