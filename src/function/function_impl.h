#pragma once

// The implementation of `Function`: takes a call slot, binds the arguments, and runs the call as the mode requires.

#include <memory>

#include "function/call_slots.h"
#include "graph/substitution.h"
#include "runtime/compiled_function.h"

namespace kroton {

/// A compiled function with its own choice of shared variables, and the memory that its calls work in.
class Function::Impl {
 public:
  /// `first_shared` is as for `FunctionGraph`.
  Impl(const List<In>& inputs, const Variables& outputs, const FunctionOptions& options, Location where,
       std::span<const Shared> first_shared = {});
  Impl(const Impl& original, const Swaps& swaps);
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() = default;

  void call(Outputs& outputs, std::span<const Argument> arguments);
  Outputs compile(const std::vector<Shape>& argument_shapes);

  /// Calls `action` with the newest variant's plan. In FastCompile it gets the plan that FastRun would make.
  void inspect(const Variants::Inspector& action) const;
  /// The compiled graph, with this function's own shared variables in it.
  FunctionGraph own_graph() const;
  /// A substitution from the compiled graph's variables to this copy's variables. There is none unless shared variables
  /// were swapped.
  std::optional<Substitution> swaps() const;
  std::span<const Variable> shared_variables() const { return std::span(leaves).subspan(compiled->graph.input_count); }

  const std::shared_ptr<CompiledFunction> compiled;
  /// This function's own variable for each of the graph's leaves. It differs from the graph's leaf only after a swap.
  const std::vector<Variable> leaves;

 private:
  Impl(std::shared_ptr<CompiledFunction> code, std::optional<std::vector<Variable>> own_leaves);

  void run(Workspace& workspace, Outputs& outputs, std::span<const Argument> arguments) const;
  /// Runs a call that uses the reference evaluator or `nan_guard`.
  void run_checked_or_interpreted(Workspace& workspace, Outputs& outputs) const;

  CallSlots slots_;
};

}  // namespace kroton
