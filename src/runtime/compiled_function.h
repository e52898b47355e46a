#pragma once

// The part of a function that all its copies have in common: its settings, graph, signature and code.

#include <kroton/function.h>
#include <kroton/graph.h>

#include <memory>
#include <optional>

#include "compile/reference_call.h"
#include "compile/variants.h"
#include "runtime/signature.h"

namespace kroton {

/// A function's graph and code. It never touches a shared variable's value, so copies with other variables can use it.
struct CompiledFunction {
  CompiledFunction(const List<In>& inputs, const Variables& outputs, const FunctionOptions& options, Location where,
                   std::span<const Shared> first_shared);
  CompiledFunction(const CompiledFunction&) = delete;
  CompiledFunction& operator=(const CompiledFunction&) = delete;
  ~CompiledFunction();

  const std::string name;
  const Config settings;
  /// Null unless the function is profiled.
  const std::unique_ptr<Profiler> profiler;
  const FunctionGraph graph;
  const Signature signature;
  const Origin origin;
  const bool prints_profile;
  /// Whether a call does more than run native code, because it uses the reference evaluator or `nan_guard`.
  const bool is_checked_or_interpreted = settings.mode != Mode::FastRun || settings.nan_guard;
  /// Each of these is present only if the mode uses it.
  std::optional<Variants> variants;
  std::optional<ReferenceCall> reference;
};

}  // namespace kroton
