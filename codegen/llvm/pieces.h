#pragma once

// Cuts a module into pieces that threads can compile side by side, and that are cached one by one.

#include <llvm/IR/Module.h>

#include <string>
#include <vector>

namespace kroton::codegen {

std::string bitcode_of(const llvm::Module& module);

/// Moves functions out of the module into further modules of about equal size, which it returns as bitcode. A small
/// module stays whole, and only a large one has more pieces than there are threads.
std::vector<std::string> split_off_pieces(llvm::Module& module, int threads);

}  // namespace kroton::codegen
