#include "autodiff/differentiation.h"

#include <kroton/shaping.h>

#include <algorithm>
#include <ranges>

#include "autodiff/forward/forward_sweep.h"
#include "autodiff/reverse/reverse_sweep.h"
#include "autodiff/rules/captures.h"
#include "graph/diagnostics.h"
#include "graph/leaves.h"
#include "ops/control/loop.h"

namespace kroton {
namespace {

/// The variables that the roots depend on only through given variables: see `is_given`. A derivative of the roots does
/// not reach them.
VariableSet behind_open_loops(std::span<const Variable> roots) {
  if (std::ranges::all_of(roots, [](const Variable& root) { return root.node().open_loops().empty(); })) return {};
  const auto sources = [&](const Variable& variable) {
    return is_given(variable, roots) ? std::span<const Variable>() : variable.node().inputs();
  };
  const std::vector<Variable> all = post_order(roots);
  VariableSet behind(all.begin(), all.end());
  for (const Variable& variable : post_order(roots, sources)) behind.erase(variable);
  return behind;
}

/// Makes the checks that both modes need. Returns, for each of `wrt`, whether the roots depend on it.
std::vector<bool> check_paths(std::span<const Variable> roots, const Variables& wrt, const StableForms& forms,
                              Policy disconnected_inputs) {
  const VariableSet behind_loops = behind_open_loops(roots);
  std::vector<bool> is_connected;
  for (const Variable& variable : wrt) {
    require_float(variable);
    is_connected.push_back(forms.reaches(variable) && !behind_loops.contains(variable));
    if (behind_loops.contains(variable)) {
      complain<GradientError>(
          disconnected_inputs,
          fmt::format(
              "within a loop's body its rows and states are given, and the result depends on {} only through them",
              variable));
    }
    if (forms.reaches(variable)) continue;
    complain<GradientError>(
        disconnected_inputs,
        fmt::format("the result does not depend on {}{}", variable,
                    variable.owner() == nullptr
                        ? ""
                        : "; an expression that is written twice is two variables, so keep one and build on it"));
  }
  if (forms.has_replacements()) check_captures(roots, TangentFlow(roots, forms, wrt).active());
  return is_connected;
}

}  // namespace

VariableSet variables_between(std::span<const Variable> results, const Variables& wrt) {
  return TangentFlow(results, StableForms(results, {wrt.begin(), wrt.end()}), wrt).active();
}

bool is_given(const Variable& variable, std::span<const Variable> roots) {
  const Apply& node = variable.node();
  if (!is_step(node) && !is_row(node) && !is_state(node)) return false;
  const Variable& step = is_step(node) ? variable : node.inputs()[1];
  return std::ranges::any_of(roots, [&](const Variable& root) { return varies_with(root, step); });
}

Variables floats_among(Variables variables) {
  std::erase_if(variables, [](const Variable& variable) { return !is_float(variable.dtype()); });
  return variables;
}

void require_float(const Variable& variable) {
  if (!is_float(variable.dtype())) reject<GradientError>("{} is not a float, so it has no gradient", variable);
}

Variable conform_derivative(const Variable& derivative, const Variable& variable, std::string_view role) {
  require_float(variable);
  return specify_shape(conform(derivative, variable, role), shape(variable));
}

std::vector<Derivative> pull_back(std::span<const Seed> seeds, const Variables& wrt, const GradOptions& options,
                                  Gradients kind) {
  std::vector<Variable> roots;
  for (const Seed& seed : seeds) roots.push_back(seed.variable);
  VariableSet opaque(wrt.begin(), wrt.end());
  opaque.insert(options.consider_constant.begin(), options.consider_constant.end());
  for (const auto& [variable, gradient] : options.known_grads) {
    opaque.insert(variable);
    roots.push_back(variable);
  }
  if (roots.empty()) reject<GradientError>("there is neither a cost nor a known gradient");

  StableForms forms(roots, std::move(opaque));
  const std::vector<bool> is_connected = check_paths(roots, wrt, forms, options.disconnected_inputs);

  ReverseSweep sweep(roots, forms, wrt, options.consider_constant, kind);
  std::size_t root = 0;
  for (const Seed& seed : seeds) sweep.seed(root++, seed.derivative, false);
  for (const auto& [variable, gradient] : options.known_grads)
    sweep.seed(root++, {conform_derivative(gradient, variable, "the known gradient of")}, true);

  std::vector<Derivative> gradients = sweep.run();
  for (std::size_t i = 0; i < wrt.size(); ++i) {
    const bool stays_undefined =
        kind == Gradients::Intermediate || (options.undefined_if_disconnected && !is_connected[i]);
    if (!gradients[i].defined() && !stays_undefined) gradients[i] = {zeros_like(wrt[i])};
  }
  return gradients;
}

std::vector<Derivative> push_forward(std::span<const Seed> seeds, const Variables& results,
                                     Policy disconnected_inputs) {
  Variables wrt;
  for (const Seed& seed : seeds) wrt.push_back(seed.variable);
  for (const Variable& result : results) require_float(result);
  const StableForms forms(results, {wrt.begin(), wrt.end()});
  check_paths(results, wrt, forms, disconnected_inputs);
  const TangentFlow flow(results, forms, wrt);
  return ForwardSweep(flow, forms, seeds).run();
}

}  // namespace kroton
