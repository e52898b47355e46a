#include "solvers/implicit.h"

#include <kroton/derivatives.h>
#include <kroton/elementwise.h>

#include "autodiff/differentiation.h"
#include "autodiff/rules/custom_grad.h"

namespace kroton {
namespace {

/// F at the solution. The rules' inputs are p and then `ok`.
class LinearizedResidual {
 public:
  LinearizedResidual(const Closure& residual, const Variables& inputs, const Variable& solution,
                     const std::vector<bool>& varies)
      : residual_(residual),
        point_(joined({solution}, std::span(inputs).first(inputs.size() - 1))),
        ok_(inputs.back()) {
    for (std::size_t i = 1; i < point_.size(); ++i) {
      if (varies[i - 1] && is_float(point_[i].dtype())) moving_.push_back(i);
    }
  }

  Variables gradients(const Variable& cotangent, const LinearSolver& solver) const {
    Variables all(std::vector<Variable>(point_.size()));
    if (moving_.empty()) return all;
    const Variable multiplier = solve(solver, [&](const Variable& v) { return -pulled({0}, v).front(); }, cotangent);
    const Variables found = pulled(moving_, multiplier);
    for (std::size_t k = 0; k < moving_.size(); ++k) all[moving_[k] - 1] = found[k];
    return all;
  }

  Variables tangents(const Variables& given, const LinearSolver& solver) const {
    if (moving_.empty()) return {Variable()};
    Variables moves;
    for (const std::size_t i : moving_) moves.push_back(given[i - 1]);
    return {solve(solver, [&](const Variable& v) { return -pushed({0}, {v}); }, pushed(moving_, moves))};
  }

 private:
  /// Away from a solution the theorem says nothing.
  Variable solve(const LinearSolver& solver, const VectorFunction& times, const Variable& right_side) const {
    return value_or_failure({solver(times, right_side, std::span(point_).subspan(1)), ok_}, OnFailure::Flag, {});
  }

  Variables pulled(const std::vector<std::size_t>& wrt, const Variable& cotangent) const {
    return on_placeholders(joined(point_, {cotangent}), [&](const Variables& all) {
      return Lop(residual_(all), picked(all, wrt), all.back(), {.disconnected_inputs = Policy::Ignore});
    });
  }

  Variable pushed(const std::vector<std::size_t>& wrt, const Variables& tangents) const {
    return on_placeholders(joined(point_, tangents),
                           [&](const Variables& all) {
                             return Rop(residual_(all), picked(all, wrt), std::span(all).last(wrt.size()),
                                        Policy::Ignore);
                           })
        .front();
  }

  const Closure& residual_;
  /// The arguments of F.
  Variables point_;
  Variable ok_;
  /// The positions of those that the derivative is taken in.
  std::vector<std::size_t> moving_;
};

}  // namespace

Attempt with_implicit_derivatives(const Attempt& attempt, const Closure& residual, const LinearSolver& solver,
                                  OnFailure policy, std::string message) {
  Closure closed = residual;
  closed.captured.clear();  // The rules must not keep the user's graph alive.
  const auto gradient = [=](const Variables& inputs, const Variables& outputs, const Variables& given,
                            const std::vector<bool>& varies) {
    return LinearizedResidual(closed, inputs, outputs.front(), varies).gradients(given.front(), solver);
  };
  const auto forward = [=](const Variables& inputs, const Variables& outputs, const Variables& given,
                           const std::vector<bool>& varies) {
    return LinearizedResidual(closed, inputs, outputs.front(), varies).tangents(given, solver);
  };
  const Variable value =
      policy == OnFailure::Throw ? value_or_failure(attempt, policy, std::move(message)) : attempt.value;
  const DerivativeRules rules{with_whole_masks(gradient), with_whole_masks(forward), true};
  return {with_rules({value}, joined(residual.captured, {attempt.ok}), rules).front(), attempt.ok};
}

}  // namespace kroton
