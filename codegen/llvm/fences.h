#pragma once

// LLVM's InstCombine recognises a selection such as `x > 0 ? x : 0` as a maximum. If x is a maximum with 0 too, it
// drops the second one, although the two may treat NaN differently. So while it runs, x is hidden behind a fence.

#include <llvm/IR/Module.h>

namespace kroton::codegen {

void fence_extremes(llvm::Module& module);
void remove_fences(llvm::Module& module);

}  // namespace kroton::codegen
