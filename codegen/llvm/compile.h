#pragma once

#include <llvm/IR/Module.h>
#include <llvm/Target/TargetMachine.h>

#include <string>

#include "codegen/llvm/module_emitter.h"

namespace kroton::codegen {

/// A module on its way from LLVM IR to a file.
class Compilation {
 public:
  Compilation(const Program& program, const Target& target, const std::function<void(ModuleEmitter&)>& emit);

  llvm::LLVMContext& context() { return context_; }
  /// All that LLVM is told, as bytes. Ask before anything else.
  std::string input() const;
  // Ask for just one of these.
  std::string ir();
  std::string file(llvm::CodeGenFileType type);

 private:
  void optimize();

  const Target& target_;
  Effort effort_;
  std::unique_ptr<llvm::TargetMachine> machine_;
  llvm::LLVMContext context_;
  llvm::Module module_{"kroton", context_};
};

}  // namespace kroton::codegen
