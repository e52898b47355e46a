#include "autodiff/rules/custom_grad.h"

#include <kroton/elementwise.h>
#include <kroton/reductions.h>
#include <kroton/shaping.h>

#include "autodiff/differentiation.h"
#include "autodiff/rules/user_rules.h"
#include "autodiff/vectorize.h"
#include "ops/core/pass_through.h"
#include "ops/elementwise/surrogates.h"

namespace kroton {
namespace {

/// Checks a rule's results against the variables that they are the derivatives of.
DerivativeRule checked(DerivativeRule rule, bool is_forward) {
  if (!rule) return rule;
  return [rule = std::move(rule), is_forward](const Variables& inputs, const Variables& outputs, const Variables& given,
                                              const std::vector<bool>& varies) {
    const Variables& targets = is_forward ? outputs : inputs;
    Variables built = rule(inputs, outputs, given, varies);
    if (built.size() != targets.size()) {
      reject<GradientError>("the rule gives {} {} for {} {}", built.size(), is_forward ? "tangents" : "gradients",
                            targets.size(), is_forward ? "outputs" : "inputs");
    }
    for (std::size_t i = 0; i < targets.size(); ++i) {
      if (built[i].defined())
        built[i] =
            conform_derivative(built[i], targets[i], is_forward ? "the rule's tangent for" : "the rule's gradient for");
    }
    return built;
  };
}

/// A rule handles one member of a batch. So it is applied to placeholders, and the graph that it builds is vectorised.
DerivativeRule batched(DerivativeRule rule, const Variables& one_inputs, const Variables& one_outputs,
                       bool is_forward) {
  if (!rule) return rule;
  return [=, rule = std::move(rule)](const Variables& inputs, const Variables& outputs, const Variables& given,
                                     const std::vector<bool>& varies) {
    const Variables one_given = placeholders_for(is_forward ? one_inputs : one_outputs);
    Replacements pairs;
    for (const auto& [members, batches] :
         {std::tie(one_outputs, outputs), std::tie(one_inputs, inputs), std::tie(one_given, given)}) {
      for (std::size_t i = 0; i < members.size(); ++i) pairs.emplace_back(members[i], batches[i]);
    }
    Variables built = rule(one_inputs, one_outputs, one_given, varies);
    Variables defined = built;
    std::erase_if(defined, std::not_fn(&Variable::defined));
    const std::vector<Variable> batches = batch_graph(defined, pairs);
    for (auto next = batches.begin(); Variable & one : built) one = one.defined() ? *next++ : one;
    return built;
  };
}

/// The first inputs are the outputs, which the op passes on. The other inputs are the variables that the rules are for.
class CustomGrad final : public PassThrough, public UserRules {
 public:
  CustomGrad(int output_count, DerivativeRules rules) : count_(output_count), rules_(std::move(rules)) {}

  std::string_view name() const override { return "custom_grad"; }
  Use use_of(int input) const override { return input < count_ ? Use::Value : Use::Shape; }
  bool always_pulls_back_to(int /*input*/) const override { return false; }
  bool pushes_forward_from(int input) const override { return input >= count_; }

  std::vector<DType> result_dtypes(std::span<const Variable> inputs) const override {
    std::vector<DType> dtypes;
    for (const Variable& output : inputs.first(count_)) dtypes.push_back(output.dtype());
    return dtypes;
  }

  std::vector<ExtentList> result_shapes(ShapeContext& context) const override {
    std::vector<ExtentList> shapes;
    for (int i = 0; i < count_; ++i) shapes.push_back(context.shape(i));
    return shapes;
  }

  void evaluate(const Evaluation& evaluation) const override {
    for (int i = 0; i < count_; ++i)
      std::ranges::copy(evaluation.input(i).bytes(), evaluation.results[i].bytes().begin());
  }

  std::vector<Derivative> pull_back(const Pullback& pullback) const override { return pull_back_by_rule(pullback); }
  std::vector<Derivative> push_forward(const Pushforward& pushforward) const override {
    return push_forward_by_rule(pushforward);
  }

  bool has_gradient_rule() const override { return true; }
  bool has_forward_rule() const override { return static_cast<bool>(rules_.forward); }
  bool are_built_in() const override { return rules_.are_built_in; }

  Variables gradients(const Variables& inputs, const Variables& results, const Variables& cotangents,
                      const std::vector<bool>& wanted) const override {
    Variables gradients = rules_.gradient(without_outputs(inputs), results, cotangents, without_outputs(wanted));
    gradients.insert(gradients.begin(), count_, Variable());
    return gradients;
  }

  Variables tangents(const Variables& inputs, const Variables& results, const Variables& tangents,
                     const std::vector<bool>& varies) const override {
    return rules_.forward(without_outputs(inputs), results, without_outputs(tangents), without_outputs(varies));
  }

  std::vector<Batched> batch(const Batching& batching) const override {
    Variables batches;
    for (int i = 0; i < std::ssize(batching.inputs); ++i) batches.push_back(batching.spread(i));
    const Variables inputs = placeholders_for(without_outputs(batching.node.inputs()));
    const Variables outputs = placeholders_for(batching.node.outputs());
    const DerivativeRules rules{batched(rules_.gradient, inputs, outputs, false),
                                batched(rules_.forward, inputs, outputs, true), rules_.are_built_in};
    std::vector<Batched> results;
    for (const Variable& result : apply<CustomGrad>(batches, count_, rules).node().outputs())
      results.push_back({result});
    return results;
  }

 private:
  template <class T>
  std::vector<T> without_outputs(const std::vector<T>& all) const {
    return {all.begin() + count_, all.end()};
  }

  int count_;
  DerivativeRules rules_;
};

}  // namespace

Variables with_rules(const Variables& outputs, const Variables& inputs, DerivativeRules rules) {
  std::vector<Variable> all = outputs;
  all.insert(all.end(), inputs.begin(), inputs.end());
  rules.gradient = checked(std::move(rules.gradient), false);
  rules.forward = checked(std::move(rules.forward), true);
  return apply<CustomGrad>(std::move(all), std::ssize(outputs), std::move(rules)).node().outputs();
}

DerivativeRule with_whole_masks(DerivativeRule rule) {
  return [rule = std::move(rule)](const Variables& inputs, const Variables& outputs, Variables given,
                                  const std::vector<bool>& varies) {
    Variable is_present = false;
    for (Variable& one : given) {
      if (!is_float(one.dtype())) continue;
      is_present = is_present || any(!is_absent(one));
      one = unmasked({one, Masking::Lasting}).value;
    }
    Variables built = rule(inputs, outputs, given, varies);
    for (Variable& one : built) one = one.defined() ? only_where(is_present, {one}).value : one;
    return built;
  };
}

Variable custom_grad(const Operand& output, const Variables& inputs, GradientRule rule, ForwardRule forward) {
  const Site site(output, "custom_grad");
  if (!rule) reject<ValueError>("the gradient's rule is empty; it is needed even beside a forward rule");
  DerivativeRules rules{[rule = std::move(rule)](const Variables& x, const Variables& y, const Variables& given,
                                                 const auto& /*varies*/) { return rule(x, y.front(), given.front()); }};
  if (forward) {
    rules.forward = [forward = std::move(forward)](const Variables& x, const Variables& y, const Variables& given,
                                                   const auto& /*varies*/) {
      return Variables(forward(x, y.front(), given));
    };
  }
  return with_rules(Variables(output), inputs, std::move(rules)).front();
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
