#pragma once

// LLVM's passes and its code generator, set up to take little time.

#include <llvm/IR/Module.h>
#include <llvm/Target/TargetMachine.h>

#include <memory>
#include <string>

#include "codegen/ir/program.h"
#include "codegen/target.h"

namespace kroton::codegen {

/// For one thread at a time. Making a `TargetMachine` takes as long as compiling a small function, so each is kept for
/// the next back end that has the same `slot`.
class BackEnd {
 public:
  BackEnd(const Target& target, Effort effort, std::size_t slot = 0);
  BackEnd(const BackEnd&) = delete;
  BackEnd& operator=(const BackEnd&) = delete;
  ~BackEnd();

  llvm::DataLayout data_layout() const;
  void run_passes(std::string_view pipeline, llvm::Module& module);
  /// The passes that come before the code generator.
  void clean_up(llvm::Module& module);
  std::string compile(llvm::Module& module, llvm::CodeGenFileType type);

  struct Machine;

 private:
  const Target& target_;
  Effort effort_;
  std::size_t slot_;
  std::unique_ptr<Machine> machine_;
};

}  // namespace kroton::codegen
