#pragma once

// Maps the arithmetic opcodes of scalar expressions to LLVM's instructions.

#include <llvm/IR/IRBuilder.h>

#include "codegen/ir/scalar.h"

namespace kroton::codegen {

/// The instruction for a node of plain arithmetic, whose result has `type`.
llvm::Value* emit_arithmetic(llvm::IRBuilder<>& builder, Scalar node, llvm::ArrayRef<llvm::Value*> operands,
                             llvm::Type* type);

}  // namespace kroton::codegen
