// `Subgraph`, which puts together a closure, the op that calls it, and the user's rules.

#include <kroton/derivatives.h>
#include <kroton/elementwise.h>
#include <kroton/random.h>
#include <kroton/subgraph.h>

#include <algorithm>
#include <atomic>

#include "autodiff/differentiation.h"
#include "autodiff/rules/custom_grad.h"
#include "autodiff/subgraphs/closure.h"
#include "graph/leaves.h"
#include "graph/substitution.h"
#include "ops/control/call.h"
#include "ops/effects/effect.h"
#include "ops/effects/with_update.h"
#include "ops/random/draw.h"

namespace kroton {
namespace {

/// A function finds its updates and its collectives by walking its own graph, so they cannot be inside a call.
bool has_effects(const Variables& graph) {
  return std::ranges::any_of(nodes_in_order(graph), [](const Apply* node) {
    return as_effect(*node) != nullptr || op_as<WithUpdate>(node->output()) != nullptr;
  });
}

/// The gradient rule that is the transpose of a forward rule.
SubgraphRule transposed(SubgraphRule forward) {
  return
      [forward = std::move(forward)](const Variables& inputs, const Variables& outputs, const Variables& cotangents) {
        return on_placeholders(joined(joined(inputs, outputs), cotangents), [&](std::span<const Variable> all) {
          const Variables own_inputs = all.first(inputs.size());
          Variables tangents;
          for (const Variable& input : own_inputs) tangents.push_back(zeros_like(input));
          const Variables pushed = forward(own_inputs, all.subspan(inputs.size(), outputs.size()), tangents);
          if (pushed.size() != outputs.size())
            reject<GradientError>("the rule gives {} tangents for {} outputs", pushed.size(), outputs.size());
          std::vector<Seed> seeds;
          for (std::size_t i = 0; i < pushed.size(); ++i) {
            if (pushed[i].defined())
              seeds.push_back({conform_derivative(pushed[i], all[inputs.size() + i], "the rule's tangent for"),
                               {all.last(outputs.size())[i]}});
          }
          Variables gradients(std::vector<Variable>(inputs.size()));
          if (seeds.empty()) return gradients;
          const std::vector<Derivative> pulled =
              pull_back(seeds, floats_among(tangents), {.disconnected_inputs = Policy::Ignore});
          for (auto next = pulled.begin(); Variable & gradient : gradients) {
            if (is_float(inputs[&gradient - gradients.data()].dtype())) gradient = next++->value;
          }
          return gradients;
        });
      };
}

/// The rules are for the explicit inputs. The outputs follow those as further inputs, so that the graph's own
/// derivative reaches what it has captured.
DerivativeRules rules_for(const SubgraphOptions& options, std::size_t input_count) {
  const auto explicit_ones = [input_count](const Variables& all) {
    return Variables(std::span(all).first(input_count));
  };
  const SubgraphRule gradient = options.gradient ? options.gradient : transposed(options.forward);
  DerivativeRules rules{
      [=](const Variables& inputs, const Variables& outputs, const Variables& given, const auto& /*varies*/) {
        const Variables gradients = gradient(explicit_ones(inputs), outputs, given);
        if (gradients.size() != input_count)
          reject<GradientError>("the rule gives {} gradients for {} inputs", gradients.size(), input_count);
        return inputs.size() > input_count ? joined(gradients, floats_among(given)) : gradients;
      }};
  if (!options.forward) return rules;
  rules.forward = [=, forward = options.forward](const Variables& inputs, const Variables& outputs,
                                                 const Variables& given, const auto& /*varies*/) {
    Variables tangents = forward(explicit_ones(inputs), outputs, explicit_ones(given));
    for (std::size_t i = 0, next = input_count; i < std::min(tangents.size(), outputs.size()) && next < given.size();
         ++i) {
      if (is_float(outputs[i].dtype())) tangents[i] = (Derivative{tangents[i]} + Derivative{given[next++]}).value;
    }
    return tangents;
  };
  return rules;
}

}  // namespace

class Subgraph::Impl {
 public:
  Impl(const Variables& inputs, const Variables& outputs, SubgraphOptions options)
      : options_(std::move(options)),
        closure_(inputs, outputs),
        input_count_(inputs.size()),
        has_effects_(has_effects(closure_.results)) {
    separate_draws();
    call_ = std::make_shared<const Call>(std::make_shared<const Parameters>(closure_.parameters), closure_.results,
                                         CallOptions{options_.name, options_.recompute});
  }

  Variables operator()(const Variables& given) const {
    if (given.size() != input_count_)
      reject<TypeError>("there are {} arguments for {} inputs", given.size(), input_count_);
    Variables arguments;
    for (const Variable& argument : given) {
      const Variable& parameter = closure_.parameters[arguments.size()];
      const Variable conformed = conform(argument, parameter, "the argument for");
      arguments.push_back(conformed.type() == parameter.type() ? conformed
                                                               : specify_shape(conformed, parameter.type().shape));
    }
    if (!options_.gradient && !options_.forward) return apply_to(arguments);

    Variables held = arguments;
    std::ranges::transform(held, held.begin(), [](const Variable& x) { return stop_gradient(x); });
    const Variables outputs = apply_to(held);
    const bool captures_floats = !floats_among(closure_.captured).empty();
    return with_rules(outputs, captures_floats ? joined(arguments, floats_among(outputs)) : arguments,
                      rules_for(options_, input_count_));
  }

 private:
  /// A draw that depends on the inputs must give other numbers in each application. So its key is mixed with a further
  /// parameter, for which each application passes a draw of its own.
  void separate_draws() {
    const Variable salt = input({DType::UInt64});
    closure_.results = Substitution({}, [&](const Variable& variable) {
      if (!is_draw(variable.node())) return variable;
      has_draws_ = true;
      return threefry(variable.node().inputs().front(), salt);
    })(closure_.results);
    if (has_draws_) closure_.parameters.push_back(salt);
  }

  Variables apply_to(const Variables& arguments) const {
    Variables all = joined(arguments, closure_.captured);
    if (has_draws_) all.push_back(key_of_draw(cast(applications_++, DType::UInt64), arguments));
    return has_effects_ ? call_->inlined(all) : (*call_)(all);
  }

  SubgraphOptions options_;
  Closure closure_;
  std::size_t input_count_;
  bool has_effects_;
  bool has_draws_ = false;
  std::shared_ptr<const Call> call_;
  mutable std::atomic<std::uint64_t> applications_ = 0;
};

Subgraph::Subgraph(const Variables& inputs, const Variables& outputs, SubgraphOptions options, Location where) {
  const Site site(where, "Subgraph");
  if (inputs.empty() || outputs.empty()) reject<ValueError>("a subgraph needs at least one input and one output");
  VariableSet seen;
  for (const Variable& input : inputs) {
    if (irreplaceable_value(input) != nullptr) reject<TypeError>("the literal {} cannot be an input", input);
    if (!seen.insert(input).second) reject<GraphError>("{} is listed twice as an input", input);
  }
  impl_ = std::make_shared<const Impl>(inputs, outputs, std::move(options));
}

std::vector<Variable> Subgraph::operator()(const Variables& arguments, Location where) const {
  const Site site(where, "subgraph");
  return (*impl_)(arguments);
}

}  // namespace kroton
