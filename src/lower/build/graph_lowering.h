#pragma once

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
class Loop;

/// Goes through the graph, and is both of the contexts that a primitive talks to.
class GraphLowering final : public VariantShapes, ArrayBuilder {
 public:
  GraphLowering(const VariantRequest& request, StagedVariant& staged, const ExtentIdentities& known);

  void run();

 private:
  using Entry = NodeOrder::Entry;

  const NodeOrder& nodes() const { return GraphShapes::order(); }
  void add_leaves();
  Array add_constant(const Tensor& value);
  void add_result(const Array& value, std::optional<int> updated_leaf);

  void lower_block(int block);
  void lower_entry(const Entry& next);
  void lower_primitive();
  /// Runs `work`, unless it meets a failure that is left for a call to report. Says whether it got through.
  bool gets_through(const std::function<void()>& work);
  /// Gives an array to each of the present node's results that has a shape, for code that no call reaches.
  void add_unreached_results();
  void define_results();
  /// Makes requirements of the checks, from this stage on, that extents alone decide.
  void require_by_shapes(std::size_t first_stage);
  /// For an extent that follows from shapes and constants, but by way of tensors. It is unknown if that cannot be told.
  Extent value_through_tensors(int number);
  /// Holds the variant to every extent that such a one follows from.
  std::optional<std::int64_t> evaluate_now(int number);

  // In control_lowering.cpp.
  void lower_branch(const Entry& own, const Branch& branch);
  void lower_loop(const Entry& own, const Loop& loop);
  /// The part of a loop's body that follows its nodes. Returns the late symbols in the results' shapes, each with its
  /// value if there is no step.
  std::vector<codegen::Bind> end_step(const Entry& own, const Loop& loop, Scalar step, const std::vector<Array>& states,
                                      LoopBlock& block);
  /// Computes the states' next values in the body, and copies them into the states in the block's commit.
  void carry_states(const Entry& own, const Loop& loop, const std::vector<Array>& states, LoopBlock& block);
  void refuse_other_broadcasting(const Entry& own, const Loop& loop, Scalar runs);
  /// What an extent of a block's variable is if the block does not run. It is unknown if only running would tell.
  Extent without_running(const Extent& extent) const;
  void add_stack(const Entry& own, const Loop& loop, int stack, Scalar step);
  /// Works out `without_running` for the extent that a branch has taken. Returns the expression to use for it.
  Scalar note_agreement(const Branch& branch, int result, int axis, Scalar taken);
  /// Whether the shapes fit on one side of the present branch.
  Extent side_fits(int side, int result);
  /// A bool as an expression that reads no memory.
  Scalar condition_of(int number);
  /// Has the stages that `work` adds run only if the condition holds.
  void when(Scalar condition, const std::function<void()>& work);
  /// A variable that has failed has none.
  Scalar extent_or_zero(int number, int axis);
  Scalar element_of(int number, const Scalars& position) { return read(arrays_[number], position); }

  Extent integer_value(int number) override;
  Extent takes_first_side(int result) override;
  Extent outcome_of(int result, int axis) override { return outcome_(result, axis); }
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

  /// By the variables' numbers.
  std::vector<Array> arrays_;
  RegionMap<int, Extent> integers_;
  RegionMap<int, Scalar> conditions_;
  /// By the variable's number and then the ids of the key.
  RegionMap<std::vector<std::int64_t>, Array> copies_;
  VariableMap<Array> leaves_;
  VariableMap<int> leaf_numbers_;
  NeededRows needed_rows_;
  ShapeArithmetic shape_arithmetic_;
  /// For `without_running`: the extents of branches' and loops' results, which are known if both sides agree.
  codegen::ScalarMap<Extent> agreed_extents_;
  /// By the variables' numbers: whether a scatter goes on from it.
  std::vector<bool> is_written_to_;
  /// The symbols of the steps of the loops that are open, outermost first.
  std::vector<int> steps_;
  std::function<Extent(int result, int axis)> outcome_;
  bool has_noted_failure_ = false;
  bool is_finished_ = false;
};

}  // namespace kroton
