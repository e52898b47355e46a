#pragma once

// The module-wide part of emitting LLVM IR: types, function definitions, outlined math routines and constant tables.

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include <map>
#include <tuple>

#include "codegen/ir/program.h"
#include "codegen/target.h"

namespace kroton::codegen {

/// The state that all the functions of one module have in common.
class ModuleEmitter {
 public:
  ModuleEmitter(llvm::Module& module, const Program& program, const Target& target)
      : module_(module), program_(program), target_(target) {}

  llvm::LLVMContext& context() const { return module_.getContext(); }
  llvm::Module& module() const { return module_; }
  const Target& target() const { return target_; }
  const Program& program() const { return program_; }

  /// A scalar type for one lane, and otherwise a vector type. Bools are bits in registers and bytes in memory.
  llvm::Type* type_of(DType dtype, int lanes) const;
  llvm::Type* memory_type_of(DType dtype, int lanes) const;

  /// A function with an empty entry block.
  llvm::Function* define_function(std::string_view name, llvm::Type* result, llvm::ArrayRef<llvm::Type*> parameters,
                                  llvm::GlobalValue::LinkageTypes linkage = llvm::GlobalValue::InternalLinkage);

  /// The routine as a function of vectors of these arguments' dtypes, emitted on first use.
  llvm::Function* outlined(const Routine& routine, std::span<const Scalar> arguments, int lanes);
  llvm::Constant* address_of(const Table& table);
  /// The address of a new constant array.
  llvm::Constant* define_array(llvm::Constant* elements, std::string_view name);

 private:
  llvm::Module& module_;
  const Program& program_;
  const Target& target_;
  std::map<std::tuple<const Routine*, std::vector<DType>, int>, llvm::Function*> routines_;
  std::map<const Table*, llvm::Constant*> tables_;
};

/// An empty block in the function that the builder is in.
inline llvm::BasicBlock* new_block(llvm::IRBuilder<>& builder) {
  return llvm::BasicBlock::Create(builder.getContext(), "", builder.GetInsertBlock()->getParent());
}

/// Tells LLVM to spend no more on the function than `effort` allows.
void limit_effort(llvm::Function& function, Effort effort);

/// Fills the module with the program's two entries and all that they call.
void emit_program(ModuleEmitter& module);

}  // namespace kroton::codegen
