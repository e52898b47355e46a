#include <kroton/elementwise.h>
#include <kroton/shaping.h>
#include <kroton/transform.h>

#include "autodiff/cotangent.h"
#include "autodiff/reverse.h"
#include "ops/pass_through.h"

namespace kroton {
namespace {

/// Inputs: the output, which it passes on, then those that the rule gives gradients for.
class CustomGrad final : public PassThrough {
 public:
  explicit CustomGrad(GradientRule rule) : rule_(std::move(rule)) {}

  std::string_view name() const override { return "custom_grad"; }
  Use use_of(int input) const override { return input == 0 ? Use::Value : Use::Shape; }
  bool always_pulls_back_to(int /*input*/) const override { return false; }

  std::vector<Variable> pull_back(const Pullback& pullback) const override {
    const Variables inputs = std::span(pullback.node.inputs()).subspan(1);
    Variables gradients = apply_rule(rule_, inputs, pullback.node.output(), pullback.cotangent());
    for (Variable& gradient : gradients) {
      if (pullback.zeros_are_untaken() && gradient.defined())
        gradient = without_untaken(gradient, Variables(pullback.cotangent()));
    }
    gradients.insert(gradients.begin(), Variable());
    return gradients;
  }

  /// The rule is for one member of the batch, so it is applied to stand-ins and what it builds is vectorised.
  std::vector<Batched> batch(const Batching& batching) const override {
    Variables stand_ins;
    Variables batches;
    for (int i = 0; i < std::ssize(batching.inputs); ++i) {
      stand_ins.push_back(input(batching.node.inputs()[i].type()));
      batches.push_back(batching.spread(i));
    }
    const auto batched_rule = [rule = rule_, stand_ins](const Variables& inputs, const Variable& output,
                                                        const Variable& gradient) {
      const Variable one_gradient = input(stand_ins.front().type());
      Replacements pairs{{stand_ins.front(), output}, {one_gradient, gradient}};
      for (std::size_t i = 0; i < inputs.size(); ++i) pairs.emplace_back(stand_ins[i + 1], inputs[i]);
      Variables gradients = apply_rule(rule, std::span(stand_ins).subspan(1), stand_ins.front(), one_gradient);
      for (Variable& one : gradients) one = one.defined() ? vectorize(one, pairs) : one;
      return gradients;
    };
    return {{apply<CustomGrad>(batches, batched_rule)}};
  }

 private:
  static Variables apply_rule(const GradientRule& rule, const Variables& inputs, const Variable& output,
                              const Variable& gradient) {
    Variables gradients = rule(inputs, output, gradient);
    if (gradients.size() != inputs.size())
      reject<GradientError>("the rule gives {} gradients for {} inputs", gradients.size(), inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (gradients[i].defined()) gradients[i] = conform_derivative(gradients[i], inputs[i], "the rule's gradient for");
    }
    return gradients;
  }

  GradientRule rule_;
};

}  // namespace

Variable custom_grad(const Operand& output, const Variables& inputs, GradientRule rule) {
  const Site site(output, "custom_grad");
  if (!rule) reject<ValueError>("the rule is empty");
  std::vector<Variable> all{output};
  all.insert(all.end(), inputs.begin(), inputs.end());
  return apply<CustomGrad>(std::move(all), std::move(rule));
}

Variable grad_clip(const Operand& x, double low, double high) {
  const Site site(x, "grad_clip");
  if (!(low <= high)) reject<ValueError>("the bounds {} and {} leave no room", low, high);
  return custom_grad(x, Variables(x),
                     [=](const Variables& /*inputs*/, const Variable& /*output*/, const Variable& gradient) {
                       return Variables(clip(gradient, low, high));
                     });
}

}  // namespace kroton
