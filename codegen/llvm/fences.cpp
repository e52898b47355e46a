#include "codegen/llvm/fences.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>

namespace kroton::codegen {
namespace {

/// LLVM sees an extreme only where it knows that one operand is not NaN.
bool is_never_nan(const llvm::Value* x) { return llvm::isa<llvm::Constant, llvm::SIToFPInst, llvm::UIToFPInst>(x); }

/// Whether LLVM may make a selection of it.
bool may_be_matched(const llvm::Value* x) {
  return llvm::isa<llvm::SelectInst, llvm::UnaryOperator, llvm::CastInst>(x) && !is_never_nan(x);
}

void fence(llvm::SelectInst& selection, const llvm::FCmpInst& comparison, llvm::Value* operand) {
  llvm::IRBuilder<> builder(&selection);
  llvm::Value* const hidden = builder.CreateArithmeticFence(operand, operand->getType());
  llvm::Instruction* const copy = builder.Insert(comparison.clone());
  copy->replaceUsesOfWith(operand, hidden);
  selection.replaceUsesOfWith(operand, hidden);
  selection.setCondition(copy);
}

}  // namespace

void fence_extremes(llvm::Module& module) {
  for (llvm::Function& function : module) {
    for (llvm::Instruction& instruction : llvm::instructions(function)) {
      auto* const selection = llvm::dyn_cast<llvm::SelectInst>(&instruction);
      auto* const comparison =
          selection != nullptr ? llvm::dyn_cast<llvm::FCmpInst>(selection->getCondition()) : nullptr;
      if (comparison == nullptr) continue;
      for (const int arm : {1, 2}) {
        llvm::Value* const operand = selection->getOperand(arm);
        if (may_be_matched(operand) && is_never_nan(selection->getOperand(3 - arm)) &&
            llvm::is_contained(comparison->operands(), operand))
          fence(*selection, *comparison, operand);
      }
    }
  }
}

void remove_fences(llvm::Module& module) {
  for (llvm::Function& function : module) {
    if (function.getIntrinsicID() != llvm::Intrinsic::arithmetic_fence) continue;
    for (llvm::User* const user : llvm::make_early_inc_range(function.users())) {
      user->replaceAllUsesWith(user->getOperand(0));
      llvm::cast<llvm::Instruction>(user)->eraseFromParent();
    }
  }
}

}  // namespace kroton::codegen
