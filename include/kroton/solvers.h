#pragma once

// Solvers for equations and for differential equations. Each takes a C++ function, and calls it once to build its
// graph. That function may use any variable from outside, and the solution has derivatives of every order in those
// variables. The solvers are ordinary graph, so they can be nested, vectorised, saved and exported.
//
// A solver that does not converge makes the call throw a ValueError. Its `try_` form gives its last estimate and a
// false `ok` instead, and the derivatives of that estimate are NaN.

#include <kroton/linalg.h>
#include <kroton/variable.h>

#include <functional>
#include <optional>

namespace kroton {

/// Its result has the dtype and the shape of its argument.
using VectorFunction = std::function<Variable(const Variable& x)>;

struct RootOptions {
  /// The solver stops when the error that it estimates is under atol + rtol |x| in every element. Both are 1e-10 by
  /// default, or 1e-5 in float32.
  std::optional<double> rtol{};
  std::optional<double> atol{};
  /// The default is 200 for `find_root`, and 10,000 for `fixed_point`.
  std::optional<std::int64_t> max_iterations{};
};

/// An x at which `f(x)` is 0, by Newton's method from `guess`. A step is halved until it reduces the norm of `f`.
/// The Jacobian is dense, so for many separate equations use `vectorize` on the solution of one.
Variable find_root(const VectorFunction& f, const Operand& guess, const RootOptions& options = {});
Attempt try_find_root(const VectorFunction& f, const Operand& guess, const RootOptions& options = {});

/// An x that equals `f(x)`, by applying `f` over and over. Near the solution, `f` must bring points closer together.
Variable fixed_point(const VectorFunction& f, const Operand& guess, const RootOptions& options = {});
Attempt try_fixed_point(const VectorFunction& f, const Operand& guess, const RootOptions& options = {});

struct ConjugateGradientOptions {
  /// Zeros by default.
  Variable guess{};
  /// A symmetric positive definite operator that is close to the inverse.
  VectorFunction preconditioner{};
  /// The solver stops when the residual's norm is at most this times the norm of `b`. The default is as for a root.
  std::optional<double> rtol{};
  /// By default 10 times the number of elements.
  std::optional<std::int64_t> max_iterations{};
};

/// The x for which `apply(x)` is `b`. The operator must be linear, symmetric and positive definite.
Variable conjugate_gradient(const VectorFunction& apply, const Operand& b,
                            const ConjugateGradientOptions& options = {});
Attempt try_conjugate_gradient(const VectorFunction& apply, const Operand& b,
                               const ConjugateGradientOptions& options = {});

enum class OdeMethod : std::uint8_t {
  DormandPrince,  ///< Explicit, of order 5.
  Rosenbrock,     ///< Linearly implicit, of order 4, for stiff systems. Each step factorises a dense Jacobian.
};

struct OdeOptions {
  OdeMethod method = OdeMethod::DormandPrince;
  /// Each step keeps its error under atol + rtol |y|, as a root mean square. So do the derivatives, taken together.
  /// Both are 1e-8 by default, or 1e-5 in float32.
  std::optional<double> rtol{};
  std::optional<double> atol{};
  /// Between one time and the next.
  std::int64_t max_steps = 100'000;
};

/// The rate of change of the state `y` at the scalar time `t`.
using Dynamics = std::function<Variable(const Variable& y, const Variable& t)>;

/// The state at each of `times`, along a new first axis, if it is `initial` at the first time. The times may go
/// backwards, and may repeat.
Variable odeint(const Dynamics& f, const Operand& initial, const Operand& times, const OdeOptions& options = {});
/// After a failure the states are NaN.
Attempt try_odeint(const Dynamics& f, const Operand& initial, const Operand& times, const OdeOptions& options = {});

}  // namespace kroton
