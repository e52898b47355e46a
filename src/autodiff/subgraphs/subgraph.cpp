// `Subgraph`, which puts together a closure, the op that calls it, and the user's rules.

#include <kroton/derivatives.h>
#include <kroton/elementwise.h>
#include <kroton/random.h>
#include <kroton/subgraph.h>

#include <algorithm>
#include <atomic>

#include "autodiff/differentiation.h"
#include "autodiff/rules/custom_grad.h"
#include "autodiff/subgraphs/outlined_graph.h"
#include "graph/leaves.h"
#include "graph/substitution.h"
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

using Application = std::function<Variables(const Variables&)>;

/// The user's rules are for the explicit inputs. What the subgraph has captured follows those, and gets the graph's
/// own derivatives.
DerivativeRules rules_for(const SubgraphOptions& options, std::size_t input_count, const Application& graph) {
  const auto explicit_ones = [input_count](const Variables& all) {
    return Variables(std::span(all).first(input_count));
  };
  const auto captured_ones = [input_count](const Variables& inputs, const std::vector<bool>& varies) {
    std::vector<std::size_t> positions;
    for (std::size_t i = input_count; i < inputs.size(); ++i) {
      if (varies[i] && is_float(inputs[i].dtype())) positions.push_back(i);
    }
    return positions;
  };
  const SubgraphRule gradient = options.gradient ? options.gradient : transposed(options.forward);
  DerivativeRules rules{[=](const Variables& inputs, const Variables& outputs, const Variables& given,
                            const auto& varies) {
    Variables gradients = gradient(explicit_ones(inputs), outputs, given);
    if (gradients.size() != input_count)
      reject<GradientError>("the rule gives {} gradients for {} inputs", gradients.size(), input_count);
    gradients.resize(inputs.size());
    const std::vector<std::size_t> moving = captured_ones(inputs, varies);
    if (moving.empty()) return gradients;
    const Variables found = on_placeholders(joined(inputs, floats_among(given)), [&](std::span<const Variable> all) {
      return Lop(floats_among(graph(all.first(inputs.size()))), picked(all, moving), all.subspan(inputs.size()),
                 {.disconnected_inputs = Policy::Ignore});
    });
    for (std::size_t k = 0; k < moving.size(); ++k) gradients[moving[k]] = found[k];
    return gradients;
  }};
  if (!options.forward) return rules;
  rules.forward = [=, forward = options.forward](const Variables& inputs, const Variables& outputs,
                                                 const Variables& given, const auto& varies) {
    Variables tangents = forward(explicit_ones(inputs), outputs, explicit_ones(given));
    const std::vector<std::size_t> moving = captured_ones(inputs, varies);
    if (moving.empty() || tangents.size() != outputs.size()) return tangents;
    const Variables found = on_placeholders(joined(inputs, picked(given, moving)), [&](std::span<const Variable> all) {
      return Rop(floats_among(graph(all.first(inputs.size()))), picked(all, moving), all.subspan(inputs.size()),
                 Policy::Ignore);
    });
    for (std::size_t i = 0, next = 0; i < outputs.size(); ++i) {
      if (is_float(outputs[i].dtype())) tangents[i] = (Derivative{tangents[i]} + Derivative{found[next++]}).value;
    }
    return tangents;
  };
  return rules;
}

}  // namespace

class Subgraph::Impl {
 public:
  Impl(const Variables& inputs, const Variables& outputs, SubgraphOptions options)
      : options_(std::move(options)), closure_(inputs, outputs), input_count_(inputs.size()) {
    separate_draws();
    Closure graph = closure_;
    graph.captured.clear();  // The rules must not keep the user's graph alive.
    graph_ =
        has_effects(graph.results) ? Application(graph) : OutlinedGraph(graph, {options_.name, options_.recompute});
  }

  Variables operator()(const Variables& given) const {
    if (given.size() != input_count_)
      reject<TypeError>("there are {} arguments for the {} inputs of '{}'", given.size(), input_count_, options_.name);
    Variables arguments;
    for (const Variable& argument : given) {
      const Variable& parameter = closure_.parameters[arguments.size()];
      const Variable conformed = conform(argument, parameter, "the argument for");
      arguments.push_back(conformed.type() == parameter.type() ? conformed
                                                               : specify_shape(conformed, parameter.type().shape));
    }
    Variables all = joined(arguments, closure_.captured);
    if (has_draws_) all.push_back(key_of_draw(cast(applications_++, DType::UInt64), arguments));
    if (!options_.gradient && !options_.forward) return graph_(all);
    return with_rules(graph_(all), all, rules_for(options_, input_count_, graph_));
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

  SubgraphOptions options_;
  Closure closure_;
  std::size_t input_count_;
  bool has_draws_ = false;
  Application graph_;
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
