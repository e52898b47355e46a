#pragma once

// Constant folding and exact algebraic identities, which `ScalarPool` applies to every node as the node is built.

#include "codegen/ir/scalar.h"

namespace kroton::codegen {

/// A simpler expression with exactly the value of `candidate`, or an undefined scalar if there is none.
/// An expression of constants always becomes a constant, with the bits that native code would compute.
Scalar simplify(Scalar candidate);

}  // namespace kroton::codegen
