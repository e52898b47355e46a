#pragma once

// The LLVM function that runs one task of a nest, and the layout of the frame that holds its arguments.

#include "codegen/llvm/value_emitter.h"

namespace kroton::codegen {

/// A function with the signature of `Task`. It gets everything that it needs in a frame, in order of first use. The
/// function knows no table slot or arena offset. So two functions that do the same work on different buffers are
/// identical, and LLVM merges them.
class TaskFunction final : public Environment {
 public:
  struct Parameter {
    enum class Kind : std::uint8_t { Buffer, Symbol, AllSymbols };
    Kind kind;
    int id;
    friend auto operator<=>(const Parameter&, const Parameter&) = default;
  };

  TaskFunction(ModuleEmitter& module, std::string_view name, Effort effort);

  llvm::Value* address_of(BufferId buffer) override;
  llvm::Value* value_of(int symbol) override { return fetch({Parameter::Kind::Symbol, symbol}); }
  llvm::Value* all_symbols() { return fetch({Parameter::Kind::AllSymbols, 0}); }

  llvm::Function* function;
  /// An empty block, which the caller fills and terminates.
  llvm::BasicBlock* body;
  std::vector<Parameter> parameters;

 private:
  llvm::Value* fetch(Parameter parameter);

  ModuleEmitter& module_;
  llvm::IRBuilder<> prologue_;
  std::map<Parameter, llvm::Value*> fetched_;
};

}  // namespace kroton::codegen
