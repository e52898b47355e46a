#pragma once

// From an optimised graph and the extents of one call to a program of kernels.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "analysis/node_order.h"
#include "codegen/ir/program.h"
#include "codegen/target.h"
#include "ops/core/failure.h"
#include "rewrite/rewrite_control.h"

namespace kroton {

/// One extent of an input or a shared variable.
struct LeafExtent {
  /// What it is in the call at hand, if there is one.
  std::optional<std::int64_t> value;
  /// Whether the variant is to serve other values too.
  bool is_free = false;
};

struct VariantRequest {
  const NodeOrder& order;
  const codegen::Target& target;
  /// The inputs and shared variables. They are the first entries of the table, and their extents the first symbols.
  const std::vector<Variable>& leaves;
  std::vector<LeafExtent> extents;
  /// For each of the order's results, the leaf that it is the next value of, if any.
  const std::vector<std::optional<int>>& updated_leaves;
  const RewriteControl& control;
  /// Whether an update may be written over its leaf.
  bool may_update_in_place = true;
  /// Whether the code is to keep `Meters` for each kernel.
  bool is_profiled = false;
  /// No other variant can be compiled, so this one must refuse as little as it can.
  bool is_the_only_one = false;
  /// Shared variables in the user's memory, which change unseen, so that nothing is worth keeping for them.
  std::vector<int> borrowed_leaves{};
};

/// Where the caller finds or provides one result.
struct ResultPlan {
  int slot = 0;
  /// The symbols of its extents follow each other from here.
  int first_symbol = 0;
  /// Values decide its size, so that the program allocates it.
  bool is_data_dependent = false;
  /// It is written over the leaf that it updates.
  bool in_place = false;
};

struct NodeAtSteps {
  const Apply* node;
  /// The symbols of the steps of the loops around it, outermost first.
  std::vector<int> steps;
};

/// What to say if a check fails at run time.
struct CheckReport {
  NodeAtSteps place;
  Failure failure;
  std::span<const Variable> operands;
  std::vector<ExtentList> operand_shapes;
};

/// The symbols in which profiled code adds up what a kernel has done.
struct Meters {
  int cycles;
  int runs;
  int flops;
  int bytes;
};

struct KernelSummary {
  std::string title;
  std::vector<Variable> computes;
  /// How many loops it is in.
  int loop_depth = 0;
  std::optional<Meters> meters{};
};

/// A block of the program that computes kept arrays from shared variables which the function does not update.
struct PrecomputeBlock {
  /// For the caller to set: 1 if the block must run.
  int stale_symbol;
  std::vector<int> leaves;
};

/// An entry of the table whose memory the caller keeps from call to call.
struct CachedArray {
  int slot;
  std::int64_t bytes;
};

struct LoweredVariant {
  /// With 0 for each extent that is not a constant.
  Shape shape_before_running(int result) const;

  std::unique_ptr<codegen::ScalarPool> pool;
  codegen::Program program;
  /// The table's entries after the leaves.
  std::vector<const Tensor*> constants;
  std::vector<ResultPlan> results;
  /// By buffer: the variable that it is made for, if any, to name when memory runs out.
  std::vector<Variable> buffer_owners;
  std::vector<std::vector<codegen::Scalar>> leaf_shapes;
  std::vector<std::vector<codegen::Scalar>> result_shapes;
  int arena_bytes_symbol = 0;
  std::vector<PrecomputeBlock> precompute_blocks;
  std::vector<CachedArray> cached;
  /// By the checks' numbers.
  std::vector<CheckReport> checks;
  /// In the only variant: those of the guards that an op requires, each with the number of its report.
  std::vector<codegen::Check> requirements;
  /// By the call-outs' numbers.
  std::vector<NodeAtSteps> call_outs;
  std::vector<KernelSummary> kernels;
  /// Of the whole run.
  std::optional<Meters> meters;
  /// The leaves' extents that are free and yet held at 1, because they stretch.
  std::vector<int> broadcast_extents;
};

/// Throws the error, if there is one, that the extents at hand would cause before any kernel ran.
LoweredVariant lower(const VariantRequest& request);

/// The passes that `lower` leaves out if the control says so.
std::vector<std::string> optional_pass_names();

/// The results' shapes, with 0 for each extent that values decide. It throws what `lower` would.
std::vector<Shape> result_shapes(const NodeOrder& order, const std::vector<Variable>& leaves,
                                 std::span<const Shape> leaf_shapes);

}  // namespace kroton
