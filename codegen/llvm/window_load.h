#pragma once

// A gather whose positions ascend in small steps, as those of a resampled line do, reads a short *window* of adjacent
// elements. Loading the window and permuting it is several times as fast as loading each element.

#include <llvm/IR/IRBuilder.h>

#include "codegen/target.h"

namespace kroton::codegen {

/// How many elements a window may have, or 0 if the target cannot permute such vectors.
int window_size(const Target& target, DType dtype, int lanes);

/// The elements of `line` at a vector of int64 positions. If those do not lie in a window from the first position to
/// the last, it takes what `one_by_one` emits. Either way it touches no memory outside the positions' range.
llvm::Value* load_through_window(llvm::IRBuilder<>& builder, llvm::Value* line, llvm::Value* positions,
                                 llvm::Type* type, int window, llvm::function_ref<llvm::Value*()> one_by_one);

}  // namespace kroton::codegen
