#pragma once

// Drives LLVM for one module: emits the IR, verifies it, runs the clean-up passes, and writes assembly or object code.

#include <llvm/IR/Module.h>
#include <llvm/Target/TargetMachine.h>

#include <string>
#include <vector>

#include "codegen/jit.h"
#include "codegen/llvm/back_end.h"
#include "codegen/llvm/module_emitter.h"
#include "codegen/llvm/pieces.h"

namespace kroton::codegen {

/// Throws `TooLateToCompile` once `main` has ended.
void check_not_exiting();

/// A module on its way from LLVM IR to a file.
class Compilation {
 public:
  Compilation(const Program& program, const Target& target, const std::function<void(ModuleEmitter&)>& emit);

  llvm::LLVMContext& context() { return context_; }
  /// Everything that LLVM is given, as bytes, for use as a cache key. Call this before `ir` or `file`, which change the
  /// module.
  std::string input() const { return input_with(bitcode_of(module_)); }
  // Call only one of these three.
  std::string ir();
  std::string file(llvm::CodeGenFileType type);
  /// Object files that are to be linked together. A large module is compiled in pieces, on up to this many threads.
  /// Each piece has its own entry in the cache, if there is one.
  std::vector<std::string> objects(int threads, ObjectCache* cache);

 private:
  std::string input_with(std::string_view bitcode) const;
  void prepare();

  const Target& target_;
  Effort effort_;
  BackEnd back_end_;
  llvm::LLVMContext context_;
  llvm::Module module_{"kroton", context_};
};

}  // namespace kroton::codegen
