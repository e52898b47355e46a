// The public class `Function`, which mostly forwards to `Function::Impl`. Also `Variable::eval` and `describe`.

#include "function/description.h"
#include "function/function_impl.h"
#include "graph/site.h"

namespace kroton {
namespace {

std::string text_of_code(const Function::Impl& function,
                         std::string (*text_of)(const codegen::Program&, const codegen::Target&)) {
  std::string text;
  function.inspect(
      [&](const LoweredVariant& lowered, const codegen::Target& target) { text = text_of(lowered.program, target); });
  return text;
}

}  // namespace

Function function(const List<In>& inputs, const Variables& outputs, const FunctionOptions& options, Location where) {
  const Site site(where, "function");
  return Function(std::make_shared<Function::Impl>(inputs, outputs, options, where));
}

Function::Impl& Function::impl() const {
  if (impl_ == nullptr) throw GraphError("a default-constructed Function is used before it is assigned");
  return *impl_;
}

void Function::call_into(Outputs& outputs, std::span<const Argument> arguments) const {
  impl().call(outputs, arguments);
}

Outputs Function::call(std::span<const Tensor> arguments) const {
  Outputs outputs;
  call_into(outputs, std::vector<Argument>(arguments.begin(), arguments.end()));
  return outputs;
}

Outputs Function::compile(const std::vector<Shape>& argument_shapes) const { return impl().compile(argument_shapes); }

void Function::freeze() const {
  if (std::optional<Variants>& variants = impl().compiled->variants) variants->freeze();
}

Function Function::copy(const CopyOptions& options, Location where) const {
  const Site site(where, "copy");
  return Function(std::make_shared<Impl>(impl(), options.swap));
}

const std::string& Function::name() const { return impl().compiled->name; }
Mode Function::mode() const { return impl().compiled->settings.mode; }

std::vector<Shared> Function::shared_variables() const {
  return {impl().shared_variables().begin(), impl().shared_variables().end()};
}

FunctionStats Function::stats() const {
  const std::optional<Variants>& variants = impl().compiled->variants;
  return variants ? variants->stats() : FunctionStats();
}

Profile Function::profile() const {
  const Profiler* const profiler = impl().compiled->profiler.get();
  if (profiler == nullptr) throw GraphError("the function is not profiled; make it with the option `.profile = true`");
  const ScopedLockSet against_fork;
  return profiler->profile();
}

std::string Function::llvm_ir() const { return text_of_code(impl(), codegen::llvm_ir); }
std::string Function::assembly() const { return text_of_code(impl(), codegen::assembly); }

Tensor Variable::eval(const std::vector<std::pair<Variable, Tensor>>& inputs, Location where) const {
  const Site site(where, "eval");
  List<In> defaults;
  for (const auto& [variable, value] : inputs) defaults.emplace_back(variable, InOptions{.value = value.view()});
  return function(defaults, *this, {.no_default_updates = true, .on_unused_input = Policy::Ignore, .name = "eval"},
                  where)()[0];
}

FunctionDescription describe(const Function& function) {
  const CompiledFunction& compiled = *function.impl().compiled;
  const FunctionGraph& graph = compiled.graph;
  std::optional<Substitution> swap = function.impl().swaps();
  const auto own = [&](const std::vector<Variable>& variables) { return swap ? (*swap)(variables) : variables; };
  const std::vector<Variable> results = own(compiled.variants ? compiled.variants->order().results() : graph.results);
  FunctionDescription description{.name = compiled.name,
                                  .mode = compiled.settings.mode,
                                  .device = compiled.settings.device,
                                  .has_outputs_on_device = graph.has_outputs_on_device,
                                  .inputs = {graph.leaves.begin(), graph.leaves.begin() + graph.input_count},
                                  .outputs = {results.begin(), results.begin() + graph.output_count},
                                  .updates = {},
                                  .kernels = {}};
  for (int i = 0; i < graph.update_count(); ++i) {
    description.updates.push_back({function.impl().leaves[graph.leaf_of_update(i)], results[graph.output_count + i]});
  }
  if (!compiled.variants) return description;
  function.impl().inspect([&](const LoweredVariant& lowered, const codegen::Target& /*target*/) {
    for (const KernelSummary& kernel : lowered.kernels)
      description.kernels.push_back({kernel.title, own(kernel.computes), kernel.loop_depth});
    for (int i = 0; i < graph.update_count(); ++i)
      description.updates[i].in_place = lowered.results[graph.output_count + i].in_place;
  });
  return description;
}

}  // namespace kroton
