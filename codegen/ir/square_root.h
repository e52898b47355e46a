#pragma once

// A square root in software, built from plain arithmetic.

#include "codegen/ir/scalar.h"

namespace kroton::codegen {

/// The correctly rounded square root of a float64, for a target that lacks the instruction.
extern const Routine square_root_routine;

}  // namespace kroton::codegen
