#pragma once

// What lowering gives: a program, and all that a caller must know to run it and to report on it.

#include <kroton/graph.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "codegen/ir/program.h"
#include "ops/core/failure.h"

namespace kroton {

/// Where the caller finds or provides one result.
struct ResultPlan {
  int slot = 0;
  /// The symbols that hold its extents are consecutive, and this is the first.
  int first_symbol = 0;
  /// Its size is data-dependent, so the program allocates it.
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
  int tasks;
};

struct KernelSummary {
  std::string title;
  std::vector<Variable> computes;
  /// How many loops it is in.
  int loop_depth = 0;
  /// What the schedule has chosen, in a few words.
  std::string schedule{};
  std::optional<Meters> meters{};
  /// Whether it runs in each part of a fork. Its own meters then time only the first part.
  bool is_in_fork = false;
  /// Those of that whole fork.
  std::optional<Meters> fork_meters{};
};

/// A block of the program that computes cached arrays from shared variables which the function does not update.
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
  Shape shape_before_running(int result) const {
    Shape shape;
    for (const codegen::Scalar extent : result_shapes[result]) shape.push_back(extent.as_integer().value_or(0));
    return shape;
  }

  std::unique_ptr<codegen::ScalarPool> pool;
  codegen::Program program;
  /// The table's entries after the leaves.
  std::vector<const Tensor*> constants;
  std::vector<ResultPlan> results;
  /// For each buffer, the variable that it is made for, if any. A MemoryError names that variable.
  std::vector<Variable> buffer_owners;
  std::vector<std::vector<codegen::Scalar>> leaf_shapes;
  std::vector<std::vector<codegen::Scalar>> result_shapes;
  int arena_bytes_symbol = 0;
  std::vector<PrecomputeBlock> precompute_blocks;
  std::vector<CachedArray> cached;
  /// By the checks' numbers.
  std::vector<CheckReport> checks;
  /// If this is the only variant: the guards that stand for an op's requirements, each with the number of its report.
  std::vector<codegen::Check> requirements;
  /// By the call-outs' numbers.
  std::vector<NodeAtSteps> call_outs;
  std::vector<KernelSummary> kernels;
  /// The meters of the whole run, if it is profiled.
  std::optional<Meters> meters;
  /// The leaves' extents that are free and yet held at 1, because they are broadcast.
  std::vector<int> broadcast_extents;
};

}  // namespace kroton
