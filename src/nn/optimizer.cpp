// The base class of optimisers, which holds their state and builds their updates, and gradient clipping.

#include <kroton/elementwise.h>
#include <kroton/grad.h>
#include <kroton/graph.h>
#include <kroton/losses.h>
#include <kroton/nn/optimizers.h>
#include <kroton/reductions.h>
#include <kroton/scan.h>
#include <kroton/shaping.h>

#include <algorithm>
#include <unordered_set>

#include "nn/checks.h"

namespace kroton::nn {

Optimizer::Optimizer(std::string_view name, NamedList parameters, double rate, const std::vector<std::string>& slots,
                     Location where)
    : name_(name), parameters_(std::move(parameters)) {
  const CallSite site(where, name_);
  if (parameters_.empty()) refuse<ValueError>("there are no parameters");
  require_not_negative("the rate", rate);
  rate_ = shared(rate, "rate");
  steps_taken_ = shared(std::int64_t{0}, "step");
  state_ = {rate_, steps_taken_};

  std::unordered_set<const Apply*> variables;
  std::unordered_set<std::string> names;
  for (auto& [path, variable] : parameters_) {
    require_float(variable);
    if (!variables.insert(&variable.node()).second)
      refuse<ValueError>("the parameter {} is listed twice", CallSite::describe(variable));
    // A variable from outside a model may have no name, and two models may use the same name.
    while (path.empty() || !names.insert(path).second) path += fmt::format("#{}", slots_.size());

    const Tensor zeros = Tensor::zeros(variable.get_shape(), variable.dtype());
    std::vector<Shared>& own = slots_.emplace_back();
    for (const std::string& slot : slots) own.push_back(shared(zeros, fmt::format("{}.{}", path, slot)));
    state_.insert(state_.end(), own.begin(), own.end());
  }
}

Updates Optimizer::minimize(const Operand& loss) const {
  const CallSite site(loss, name_);
  return updates(grad(loss, parameters_));
}

Updates Optimizer::updates(const Variables& gradients, Location where) const {
  const CallSite site(where, name_);
  if (gradients.size() != parameters_.size())
    refuse<ValueError>("there are {} gradients for {} parameters", gradients.size(), parameters_.size());

  const Variable number = steps_taken_ + 1;
  Updates updates{{steps_taken_, number}};
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    const auto& [path, parameter] = parameters_[i];
    if (gradients[i].dtype() != parameter.dtype()) {
      refuse<TypeError>("{} is {}, and its gradient {} is not", path, name_of(parameter.dtype()),
                        CallSite::describe(gradients[i]));
    }
    const Step step{parameter, with_shape(gradients[i], shape(parameter), path), rate_, cast(number, DType::Float64)};
    Variables slots;
    for (const Shared& slot : slots_[i]) slots.push_back(with_shape(slot, shape(parameter), path));
    updates.emplace_back(parameter, next_value(step, slots));
    for (std::size_t slot = 0; slot < slots_[i].size(); ++slot) updates.emplace_back(slots_[i][slot], slots.at(slot));
  }
  return updates;
}

void Optimizer::set_rate(double rate, Location where) const {
  const CallSite site(where, "set_rate");
  require_not_negative("the rate", rate);
  rate_.set_value(rate);
}

Variable global_norm(const Variables& gradients, Location where) {
  const CallSite site(where, "global_norm");
  // The squares of an exploding float32 gradient would overflow, just when clipping matters. In float64 those squares
  // cannot overflow, which saves the extra sweep that `norm` makes to find a scale.
  Variable narrow_squares = constant(0.0);
  Variables norms;
  for (const Variable& gradient : gradients) {
    if (gradient.dtype() == DType::Float64) {
      norms.push_back(norm(gradient));
    } else {
      narrow_squares += sum(square(cast(gradient, DType::Float64)));
    }
  }
  norms.push_back(kroton::where(narrow_squares == 0, 0, sqrt(narrow_squares)));
  return norms.size() == 1 ? norms[0] : norm(stack(norms));
}

std::vector<Variable> clip_by_norm(const Variables& gradients, double limit, Location where) {
  const CallSite site(where, "clip_by_norm");
  require_positive("the limit", limit);
  const Variable length = global_norm(gradients) + 1e-6;
  Variable divisor = kroton::where(length <= limit, 1, length);
  Variable unit = 1;
  // The norm of finite float64 gradients can overflow. In that case the gradients are measured in a larger unit.
  if (std::ranges::count(gradients, DType::Float64, &Variable::dtype) > 0) {
    constexpr double shrinking = 0x1p-32;
    Variables shrunk;
    for (const Variable& gradient : gradients) shrunk.push_back(gradient * shrinking);
    const std::vector<Variable> chosen = ifelse(isinf(length), {global_norm(shrunk), shrinking}, {divisor, 1.0});
    divisor = chosen[0];
    unit = chosen[1];
  }
  const Variable factor = kroton::where(length <= limit, 1, constant(limit));
  std::vector<Variable> clipped;
  for (const Variable& gradient : gradients) {
    require_float(gradient);
    // The ratio of `factor` to `divisor` could underflow in a float32 gradient's own dtype.
    clipped.push_back(gradient.dtype() == DType::Float64
                          ? gradient * unit / divisor * factor
                          : cast(cast(gradient, DType::Float64) * (factor / divisor * unit), gradient.dtype()));
  }
  return clipped;
}

}  // namespace kroton::nn
