#include "autodiff/reverse.h"

#include <kroton/shaping.h>

#include <ranges>

#include "autodiff/stable_forms.h"
#include "graph/leaves.h"
#include "ops/primitive.h"
#include "ops/subtensor.h"
#include "rewrite/gradient_marks.h"

namespace kroton {
namespace {

struct Cotangent {
  Variable value;
  /// See `Pullback::masked`.
  bool masked = false;
  /// Given by the user, so that nothing is added to it.
  bool known = false;
};

/// One sweep from the seeds back to the variables asked for.
class ReverseSweep {
 public:
  ReverseSweep(const StableForms& forms, const Variables& wrt, const Variables& constants)
      : forms_(forms), constants_(constants.begin(), constants.end()), leading_to_wrt_(wrt.begin(), wrt.end()) {}

  void seed(const Variable& variable, const Variable& cotangent, bool known) {
    add(variable, cotangent, false);
    if (known) cotangents_[variable] = {.value = cotangent, .known = true};
  }

  void run(std::span<const Variable> roots) {
    // A node goes where its first result does, which is before every user of any of them.
    std::vector<Variable> steps;
    std::unordered_set<const Apply*> placed;
    for (const Variable& variable : post_order(roots, [&](const Variable& from) { return sources_of(from); })) {
      const auto leads_to_wrt = [&](const Variable& source) { return leading_to_wrt_.contains(source); };
      if (!is_float(variable.dtype()) || std::ranges::none_of(sources_of(variable), leads_to_wrt)) continue;
      leading_to_wrt_.insert(variable);
      if (placed.insert(&variable.node()).second) steps.push_back(variable);
    }
    for (const Variable& variable : std::views::reverse(steps)) {
      const Origin& origin = variable.node().origin();
      const Site site(Origin{origin.where, origin.operation, true});
      if (const StableForms::Form* form = forms_.find(variable)) {
        pass_to_form(variable, *form);
      } else {
        pull_back(variable.node());
      }
    }
  }

  Cotangent cotangent_of(const Variable& variable) const {
    const auto found = cotangents_.find(variable);
    return found != cotangents_.end() ? found->second : Cotangent();
  }

 private:
  std::span<const Variable> sources_of(const Variable& variable) const {
    if (constants_.contains(variable)) return {};
    if (const StableForms::Form* form = forms_.find(variable)) return {&form->value, 1};
    return variable.node().inputs();
  }

  void pass_to_form(const Variable& variable, const StableForms::Form& form) {
    const Cotangent cotangent = cotangent_of(variable);
    if (cotangent.value.defined())
      add(form.value, mark_skipped(cotangent.value, form.skipped), cotangent.masked || form.masks);
  }

  void pull_back(const Apply& node) {
    std::vector<Variable> cotangents;
    bool masked = false;
    for (int i = 0; i < node.output_count(); ++i) {
      const Cotangent cotangent = cotangent_of(node.output(i));
      cotangents.push_back(cotangent.value);
      masked = masked || cotangent.masked;
    }
    if (std::ranges::none_of(cotangents, &Variable::defined)) return;

    std::vector<bool> wanted;
    for (const Variable& input : node.inputs()) wanted.push_back(leading_to_wrt_.contains(input));
    const Primitive& op = primitive_of(node);
    const std::vector<Variable> gradients = op.pull_back({node, cotangents, masked, wanted});
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      if (wanted[i] && gradients[i].defined()) add(node.inputs()[i], gradients[i], masked || op.masks_cotangents());
    }
  }

  void add(const Variable& variable, const Variable& term, bool masked) {
    Cotangent& total = cotangents_[variable];
    if (total.known) return;
    total.value = total.value.defined() ? add_gradients(total.value, term) : term;
    total.masked = total.masked || masked;
  }

  const StableForms& forms_;
  VariableSet constants_;
  VariableSet leading_to_wrt_;
  VariableMap<Cotangent> cotangents_;
};

}  // namespace

void require_float(const Variable& variable) {
  if (!is_float(variable.dtype())) reject<GradientError>("{} is not a float, so it has no gradient", variable);
}

Variable conform_derivative(const Variable& derivative, const Variable& variable, std::string_view role) {
  require_float(variable);
  return specify_shape(conform(derivative, variable, role), shape(variable));
}

std::vector<Variable> pull_back(std::span<const Seed> seeds, const Variables& wrt, const GradOptions& options) {
  std::vector<Variable> roots;
  for (const Seed& seed : seeds) roots.push_back(seed.variable);
  VariableSet opaque(wrt.begin(), wrt.end());
  opaque.insert(options.consider_constant.begin(), options.consider_constant.end());
  for (const auto& [variable, gradient] : options.known_grads) {
    opaque.insert(variable);
    roots.push_back(variable);
  }
  if (roots.empty()) reject<GradientError>("there is neither a cost nor a known gradient");

  const StableForms forms(roots, std::move(opaque));
  for (const Variable& variable : wrt) {
    require_float(variable);
    if (forms.reaches(variable)) continue;
    complain<GradientError>(options.disconnected_inputs, fmt::format("the cost does not depend on {}", variable));
  }

  ReverseSweep sweep(forms, wrt, options.consider_constant);
  for (const Seed& seed : seeds) {
    if (is_float(seed.variable.dtype())) sweep.seed(seed.variable, seed.cotangent, false);
  }
  for (const auto& [variable, gradient] : options.known_grads) {
    sweep.seed(variable, conform_derivative(gradient, variable, "the known gradient of"), true);
  }
  sweep.run(roots);

  std::vector<Variable> gradients;
  for (const Variable& variable : wrt) {
    const Variable gradient = sweep.cotangent_of(variable).value;
    const bool stays_undefined = options.undefined_if_disconnected && !forms.reaches(variable);
    gradients.push_back(gradient.defined() || stays_undefined ? gradient : zeros_like(variable));
  }
  return gradients;
}

}  // namespace kroton
