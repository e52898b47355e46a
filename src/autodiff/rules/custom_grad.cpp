// `custom_grad`, which gives a value the user's own derivative rules, and `grad_clip`, which is built on it.

#include <kroton/elementwise.h>
#include <kroton/shaping.h>

#include "autodiff/differentiation.h"
#include "autodiff/rules/user_rules.h"
#include "autodiff/vectorize.h"
#include "ops/core/pass_through.h"
#include "ops/elementwise/surrogates.h"

namespace kroton {
namespace {

Variables without_first(const Variables& variables) { return std::span(variables).subspan(1); }

/// The first input is the output, which the op passes on. The other inputs are the variables that the rules are for.
class CustomGrad final : public PassThrough, public UserRules {
 public:
  CustomGrad(GradientRule gradient, ForwardRule forward)
      : gradient_(std::move(gradient)), forward_(std::move(forward)) {}

  std::string_view name() const override { return "custom_grad"; }
  Use use_of(int input) const override { return input == 0 ? Use::Value : Use::Shape; }
  bool always_pulls_back_to(int /*input*/) const override { return false; }
  bool pushes_forward_from(int input) const override { return input > 0; }
  std::vector<Derivative> pull_back(const Pullback& pullback) const override { return pull_back_by_rule(pullback); }
  std::vector<Derivative> push_forward(const Pushforward& pushforward) const override {
    return push_forward_by_rule(pushforward);
  }

  bool has_gradient_rule() const override { return true; }
  bool has_forward_rule() const override { return static_cast<bool>(forward_); }

  Variables gradients(const Variables& inputs, const Variables& results, const Variables& cotangents,
                      const std::vector<bool>& /*wanted*/) const override {
    Variables gradients = checked_gradients(gradient_, without_first(inputs), results[0], cotangents[0]);
    gradients.insert(gradients.begin(), Variable());
    return gradients;
  }

  Variables tangents(const Variables& inputs, const Variables& results, const Variables& tangents) const override {
    return checked_tangent(forward_, without_first(inputs), results[0], without_first(tangents));
  }

  /// The rules handle one member of the batch. So they are applied to placeholders, and the graph that they build is
  /// vectorised.
  std::vector<Batched> batch(const Batching& batching) const override {
    Variables batches;
    for (int i = 0; i < std::ssize(batching.inputs); ++i) batches.push_back(batching.spread(i));
    const Variables members = placeholders_for(batching.node.inputs());
    const auto paired = [members](const Variables& inputs, const Variable& output) {
      Replacements pairs{{members.front(), output}};
      for (std::size_t i = 0; i < inputs.size(); ++i) pairs.emplace_back(members[i + 1], inputs[i]);
      return pairs;
    };
    const auto gradient = [=, rule = gradient_](const Variables& inputs, const Variable& output,
                                                const Variable& given) {
      Replacements pairs = paired(inputs, output);
      pairs.emplace_back(input(members.front().type()), given);
      Variables gradients = checked_gradients(rule, without_first(members), members.front(), pairs.back().first);
      for (Variable& one : gradients) {
        if (one.defined()) one = batch_graph(one, pairs).front();
      }
      return gradients;
    };
    const auto forward = [=, rule = forward_](const Variables& inputs, const Variable& output, const Variables& given) {
      Replacements pairs = paired(inputs, output);
      const Variables tangents = placeholders_for(without_first(members));
      for (std::size_t i = 0; i < given.size(); ++i) pairs.emplace_back(tangents[i], given[i]);
      const Variable one = checked_tangent(rule, without_first(members), members.front(), tangents);
      return one.defined() ? batch_graph(one, pairs).front() : one;
    };
    return {{apply<CustomGrad>(batches, gradient, forward_ ? forward : ForwardRule())}};
  }

 private:
  static Variables checked_gradients(const GradientRule& rule, const Variables& inputs, const Variable& output,
                                     const Variable& gradient) {
    Variables gradients = rule(inputs, output, gradient);
    if (gradients.size() != inputs.size())
      reject<GradientError>("the rule gives {} gradients for {} inputs", gradients.size(), inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (gradients[i].defined()) gradients[i] = conform_derivative(gradients[i], inputs[i], "the rule's gradient for");
    }
    return gradients;
  }

  static Variable checked_tangent(const ForwardRule& rule, const Variables& inputs, const Variable& output,
                                  const Variables& tangents) {
    const Variable tangent = rule(inputs, output, tangents);
    return tangent.defined() ? conform_derivative(tangent, output, "the rule's tangent for") : tangent;
  }

  GradientRule gradient_;
  ForwardRule forward_;
};

}  // namespace

Variable custom_grad(const Operand& output, const Variables& inputs, GradientRule rule, ForwardRule forward) {
  const Site site(output, "custom_grad");
  if (!rule) reject<ValueError>("the gradient's rule is empty; it is needed even beside a forward rule");
  std::vector<Variable> all{output};
  all.insert(all.end(), inputs.begin(), inputs.end());
  return apply<CustomGrad>(std::move(all), std::move(rule), std::move(forward));
}

Variable with_derivatives_of(const Variable& formula, const Variable& value) {
  return custom_grad(
      value, Variables(formula),
      [](const Variables&, const Variable&, const Variable& given) { return Variables(given); },
      [](const Variables&, const Variable&, const Variables& given) { return given[0]; });
}

Variable grad_clip(const Operand& x, double low, double high) {
  const Site site(x, "grad_clip");
  if (!(low <= high)) reject<ValueError>("the bounds {} and {} leave no room", low, high);
  const auto clipped = [=](const Variables& /*inputs*/, const Variable& /*output*/, const Variable& gradient) {
    return Variables(clip(gradient, low, high));
  };
  return custom_grad(x, Variables(x), clipped);
}

}  // namespace kroton
