#include "codegen/llvm/instructions.h"

#include <kroton/errors.h>
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicsX86.h>

namespace kroton::codegen {
namespace {

using llvm::Value;

Value* emit_on_floats(llvm::IRBuilder<>& builder, Opcode opcode, llvm::ArrayRef<Value*> x) {
  const auto intrinsic = [&](llvm::Intrinsic::ID id) { return builder.CreateIntrinsic(id, {x[0]->getType()}, x); };
  // clang-format off
  switch (opcode) {
    case Opcode::Add:    return builder.CreateFAdd(x[0], x[1]);
    case Opcode::Sub:    return builder.CreateFSub(x[0], x[1]);
    case Opcode::Mul:    return builder.CreateFMul(x[0], x[1]);
    case Opcode::Div:    return builder.CreateFDiv(x[0], x[1]);
    case Opcode::Neg:    return builder.CreateFNeg(x[0]);
    case Opcode::MulAdd: return intrinsic(llvm::Intrinsic::fma);
    case Opcode::Abs:    return intrinsic(llvm::Intrinsic::fabs);
    case Opcode::Sqrt:   return intrinsic(llvm::Intrinsic::sqrt);
    case Opcode::Floor:  return intrinsic(llvm::Intrinsic::floor);
    case Opcode::Ceil:   return intrinsic(llvm::Intrinsic::ceil);
    case Opcode::Trunc:  return intrinsic(llvm::Intrinsic::trunc);
    case Opcode::Rint:   return intrinsic(llvm::Intrinsic::roundeven);
    case Opcode::Lt:     return builder.CreateFCmpOLT(x[0], x[1]);
    case Opcode::Le:     return builder.CreateFCmpOLE(x[0], x[1]);
    case Opcode::Eq:     return builder.CreateFCmpOEQ(x[0], x[1]);
    case Opcode::Ne:     return builder.CreateFCmpUNE(x[0], x[1]);
    default:             throw InternalError("an opcode has no instruction for floats");
  }
  // clang-format on
}

Value* emit_on_integers(llvm::IRBuilder<>& builder, Opcode opcode, llvm::ArrayRef<Value*> x, bool is_signed) {
  // clang-format off
  switch (opcode) {
    case Opcode::Add: return builder.CreateAdd(x[0], x[1]);
    case Opcode::Sub: return builder.CreateSub(x[0], x[1]);
    case Opcode::Mul: return builder.CreateMul(x[0], x[1]);
    case Opcode::Div: return is_signed ? builder.CreateSDiv(x[0], x[1]) : builder.CreateUDiv(x[0], x[1]);
    case Opcode::Rem: return is_signed ? builder.CreateSRem(x[0], x[1]) : builder.CreateURem(x[0], x[1]);
    case Opcode::Neg: return builder.CreateNeg(x[0]);
    case Opcode::And: return builder.CreateAnd(x[0], x[1]);
    case Opcode::Or:  return builder.CreateOr(x[0], x[1]);
    case Opcode::Xor: return builder.CreateXor(x[0], x[1]);
    case Opcode::Shl: return builder.CreateShl(x[0], x[1]);
    case Opcode::Shr: return is_signed ? builder.CreateAShr(x[0], x[1]) : builder.CreateLShr(x[0], x[1]);
    case Opcode::Lt:  return is_signed ? builder.CreateICmpSLT(x[0], x[1]) : builder.CreateICmpULT(x[0], x[1]);
    case Opcode::Le:  return is_signed ? builder.CreateICmpSLE(x[0], x[1]) : builder.CreateICmpULE(x[0], x[1]);
    case Opcode::Eq:  return builder.CreateICmpEQ(x[0], x[1]);
    case Opcode::Ne:  return builder.CreateICmpNE(x[0], x[1]);
    default:          throw InternalError("an opcode has no instruction for integers");
  }
  // clang-format on
}

Value* emit_cast(llvm::IRBuilder<>& builder, Value* x, DType from, DType to, llvm::Type* type) {
  const auto how = llvm::CastInst::getCastOpcode(x, is_signed_integer(from), type, is_signed_integer(to));
  Value* const result = builder.CreateCast(how, x, type);
  // For a float that is out of range, LLVM's result is poison. Freezing turns the poison into an unspecified value.
  return is_float(from) && !is_float(to) ? builder.CreateFreeze(result) : result;
}

/// For vectors of 4, 8 or 16 words.
Value* emit_byte_products(llvm::IRBuilder<>& builder, llvm::ArrayRef<Value*> x, unsigned lanes) {
  const llvm::Intrinsic::ID id = lanes == 16  ? llvm::Intrinsic::x86_avx512_vpdpbusd_512
                                 : lanes == 8 ? llvm::Intrinsic::x86_avx512_vpdpbusd_256
                                              : llvm::Intrinsic::x86_avx512_vpdpbusd_128;
  // Some releases of LLVM take the factors as words, and some as bytes.
  llvm::Type* const factor = llvm::Intrinsic::getType(builder.getContext(), id)->getParamType(1);
  return builder.CreateIntrinsic(x[2]->getType(), id,
                                 {x[2], builder.CreateBitCast(x[0], factor), builder.CreateBitCast(x[1], factor)});
}

/// LLVM makes one instruction of this where the target has one, such as `pmaddwd`.
Value* emit_pair_products(llvm::IRBuilder<>& builder, llvm::ArrayRef<Value*> x, unsigned lanes) {
  const auto halves = [&](Value* words) {
    return builder.CreateSExt(builder.CreateBitCast(words, llvm::FixedVectorType::get(builder.getInt16Ty(), 2 * lanes)),
                              llvm::FixedVectorType::get(builder.getInt32Ty(), 2 * lanes));
  };
  Value* const products = builder.CreateMul(halves(x[0]), halves(x[1]));
  const auto every_other = [&](unsigned first) {
    return builder.CreateShuffleVector(products, llvm::createStrideMask(first, 2, lanes));
  };
  return builder.CreateAdd(builder.CreateAdd(every_other(0), every_other(1)), x[2]);
}

}  // namespace

Value* emit_arithmetic(llvm::IRBuilder<>& builder, Scalar node, llvm::ArrayRef<Value*> operands, llvm::Type* type) {
  const DType from = node.operand(0).dtype();
  if (node.opcode() == Opcode::Select) return builder.CreateSelect(operands[0], operands[1], operands[2]);
  if (node.opcode() == Opcode::DotAdd) {
    const unsigned lanes = llvm::cast<llvm::FixedVectorType>(type)->getNumElements();
    return node.payload() == 4 ? emit_byte_products(builder, operands, lanes)
                               : emit_pair_products(builder, operands, lanes);
  }
  if (node.opcode() == Opcode::Bitcast) return builder.CreateBitCast(operands[0], type);
  if (node.opcode() == Opcode::Cast) return emit_cast(builder, operands[0], from, node.dtype(), type);
  return is_float(from) ? emit_on_floats(builder, node.opcode(), operands)
                        : emit_on_integers(builder, node.opcode(), operands, is_signed_integer(from));
}

}  // namespace kroton::codegen
