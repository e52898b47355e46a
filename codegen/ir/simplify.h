#pragma once

#include "codegen/ir/scalar.h"

namespace kroton::codegen {

/// A simpler expression with exactly the value of `candidate`, or an undefined one if there is none.
/// An expression of constants always becomes a constant, with the bits that native code would compute.
Scalar simplify(Scalar candidate);

}  // namespace kroton::codegen
