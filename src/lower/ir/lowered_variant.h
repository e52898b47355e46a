#pragma once

// What lowering gives: a program, and all that a caller must know to run it and to report on it.

#include <kroton/graph.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "codegen/ir/program.h"
#include "lower/ir/call_plan.h"
#include "ops/core/failure.h"

namespace kroton {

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

struct LoweredVariant : CallPlan {
  std::unique_ptr<codegen::ScalarPool> pool;
  codegen::Program program;
  /// For each buffer, the variable that it is made for, if any. A MemoryError names that variable.
  std::vector<Variable> buffer_owners;
  std::vector<std::vector<codegen::Scalar>> leaf_shapes;
  std::vector<std::vector<codegen::Scalar>> result_shapes;
  /// By the checks' numbers.
  std::vector<CheckReport> checks;
  /// If this is the only variant: the guards that stand for an op's requirements, each with the number of its report.
  std::vector<codegen::Check> requirements;
  std::vector<KernelSummary> kernels;
  /// The meters of the whole run, if it is profiled.
  std::optional<Meters> meters;
};

}  // namespace kroton
