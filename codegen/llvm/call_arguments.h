#pragma once

// The addresses that a subprogram is called with. As instructions they would be most of a caller's code, and LLVM would
// try to keep each in a register from one call to the next. So they are listed as data, and one loop looks them up.

#include <llvm/IR/IRBuilder.h>

#include "codegen/llvm/module_emitter.h"

namespace kroton::codegen {

/// What the caller's buffers are found through. `arguments` is null outside a subprogram.
struct AddressSources {
  llvm::Value* table;
  llvm::Value* arguments;
  llvm::Value* symbols;
  llvm::Value* arena;
};

class CallArguments {
 public:
  /// Notes that a word of the frame is to be the buffer's address. It returns false if no list can describe that.
  bool try_add(int position, const Buffer& root);
  void store(ModuleEmitter& module, llvm::IRBuilder<>& builder, llvm::Value* frame,
             const AddressSources& sources) const;

 private:
  std::vector<std::uint64_t> words_;
};

}  // namespace kroton::codegen
