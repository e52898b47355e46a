#pragma once

// Cuts a module into pieces that threads can compile side by side.

#include <llvm/IR/Module.h>

#include <string>
#include <vector>

namespace kroton::codegen {

/// Moves functions out of the module into further modules, which it returns as bitcode. There are at most `max_pieces`
/// in all, of about equal size, and a small module stays whole.
std::vector<std::string> split_off_pieces(llvm::Module& module, int max_pieces);

}  // namespace kroton::codegen
