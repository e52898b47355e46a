#pragma once

#include <kroton/function.h>
#include <kroton/graph.h>

#include <atomic>
#include <memory>
#include <optional>

#include "function/native_call.h"
#include "function/reference_call.h"

namespace kroton {

class Function::Impl {
 public:
  Impl(const List<In>& inputs, const Variables& outputs, const FunctionOptions& options, Location where,
       std::span<const Shared> first_shared = {});
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl();

  void call(Outputs& outputs, std::span<const Argument> arguments);
  Outputs compile(const std::vector<Shape>& argument_shapes);

  /// The text of the newest variant's code; in FastCompile, of what FastRun would make.
  std::string show(std::string (*text_of)(const codegen::Program&, const codegen::Target&)) const;

  const std::string name;
  const Config settings;
  /// Null unless the function is profiled.
  const std::unique_ptr<Profiler> profiler;
  const FunctionGraph graph;
  const Signature signature;
  /// Each is there if the mode uses it.
  std::optional<Variants> variants;
  std::optional<ReferenceCall> reference;

 private:
  struct Workspace;
  class Lease;

  Origin origin_;
  bool prints_profile_;
  /// A call that finds it taken makes its own.
  std::unique_ptr<Workspace> workspace_;
  std::atomic<bool> is_workspace_taken_ = false;
};

}  // namespace kroton
