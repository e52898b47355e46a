#pragma once

// Gradients of a scalar cost, and ops that change how a gradient flows back.

#include <kroton/config.h>
#include <kroton/shared.h>
#include <kroton/variable.h>

#include <functional>
#include <initializer_list>
#include <utility>
#include <vector>

namespace kroton {

struct GradOptions {
  /// No gradient flows back through these variables.
  Variables consider_constant{};
  /// Pairs of a variable and the gradient to use for it, in place of the gradient that the cost would give it.
  /// If this list is not empty, the cost may be left undefined.
  List<std::pair<Variable, Variable>> known_grads{};
  /// What happens for a variable that the cost does not depend on: a GradientError, or a gradient of zeros with or
  /// without a warning.
  Policy disconnected_inputs = Policy::Raise;
  /// Return an undefined `Variable` for such a variable, in place of zeros.
  bool undefined_if_disconnected = false;
};

/// The gradient of a scalar `cost` with respect to each float variable in `wrt`, with that variable's dtype and shape.
/// The result is an ordinary graph, and can be differentiated again.
std::vector<Variable> grad(const Operand& cost, const Variables& wrt, const GradOptions& options = {});

inline std::vector<Variable> grad(const Operand& cost, std::initializer_list<Variable> wrt,
                                  const GradOptions& options = {}) {
  return grad(cost, Variables(wrt), options);
}

inline Variable grad(const Operand& cost, const Variable& wrt, const GradOptions& options = {}) {
  return grad(cost, Variables(wrt), options).front();
}

/// The value of `x`, with a gradient of zero.
Variable stop_gradient(const Operand& x);
/// Theano's name for `stop_gradient`.
inline Variable zero_grad(const Operand& x) { return stop_gradient(x); }

/// The value of `x`, whose gradient is clipped elementwise on its way back.
Variable grad_clip(const Operand& x, double low, double high);

/// Given the inputs, the output and the output's gradient, returns a gradient for each input. An undefined `Variable`
/// means zero.
using GradientRule =
    std::function<Variables(const Variables& inputs, const Variable& output, const Variable& gradient)>;

/// Given the inputs, the output and a tangent for each input, returns the output's tangent. An undefined `Variable`
/// means zero.
using ForwardRule = std::function<Variable(const Variables& inputs, const Variable& output, const Variables& tangents)>;

/// The value of `output`, whose gradient goes to `inputs` by `rule` and nowhere else.
/// Forward mode uses `forward` if it is given, and otherwise the transpose of `rule`.
/// The rules must build on their arguments alone, since they may be applied to a copy of the graph.
Variable custom_grad(const Operand& output, const Variables& inputs, GradientRule rule, ForwardRule forward = {});

}  // namespace kroton
