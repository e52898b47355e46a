#include "codegen/llvm/window_load.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicsX86.h>

#include "codegen/llvm/module_emitter.h"

namespace kroton::codegen {
namespace {

using llvm::Value;

/// `window` has one or two vectors of integers, and `choices` one.
Value* permuted(llvm::IRBuilder<>& builder, Value* window, Value* choices, unsigned lanes) {
  llvm::Type* const type = choices->getType();
  if (window->getType() == type)
    return builder.CreateIntrinsic(type, llvm::Intrinsic::x86_avx2_permd, {window, choices});
  const auto half = [&](unsigned first) {
    return builder.CreateShuffleVector(window, llvm::createSequentialMask(first, lanes, 0));
  };
  return builder.CreateIntrinsic(
      type, lanes == 16 ? llvm::Intrinsic::x86_avx512_vpermi2var_d_512 : llvm::Intrinsic::x86_avx512_vpermi2var_q_512,
      {half(0), choices, half(lanes)});
}

}  // namespace

int window_size(const Target& target, DType dtype, int lanes) {
  if (size_of(dtype) >= 4 && size_of(dtype) * lanes == 64 && target.has_masked_bytes) return 2 * lanes;
  return size_of(dtype) == 4 && lanes == 8 && target.has_masked_loads ? lanes : 0;
}

Value* load_through_window(llvm::IRBuilder<>& builder, Value* line, Value* positions, llvm::Type* type, int window,
                           llvm::function_ref<Value*()> one_by_one) {
  const unsigned lanes = llvm::cast<llvm::FixedVectorType>(type)->getNumElements();
  Value* const first = builder.CreateExtractElement(positions, std::uint64_t{0});
  Value* const span = builder.CreateSub(builder.CreateExtractElement(positions, lanes - 1), first);
  Value* const distances = builder.CreateSub(positions, builder.CreateVectorSplat(lanes, first));
  Value* const fits = builder.CreateAnd(
      builder.CreateICmpULT(span, builder.getInt64(window)),
      builder.CreateAndReduce(builder.CreateICmpULE(distances, builder.CreateVectorSplat(lanes, span))));
  llvm::BasicBlock* const near = new_block(builder);
  llvm::BasicBlock* const far = new_block(builder);
  llvm::BasicBlock* const after = new_block(builder);
  builder.CreateCondBr(fits, near, far);

  builder.SetInsertPoint(near);
  llvm::Type* const word = builder.getIntNTy(type->getScalarSizeInBits());
  Value* const one = builder.getInt64(1);
  Value* const bits = builder.CreateSub(builder.CreateShl(one, builder.CreateAdd(span, one)), one);
  Value* const mask = builder.CreateBitCast(builder.CreateTrunc(bits, builder.getIntNTy(window)),
                                            llvm::FixedVectorType::get(builder.getInt1Ty(), window));
  llvm::Type* const window_type = llvm::FixedVectorType::get(word, window);
  Value* const loaded = builder.CreateMaskedLoad(window_type, builder.CreateGEP(word, line, first),
                                                 llvm::Align(word->getIntegerBitWidth() / 8), mask,
                                                 llvm::Constant::getNullValue(window_type));
  Value* const choices = builder.CreateTrunc(distances, llvm::FixedVectorType::get(word, lanes));
  Value* const together = builder.CreateBitCast(permuted(builder, loaded, choices, lanes), type);
  builder.CreateBr(after);

  builder.SetInsertPoint(far);
  Value* const apart = one_by_one();
  builder.CreateBr(after);

  builder.SetInsertPoint(after);
  llvm::PHINode* const result = builder.CreatePHI(type, 2);
  result->addIncoming(together, near);
  result->addIncoming(apart, far);
  return result;
}

}  // namespace kroton::codegen
