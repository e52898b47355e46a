#pragma once

// Ops lie below the interpreter, and need this one thing from it. The interpreter defines it.

#include <kroton/tensor.h>
#include <kroton/variable.h>

namespace kroton {

/// The value of a variable that depends on constants alone.
Tensor evaluate_constant_graph(const Variable& variable);

}  // namespace kroton
