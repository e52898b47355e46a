#pragma once

// Emits the loops, conditions and writes of a loop nest as LLVM IR, hoisting what is loop-invariant.

#include "codegen/llvm/value_emitter.h"

namespace kroton::codegen {

/// Emits one task of a nest at the builder's position.
void emit_nest(ModuleEmitter& module, llvm::IRBuilder<>& builder, Environment& environment, const Nest& nest,
               llvm::Value* task);

/// Emits what one thread of a GPU's kernel does, at the builder's position.
void emit_thread(ModuleEmitter& module, llvm::IRBuilder<>& builder, Environment& environment,
                 const DeviceKernel& kernel, llvm::Value* task, llvm::Value* thread);

/// Allocates room in the stack frame of the function that the builder is in.
llvm::Value* emit_stack_memory(llvm::IRBuilder<>& builder, llvm::Type* element, std::int64_t count);

/// Emits a loop that runs the body for each int64 from 0 up to but not including `count`.
void emit_count(llvm::IRBuilder<>& builder, llvm::Value* count, llvm::function_ref<void(llvm::Value*)> body);

}  // namespace kroton::codegen
