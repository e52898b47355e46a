#pragma once

// One step of each method for differential equations.

#include <kroton/solvers.h>

namespace kroton {

struct OdeStep {
  Variable next;
  /// An estimate of its error, for each element.
  Variable error;
};

/// From the state `y` at the time `t` to the time `t + h`. `h` may be 0 or negative.
OdeStep take_step(OdeMethod method, const Dynamics& f, const Variable& y, const Variable& t, const Variable& h);
/// The estimate of the error goes as this power of `h`.
int order_of_error(OdeMethod method);

}  // namespace kroton
