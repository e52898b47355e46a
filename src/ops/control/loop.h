#pragma once

// Loops in the graph. A loop's body is not a separate graph: it is whatever depends on the loop's step. So substitution
// and rewriting reach the body as they reach any other node, and whatever does not depend on the step is outside the
// loop by construction.

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "ops/control/control_op.h"

namespace kroton {

/// The step number of a new loop. It goes from 0 to `count` - 1, or the other way if `backwards`.
Variable new_step(const Variable& count, bool backwards = false);
const Variable& count_of(const Variable& step);
bool goes_backwards(const Variable& step);
/// Whether the variable is in the body of the step's loop.
bool varies_with(const Variable& variable, const Variable& step);

/// The value that state number `index` has before the step. The node's inputs are `initial` and `step`.
Variable state_at(const Variable& initial, const Variable& step, int index);
/// The sequence's row for this step, with a check that the sequence has one row for each step. The node's inputs are
/// the checked sequence and the step.
Variable row_at(const Variable& sequence, const Variable& step);
/// `row_at` without the check, for a sequence that is already checked or will be replaced before it runs.
Variable bare_row_at(const Variable& sequence, const Variable& step);
/// `value`, with a check that it has the shape of `state`, whose next value it is.
Variable as_next(const Variable& value, const Variable& state);

int index_of_state(const Variable& state);

bool is_step(const Apply& node);
bool is_state(const Apply& node);
bool is_row(const Apply& node);

struct LoopOptions {
  std::optional<std::int64_t> truncate_gradient{};
  std::optional<std::int64_t> checkpoint_every{};
  /// In a copy of a user's loop that a gradient has made, the number of collected values that the gradient added. They
  /// are the last collected values.
  int recorded = 0;
};

struct LoopParts {
  Variable step;
  std::vector<Variable> states{};
  /// The next value of each state, made by `as_next`.
  std::vector<Variable> next{};
  /// Each of these values is stacked, with a row for each step. A loop with a stop collects at least one value.
  std::vector<Variable> collected{};
  /// If defined, a bool that ends the loop after the step in which it is true. Such a loop must go forwards.
  Variable stop{};
  LoopOptions options{};
  /// Whether the loop takes any step. If this is undefined, `make_loop` builds a new `count > 0`.
  Variable runs{};
};

/// The op of a whole loop. Its results are the states after the last step, and then the stacks of collected values.
class Loop final : public Control {
 public:
  explicit Loop(const LoopParts& parts);

  // The positions of the inputs. `stack` gives the position of a result.
  static constexpr int runs = 0;
  static constexpr int count = 1;
  static constexpr int step = 2;
  static int initial(int i) { return step + 1 + i; }
  int state(int i) const { return initial(state_count + i); }
  int next(int i) const { return state(state_count + i); }
  int collected(int i) const { return next(state_count + i); }
  int stop() const { return collected(stack_count); }
  int stack(int i) const { return state_count + i; }
  bool is_in_body(int input) const { return input == step || input >= state(0); }

  std::string_view name() const override { return "scan"; }
  Attributes attribute_list() const override;
  std::string format(std::span<const std::string> inputs) const override;
  void bind_loops(std::vector<const Op*>& open) const override { std::erase(open, step_op); }
  Use use_of(int input) const override { return input < step || input == stop() ? Use::Extent : Use::Value; }
  std::vector<DType> result_dtypes(std::span<const Variable> inputs) const override;
  std::vector<ExtentList> result_shapes(ShapeContext& context) const override;
  std::vector<Batched> batch(const Batching& batching) const override;

  const Op* step_op;
  int state_count;
  int stack_count;
  bool has_stop;
  LoopOptions options;
};

/// Null unless the node is a loop.
inline const Loop* as_loop(const Apply& node) { return dynamic_cast<const Loop*>(&node.op()); }

/// The failure for a collected value whose extent differs from its extent at the step before.
inline Failure changed_row(const Extent& now, const Extent& before) {
  return {Failure::Kind::Shape, "a collected value has the extent {}, and had {} at the step before", {now, before}};
}

std::shared_ptr<const Apply> make_loop(const LoopParts& parts);
LoopParts parts_of(const Apply& loop);
/// The number of steps that the loop took, as an extent. For a loop without a stop, this is its count.
Variable steps_taken(const Apply& loop);

}  // namespace kroton
