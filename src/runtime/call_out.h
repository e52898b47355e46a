#pragma once

// Call-outs: generated code calls back into an op's `evaluate` if the op has no kernel, as a user's callback has none.

#include <kroton/graph.h>

#include "codegen/abi.h"

namespace kroton {

/// Runs a node's `evaluate` on behalf of generated code, on the memory that the frame describes.
void evaluate_on_frame(const Apply& node, const codegen::FrameWord* frame);

}  // namespace kroton
