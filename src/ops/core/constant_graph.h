#pragma once

// Evaluation of constant graphs, for the ops that need it while a graph is built. The interpreter defines the function.
// It is declared here because ops lie below the interpreter, and may not include its headers.

#include <kroton/tensor.h>
#include <kroton/variable.h>

namespace kroton {

/// The value of a variable that depends on constants alone.
Tensor evaluate_constant_graph(const Variable& variable);

}  // namespace kroton
