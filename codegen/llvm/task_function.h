#pragma once

#include "codegen/llvm/value_emitter.h"

namespace kroton::codegen {

/// A `Task`. It gets all that it needs in a frame, in order of first use. It knows no slot or offset, so two that do
/// the same to different buffers come out the same, and are merged.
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
  /// Empty, for the caller to fill and to end.
  llvm::BasicBlock* body;
  std::vector<Parameter> parameters;

 private:
  llvm::Value* fetch(Parameter parameter);

  ModuleEmitter& module_;
  llvm::IRBuilder<> prologue_;
  std::map<Parameter, llvm::Value*> fetched_;
};

}  // namespace kroton::codegen
