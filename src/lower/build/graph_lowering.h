#pragma once

// The walk over the graph that builds a variant's stages. control_lowering.cpp has the part for loops and branches, and
// unrolled_loops.cpp the part for loops of a few steps, and call_lowering.cpp the part for subgraphs.

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "lower/build/array_builder.h"
#include "lower/build/needed_rows.h"
#include "lower/build/shape_arithmetic.h"
#include "lower/build/variant_shapes.h"

namespace kroton {

class Branch;
class Call;
class Loop;

/// Lowers the nodes in order. It is both the `ShapeContext` of a primitive's shape rule and the `Lowering` in which the
/// primitive defines its results.
class GraphLowering final : public VariantShapes, ArrayBuilder {
 public:
  GraphLowering(const VariantRequest& request, StagedVariant& staged, const ExtentIdentities& known);

  void run();

 private:
  using Entry = NodeOrder::Entry;

  /// A subgraph that has been lowered for some shapes of its arguments.
  struct Subprogram {
    int number;
    /// Nothing if the shapes do not fit, in a block that may not run. The subprogram then fails when it is called.
    std::optional<std::vector<ExtentList>> result_shapes;
  };
  /// By the op, and by the shapes of the arguments.
  using Subprograms = std::map<std::pair<const Call*, std::vector<std::int64_t>>, Subprogram>;

  GraphLowering(GraphLowering& caller, const NodeOrder& order, std::vector<ExtentList> leaf_shapes);

  const NodeOrder& nodes() const { return GraphShapes::order(); }
  void find_scattered_sources();
  void add_leaves();
  Array add_constant(const Tensor& value);
  /// The value in memory that nothing else uses, and that may go into the table.
  Array handed_out(const Array& value);
  void add_result(const Array& value, std::optional<int> updated_leaf);
  /// The value in memory, for a call to read.
  codegen::CallOut::Operand as_operand(const Array& value);

  void lower_block(int block);
  void lower_entry(const Entry& next);
  void lower_primitive();
  /// Runs `work`, and returns true if it finishes. Returns false if `work` throws a failure that `note_failure` has
  /// deferred to run time. Any other error propagates.
  bool gets_through(const std::function<void()>& work);
  /// Gives a placeholder array to each result of the current node that has a shape. Only code that no call reaches
  /// reads these arrays.
  void add_unreached_results();
  void define_results();
  /// Among the stages from `first_stage` on, finds the checks that depend only on extents, and replaces each such check
  /// with a shape requirement.
  void require_by_shapes(std::size_t first_stage);
  /// The value of an integer that follows from shapes and constants, but is computed by way of tensors. The result is
  /// unknown if the value cannot be worked out while lowering.
  Extent value_through_tensors(int number);
  /// Computes such an integer with the reference evaluator, and pins every extent that the integer follows from.
  std::optional<std::int64_t> evaluate_now(int number);

  // In control_lowering.cpp.
  void lower_branch(const Entry& own, const Branch& branch);
  void lower_loop(const Entry& own, const Loop& loop);
  /// Lowers the part of a loop's body that comes after its nodes. Returns the data-dependent symbols in the results'
  /// shapes, each with the value that it has if the loop takes no step.
  std::vector<codegen::Bind> end_step(const Entry& own, const Loop& loop, Scalar step, const std::vector<Array>& states,
                                      LoopBlock& block);
  /// Computes the states' next values in the body, and copies them into the states in the block's commit.
  void carry_states(const Entry& own, const Loop& loop, const std::vector<Array>& states, LoopBlock& block);
  void refuse_other_broadcasting(const Entry& own, const Loop& loop, Scalar runs);
  /// The value that an extent of a block's variable has if the block does not run. If only running the block would
  /// tell, the result is not `is_known_here`.
  Extent without_running(const Extent& extent) const;
  void add_stack(const Entry& own, const Loop& loop, int stack, Scalar step);
  /// Records what `without_running` gives for `taken`, the extent of the side that a branch takes. Returns the
  /// expression to use in place of `taken`.
  Scalar note_agreement(const Branch& branch, int result, int axis, Scalar taken);
  /// Whether the shapes fit on one side of the current branch.
  Extent side_fits(int side, int result);
  /// The value of a bool variable, as an expression that reads no memory.
  Scalar condition_of(int number);
  /// Has the stages that `work` adds run only if the condition holds.
  void when(Scalar condition, const std::function<void()>& work);
  /// An extent of a variable, or 0 if the variable has failed and so has no shape.
  Scalar extent_or_zero(int number, int axis);
  Scalar element_of(int number, const Scalars& position) { return read(arrays_[number], position); }

  // In call_lowering.cpp.
  void lower_call(const Call& call);
  const Subprogram& subprogram_for(const Call& call);
  /// Lowers this object's own nodes, which are those of the subgraph.
  Subprogram run_as_subprogram(const Call& call);

  // In unrolled_loops.cpp.
  /// Whether a loop of this many steps, which has no stop, is to be written out step by step.
  bool should_unroll(const Entry& own, const Loop& loop, std::int64_t count) const;
  void unroll_loop(const Entry& own, const Loop& loop, std::int64_t count);
  /// Forgets what lowering the block has found out, so that it can be lowered again.
  void forget_block(int block);

  Extent integer_value(int number) override;
  Extent takes_first_side(int result) override;
  Extent outcome_of(int result, int axis) override { return outcome_(result, axis); }
  std::optional<std::vector<ExtentList>> shapes_of_call() override { return shapes_of_call_; }
  void note_failure(const Failure& failure) override;
  Scalar bind_at_run_time(Scalar value) override;
  int check_at_run_time(Scalar condition, const Failure& failure) override;
  void rely_on(int check, Scalar condition) override;
  int add_report(const Failure& failure) override;
  std::vector<Array> call_out() override;
  Array copy_once(int input, const Scalars& key, const std::function<Copy()>& make) override;
  Variable variable_in_progress() override { return is_finished_ ? Variable() : entry().node->output(); }
  ShapeContext& shapes() override { return *this; }
  const Array& input(int index) override { return arrays_[entry().inputs[index]]; }
  Scalars result_shape() override { return to_scalars(shape_at(entry().first_result)); }
  DType result_dtype() override { return entry().node->output().dtype(); }
  bool is_one(Scalar extent) override { return is_held_at_one(extent); }

  /// Each variable's array, indexed by the variable's number.
  std::vector<Array> arrays_;
  RegionMap<int, Extent> integers_;
  RegionMap<int, Scalar> conditions_;
  /// The results of `copy_once`. A key is the variable's number, followed by the ids of the caller's key.
  RegionMap<std::vector<std::int64_t>, Array> copies_;
  VariableMap<Array> leaves_;
  VariableMap<int> leaf_numbers_;
  NeededRows needed_rows_;
  ShapeArithmetic shape_arithmetic_;
  /// For `without_running`: maps an extent of a branch's or a loop's result to its value if the block does not run. For
  /// a branch, that value is known if both sides agree.
  codegen::ScalarMap<Extent> agreed_extents_;
  /// Whether each variable is the source that a scatter changes, indexed by the variable's number.
  std::vector<bool> is_written_to_;
  /// The step symbol of each open loop, outermost first.
  std::vector<int> steps_;
  /// How many times the unrolled loops around the current node repeat it.
  std::int64_t repeats_ = 1;
  std::function<Extent(int result, int axis)> outcome_;
  std::shared_ptr<Subprograms> subprograms_ = std::make_shared<Subprograms>();
  std::vector<ExtentList> shapes_of_call_;
  bool has_noted_failure_ = false;
  bool is_finished_ = false;
};

}  // namespace kroton
