#include "function/function_impl.h"

#include <algorithm>

#include "debug/mismatch/debug_call.h"
#include "debug/nan/nan_guard.h"
#include "graph/diagnostics.h"
#include "graph/shared/shared_value.h"
#include "graph/site.h"
#include "ops/effects/effect.h"
#include "ops/effects/side_effects.h"

namespace kroton {
namespace {

std::shared_ptr<CompiledFunction> make_compiled(const List<In>& inputs, const Variables& outputs,
                                                const FunctionOptions& options, Location where,
                                                std::span<const Shared> first_shared) {
  const ScopedLockSet against_fork;
  return std::make_shared<CompiledFunction>(inputs, outputs, options, where, first_shared);
}

std::vector<Variable> swapped(std::vector<Variable> leaves, const Swaps& swaps) {
  VariableMap<std::size_t> positions;
  for (const Variable& leaf : leaves) positions.emplace(leaf, positions.size());
  VariableSet done;
  for (const auto& [from, to] : swaps) {
    if (!positions.contains(from)) reject<GraphError>("{} cannot be swapped, since the function does not use it", from);
    if (!done.insert(from).second) reject<GraphError>("{} is swapped twice", from);
    if (to.type() != from.type()) reject<TypeError>("{} cannot take the place of {}", to, from);
    leaves[positions.at(from)] = to;
  }
  VariableSet distinct;
  for (const Variable& leaf : leaves) {
    if (!distinct.insert(leaf).second) reject<GraphError>("{} would stand for two of the function's variables", leaf);
  }
  return leaves;
}

/// Finishes a call whose results have been computed into separate tensors.
void commit_results(const FunctionGraph& graph, const Config& settings, std::vector<Tensor> results, CallState& state,
                    Outputs& outputs) {
  if (settings.nan_guard) {
    const std::span<const Tensor> all = results;
    guard_against_nan(graph, state.leaves, all.first(graph.output_count), all.subspan(graph.output_count));
  }
  // Upload the outputs before committing the updates, because the upload can fail.
  for (int i = 0; i < graph.output_count && graph.has_outputs_on_device; ++i) results[i] = results[i].to(Device::Cuda);
  state.commit_all(std::move(results), outputs);
}

}  // namespace

Function::Impl::Impl(const List<In>& inputs, const Variables& outputs, const FunctionOptions& options, Location where,
                     std::span<const Shared> first_shared)
    : Impl(make_compiled(inputs, outputs, options, where, first_shared), std::nullopt) {}

Function::Impl::Impl(const Impl& original, const Swaps& swaps)
    : Impl(original.compiled, swapped(original.leaves, swaps)) {}

Function::Impl::Impl(std::shared_ptr<CompiledFunction> code, std::optional<std::vector<Variable>> own_leaves)
    : compiled(std::move(code)),
      leaves(std::move(own_leaves).value_or(compiled->graph.leaves)),
      slots_(*compiled, leaves) {}

[[gnu::always_inline]] inline void Function::Impl::run(Workspace& workspace, Outputs& outputs,
                                                       std::span<const Argument> arguments) const {
  CallState& state = workspace.state;
  state.use_shared_values();
  compiled->signature.bind(arguments, state);
  state.separate_from_writes(outputs);
  try {
    if (compiled->is_checked_or_interpreted) {
      run_checked_or_interpreted(workspace, outputs);
    } else {
      workspace.native->run(state, outputs, false);
    }
  } catch (const codegen::TooLateToCompile&) {
    // The process is exiting and can compile nothing, so use the reference evaluator.
    state.use_shared_values();
    std::ranges::for_each(shared_variables(), storage_of);
    commit_results(compiled->graph, compiled->settings, ReferenceCall(compiled->graph).run(state.leaves), state,
                   outputs);
  }
  state.advance_versions();
}

void Function::Impl::call(Outputs& outputs, std::span<const Argument> arguments) try {
  const Site site(compiled->origin);
  CallSlot& slot = slots_.reserve();
  const LockSet::Hold hold(slot.lock_set);
  slot.host_may_be_stale |= hold.is_reacquired();
  if (slot.host_may_be_stale && compiled->signature.reads_on_the_host()) {
    std::ranges::for_each(shared_variables(), storage_of);
    slot.host_may_be_stale = false;
  }
  Workspace& workspace = slots_.workspace_of(slot);
  try {
    run(workspace, outputs, arguments);
  } catch (...) {
    if (workspace.trimmer.count_call()) slots_.trim(slot, false);
    throw;
  }
  if (workspace.trimmer.count_call()) slots_.trim(slot, true);
} catch (const CallbackFailure& failure) {
  failure.rethrow_nested();
}

void Function::Impl::run_checked_or_interpreted(Workspace& workspace, Outputs& outputs) const {
  // The last call may have left the values on the GPU.
  std::ranges::for_each(shared_variables(), storage_of);
  std::optional<Recording> recording;
  if (compiled->settings.nan_guard || compiled->settings.mode == Mode::Debug) recording.emplace();
  if (!compiled->reference) return workspace.native->run(workspace.state, outputs, true);

  CallState& state = workspace.state;
  std::vector<Tensor> results = workspace.native ? run_and_compare(*compiled, leaves, *workspace.native, state)
                                                 : compiled->reference.value().run(state.leaves);
  commit_results(compiled->graph, compiled->settings, std::move(results), state, outputs);
}

Outputs Function::Impl::compile(const std::vector<Shape>& argument_shapes) {
  const Site site(compiled->origin);
  CallSlot& slot = slots_.reserve();
  const LockSet::Hold hold(slot.lock_set);
  slot.host_may_be_stale |= hold.is_reacquired();
  std::vector<Shape> shapes = compiled->signature.complete(argument_shapes);
  for (const Variable& variable : shared_variables()) shapes.push_back(host_side_of(variable).shape());
  slots_.keep_memory();
  if (CompiledCall* const native = slots_.workspace_of(slot).native.get()) return native->prepare(shapes);
  const FunctionGraph& graph = compiled->graph;
  Outputs outputs;
  outputs.resize(graph.output_count);
  shapes = result_shapes(compiled->reference.value().order(), graph.leaves, shapes);
  for (int i = 0; i < graph.output_count; ++i) outputs[i] = Tensor::zeros(shapes[i], graph.results[i].dtype());
  return outputs;
}

void Function::Impl::inspect(const Variants::Inspector& action) const {
  const ScopedLockSet lock_set(shared_variables());
  if (compiled->variants) {
    compiled->variants->inspect(leaves, action);
  } else {
    Variants(compiled->graph, compiled->signature.free_extents(), compiled->settings).inspect(leaves, action);
  }
}

std::optional<Substitution> Function::Impl::swaps() const {
  VariableMap<Variable> swaps;
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    if (!is(leaves[i], compiled->graph.leaves[i])) swaps.emplace(compiled->graph.leaves[i], leaves[i]);
  }
  return swaps.empty() ? std::nullopt : std::optional(Substitution(std::move(swaps)));
}

FunctionGraph Function::Impl::own_graph() const {
  FunctionGraph graph = compiled->graph;
  graph.leaves = leaves;
  if (std::optional<Substitution> swap = swaps()) graph.results = (*swap)(graph.results);
  return graph;
}

}  // namespace kroton
