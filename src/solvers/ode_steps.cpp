#include "solvers/ode_steps.h"

#include <kroton/derivatives.h>
#include <kroton/elementwise.h>

#include "autodiff/subgraphs/closure.h"
#include "ops/core/promotion.h"
#include "ops/elementwise/scalar_op.h"
#include "solvers/dense.h"

namespace kroton {
namespace {

using Weights = std::initializer_list<double>;

Variable combination(Weights weights, const Variables& stages) {
  Variable total;
  for (auto stage = stages.begin(); const double weight : weights) {
    if (weight != 0) total = total.defined() ? total + weight * *stage : weight * *stage;
    ++stage;
  }
  return total;
}

/// The pair of orders 5 and 4 of Dormand and Prince (1980).
OdeStep dormand_prince(const Dynamics& f, const Variable& y, const Variable& t, const Variable& h) {
  Variables rates{f(y, t)};
  Variable state;
  const auto add_stage = [&](double node, Weights weights) {
    state = y + h * combination(weights, rates);
    rates.push_back(f(state, t + node * h));
  };
  add_stage(1.0 / 5, {1.0 / 5});
  add_stage(3.0 / 10, {3.0 / 40, 9.0 / 40});
  add_stage(4.0 / 5, {44.0 / 45, -56.0 / 15, 32.0 / 9});
  add_stage(8.0 / 9, {19372.0 / 6561, -25360.0 / 2187, 64448.0 / 6561, -212.0 / 729});
  add_stage(1, {9017.0 / 3168, -355.0 / 33, 46732.0 / 5247, 49.0 / 176, -5103.0 / 18656});
  add_stage(1, {35.0 / 384, 0, 500.0 / 1113, 125.0 / 192, -2187.0 / 6784, 11.0 / 84});
  return {
      state,
      h * combination({71.0 / 57600, 0, -71.0 / 16695, 71.0 / 1920, -17253.0 / 339200, 22.0 / 525, -1.0 / 40}, rates)};
}

/// RODAS of Hairer and Wanner, which is L-stable. With J the Jacobian, each stage solves
///
///   (4 I - h J) u[i] = f(y + h sum of a[i][j] u[j], t + node[i] h) + sum of c[i][j] u[j] + d[i] h df/dt
OdeStep rosenbrock(const Dynamics& f, const Variable& y, const Variable& t, const Variable& h) {
  const Variables linearized = on_placeholders({y, t}, [&](const Variables& at) {
    const Variable rate = f(at[0], at[1]);
    // A slope may be infinite at a single point, as that of a square root is. A short step gets past it without.
    const auto if_finite = [](const Variable& slopes) { return where(isfinite(slopes), slopes, 0); };
    return Variables{rate, if_finite(square_jacobian(rate, at[0])),
                     if_finite(Rop(rate, at[1], ones_like(at[1]), Policy::Ignore))};
  });
  const Variable matrix = (y.ndim() == 0 ? Variable(4) : 4 * identity_like(linearized[1])) - h * linearized[1];

  Variables right_sides{linearized[0] + 0.25 * h * linearized[2]};
  Variables stages{divided_by_matrix(right_sides.back(), matrix)};
  Variable state;
  const auto add_stage = [&](double node, double d, Weights a, Weights c) {
    state = y + h * combination(a, stages);
    const Variable known = f(state, t + node * h) + combination(c, stages);
    right_sides.push_back(d != 0 ? known + d * h * linearized[2] : known);
    stages.push_back(divided_by_matrix(right_sides.back(), matrix));
  };
  add_stage(0.386, -0.1043, {1.544}, {-5.6688});
  add_stage(0.21, 0.1035, {0.9466785280815826, 0.2557011698983284}, {-2.430093356833875, -0.2063599157091915});
  add_stage(0.63, -0.0362, {3.314825187068521, 2.896124015972201, 0.9986419139977817},
            {-0.1073529058151375, -9.594562251023355, -20.47028614809616});
  add_stage(1, 0, {1.221224509226641, 6.019134481288629, 12.53708332932087, -0.6878860361058950},
            {7.496443313967647, -10.24680431464352, -33.99990352819905, 11.70890893206160});
  add_stage(1, 0, {1.221224509226641, 6.019134481288629, 12.53708332932087, -0.6878860361058950, 1},
            {8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136, -6.058818238834054});
  // The last two stages are steps of Newton's method on one equation. If the Jacobian is far larger at the start than
  // further on, they gain nothing, and it would damp the estimate of the error along with the step.
  const Variable correction = h * stages.back();
  const Variable rounding = detail::by_precision(y.dtype(), 0x1p-17, 0x1p-46) * abs(y);
  const Variable is_frozen =
      abs(right_sides[5] - right_sides[4]) < 0.1 * abs(right_sides[5]) && abs(correction) > rounding;
  return {state + correction, select(is_frozen, 0.25 * h * right_sides[5], correction)};
}

}  // namespace

OdeStep take_step(OdeMethod method, const Dynamics& f, const Variable& y, const Variable& t, const Variable& h) {
  return method == OdeMethod::Rosenbrock ? rosenbrock(f, y, t, h) : dormand_prince(f, y, t, h);
}

int order_of_error(OdeMethod method) { return method == OdeMethod::Rosenbrock ? 4 : 5; }

}  // namespace kroton
