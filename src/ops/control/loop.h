#pragma once

// Loops in the graph. A loop's body is no separate graph: it is whatever depends on the loop's step, so substitution
// and rewriting reach it as they do any node, and what does not depend on the step is outside by construction.

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "ops/control/control_op.h"

namespace kroton {

/// The step of a new loop: 0 to `count` - 1, or the reverse.
Variable new_step(const Variable& count, bool backwards = false);
const Variable& count_of(const Variable& step);
bool goes_backwards(const Variable& step);
/// Whether the variable is in the body of the step's loop.
bool varies_with(const Variable& variable, const Variable& step);

/// State number `index` as it is before the step. Its inputs are these two variables.
Variable state_at(const Variable& initial, const Variable& step, int index);
/// The row for this step, of a sequence that must have one for each. Its inputs are the sequence and the step.
Variable row_at(const Variable& sequence, const Variable& step);
/// The same without the check, for a sequence that is checked already, or will be replaced before it runs.
Variable bare_row_at(const Variable& sequence, const Variable& step);
/// `value`, checked to have the shape of the state that it is the next value of.
Variable as_next(const Variable& value, const Variable& state);

int index_of_state(const Variable& state);

bool is_step(const Apply& node);
bool is_state(const Apply& node);
bool is_row(const Apply& node);

struct LoopOptions {
  std::optional<std::int64_t> truncate_gradient{};
  std::optional<std::int64_t> checkpoint_every{};
  /// How many of the last collected values a gradient has added to a copy of the user's loop.
  int recorded = 0;
};

struct LoopParts {
  Variable step;
  std::vector<Variable> states{};
  /// Each made by `as_next`.
  std::vector<Variable> next{};
  /// Each is stacked at the row of its step. A loop with a stop has at least one.
  std::vector<Variable> collected{};
  /// If defined, a bool that ends the loop after its step. The loop then goes forwards.
  Variable stop{};
  LoopOptions options{};
  /// Whether there is any step; by default a new comparison of the count with 0.
  Variable runs{};
};

/// Its results are the states after the last step, and then the stacks.
class Loop final : public Control {
 public:
  explicit Loop(const LoopParts& parts);

  // Where the inputs and results are.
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
  std::string attributes() const override;
  Fields fields() const override;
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

/// What to say if a collected value's extent is not what it was at the step before.
inline Failure changed_row(const Extent& now, const Extent& before) {
  return {Failure::Kind::Shape, "a collected value has the extent {}, and had {} at the step before", {now, before}};
}

std::shared_ptr<const Apply> make_loop(const LoopParts& parts);
LoopParts parts_of(const Apply& loop);
/// An extent, which for a loop without a stop is its count.
Variable steps_taken(const Apply& loop);

}  // namespace kroton
