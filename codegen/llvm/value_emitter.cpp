#include "codegen/llvm/value_emitter.h"

#include <llvm/IR/MDBuilder.h>

#include <numeric>

#include "codegen/ir/arithmetic.h"
#include "codegen/llvm/instructions.h"

namespace kroton::codegen {
namespace {

using llvm::Value;

bool varies_by_lane(Scalar expression) { return contains(expression.axes(), lane_axis); }

}  // namespace

ValueEmitter::Scope::~Scope() {
  while (values_.history_.size() > mark_) {
    values_.values_.erase(values_.history_.back());
    values_.history_.pop_back();
  }
}

void ValueEmitter::bind(Scalar expression, int lanes, Value* value) {
  const Key key{expression.node(), lanes};
  history_.push_back(key);
  values_[key] = value;
}

Value* ValueEmitter::emit(Scalar expression, int lanes) {
  if (Value* known = values_.lookup({expression.node(), lanes})) return known;
  Value* const value = lanes > 1 && !varies_by_lane(expression) ? builder_.CreateVectorSplat(lanes, emit(expression))
                                                                : compute(expression, lanes);
  bind(expression, lanes, value);
  return value;
}

void ValueEmitter::hoist(Scalar expression, int lanes, AxisSet fixed, llvm::DenseSet<Key>& visited) {
  if (expression.is_constant() || !visited.insert({expression.node(), lanes}).second) return;
  if ((expression.axes() & ~fixed) == 0) {
    emit(expression, lanes);
    return;
  }
  if (!varies_by_lane(expression)) lanes = 1;
  if (expression.accesses_buffer()) lanes = offset_lanes(expression.operand(0), lanes);
  for (const Scalar operand : expression.operands()) hoist(operand, lanes, fixed, visited);
}

Value* ValueEmitter::compute(Scalar node, int lanes) {
  switch (node.opcode()) {
    case Opcode::Constant:
      return constant(node);
    case Opcode::Symbol:
      return environment_->value_of(static_cast<int>(node.payload()));
    case Opcode::Index: {
      // Loops bind the indices of their own axes, so this index is the lane.
      std::vector<std::uint64_t> ramp(lanes);
      std::iota(ramp.begin(), ramp.end(), std::uint64_t{0});
      return lanes == 1 ? builder_.getInt64(0) : llvm::ConstantDataVector::get(module_.context(), ramp);
    }
    case Opcode::Load:
    case Opcode::Reload:
      return load(environment_->address_of(node.buffer()), node.dtype(), node.operand(0), lanes);
    case Opcode::Lookup:
      return load(module_.address_of(node.table()), node.dtype(), node.operand(0), lanes);
    case Opcode::Call:
      if (node.routine().emission == Routine::Emission::Inline && effort_ == Effort::Full) {
        return emit(node.routine().body(node.operands()), lanes);
      }
      return call(node.routine(), node.operands(), lanes);
    case Opcode::Converge:
      return converge(node, lanes);
    case Opcode::Rarely:
      return rarely(node, lanes);
    default: {
      llvm::SmallVector<Value*, 3> operands;
      for (const Scalar operand : node.operands()) operands.push_back(emit(operand, lanes));
      return emit_arithmetic(builder_, node, operands, module_.type_of(node.dtype(), lanes));
    }
  }
}

Value* ValueEmitter::constant(Scalar node) {
  const int width = node.dtype() == DType::Bool ? 1 : 8 * size_of(node.dtype());
  return builder_.CreateBitCast(builder_.getIntN(width, node.payload()), module_.type_of(node.dtype(), 1));
}

Value* ValueEmitter::call(const Routine& routine, std::span<const Scalar> arguments, int lanes, Value* first) {
  llvm::SmallVector<Value*, 3> values;
  for (const Scalar argument : arguments) values.push_back(emit(argument, lanes));
  if (first != nullptr) values.front() = first;
  return builder_.CreateCall(module_.outlined(routine, arguments, lanes), values);
}

Value* ValueEmitter::any_lane(Value* condition) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(condition->getType());
  if (vector == nullptr) return condition;
  return builder_.CreateIsNotNull(builder_.CreateBitCast(condition, builder_.getIntNTy(vector->getNumElements())));
}

Value* ValueEmitter::converge(Scalar node, int lanes) {
  for (const Scalar operand : node.operands()) emit(operand, lanes);
  llvm::BasicBlock* const before = builder_.GetInsertBlock();
  llvm::BasicBlock* const step = new_block(builder_);
  llvm::BasicBlock* const after = new_block(builder_);
  builder_.CreateBr(step);

  builder_.SetInsertPoint(step);
  llvm::PHINode* const state = builder_.CreatePHI(module_.type_of(node.dtype(), lanes), 2);
  Value* const next = call(node.routine(), node.operands(), lanes, state);
  state->addIncoming(emit(node.operand(0), lanes), before);
  state->addIncoming(next, step);
  llvm::Type* const bits = module_.type_of(integer_dtype(size_of(node.dtype()), true), lanes);
  Value* const changed = builder_.CreateICmpNE(builder_.CreateBitCast(next, bits), builder_.CreateBitCast(state, bits));
  builder_.CreateCondBr(any_lane(changed), step, after);
  builder_.SetInsertPoint(after);
  return next;
}

Value* ValueEmitter::rarely(Scalar node, int lanes) {
  for (const Scalar operand : node.operands()) emit(operand, lanes);
  Value* const condition = emit(node.operand(0), lanes);
  Value* const usual = emit(node.operand(1), lanes);
  llvm::BasicBlock* const before = builder_.GetInsertBlock();
  llvm::BasicBlock* const rare = new_block(builder_);
  llvm::BasicBlock* const after = new_block(builder_);
  builder_.CreateCondBr(any_lane(condition), rare, after,
                        llvm::MDBuilder(module_.context()).createUnlikelyBranchWeights());

  builder_.SetInsertPoint(rare);
  Value* const mixed = builder_.CreateSelect(condition, call(node.routine(), node.operands().subspan(2), lanes), usual);
  builder_.CreateBr(after);

  builder_.SetInsertPoint(after);
  llvm::PHINode* const result = builder_.CreatePHI(usual->getType(), 2);
  result->addIncoming(usual, before);
  result->addIncoming(mixed, rare);
  return result;
}

std::optional<Scalar> ValueEmitter::lane_stride(Scalar offset) {
  const auto [entry, is_new] = lane_strides_.try_emplace(offset.node());
  if (is_new) entry->second = stride_along(offset, lane_axis);
  return entry->second;
}

int ValueEmitter::offset_lanes(Scalar offset, int lanes) { return lanes == 1 || lane_stride(offset) ? 1 : lanes; }

bool ValueEmitter::runs_backwards(Scalar offset, int lanes) {
  const std::optional<Scalar> stride = lanes > 1 ? lane_stride(offset) : std::nullopt;
  return stride && stride->as_integer() == -1;
}

std::vector<Value*> ValueEmitter::addresses(Value* base, DType dtype, Scalar offset, int lanes) {
  const auto element = [&](Value* from, Value* steps) {
    return builder_.CreateGEP(module_.memory_type_of(dtype, 1), from, steps);
  };
  std::vector<Value*> result;
  if (offset_lanes(offset, lanes) > 1) {
    Value* const offsets = emit(offset, lanes);
    for (int lane = 0; lane < lanes; ++lane)
      result.push_back(element(base, builder_.CreateExtractElement(offsets, lane)));
    return result;
  }
  Value* const first = element(base, emit(offset));
  if (runs_backwards(offset, lanes)) return {element(first, builder_.getInt64(1 - lanes))};
  const std::optional<Scalar> stride = lanes > 1 ? lane_stride(offset) : std::nullopt;
  if (!stride || stride->as_integer() == 1) return {first};
  for (int lane = 0; lane < lanes; ++lane) result.push_back(element(first, emit(*stride * lane)));
  return result;
}

Value* ValueEmitter::load(Value* base, DType dtype, Scalar offset, int lanes) {
  const llvm::Align alignment(size_of(dtype));
  const std::vector<Value*> from = addresses(base, dtype, offset, lanes);
  llvm::Type* const type = module_.memory_type_of(dtype, lanes);
  // Fast instruction selection would fold a scalar's load into an operand of 16 bytes, and read past the buffer's end.
  // A volatile load is not folded.
  const bool is_volatile = effort_ == Effort::Minimal;
  Value* value = llvm::PoisonValue::get(type);
  if (from.size() == 1) {
    value = builder_.CreateAlignedLoad(type, from.front(), alignment, is_volatile);
    if (runs_backwards(offset, lanes)) value = builder_.CreateVectorReverse(value);
  } else {
    for (int lane = 0; lane < lanes; ++lane) {
      Value* const element = builder_.CreateAlignedLoad(type->getScalarType(), from[lane], alignment, is_volatile);
      value = builder_.CreateInsertElement(value, element, lane);
    }
  }
  return dtype == DType::Bool ? builder_.CreateIsNotNull(value) : value;
}

void ValueEmitter::store(const Assignment& assignment, Value* value, int lanes) {
  const DType dtype = assignment.value.dtype();
  const llvm::Align alignment(size_of(dtype));
  const auto put = [&](Value* part, Value* address) {
    if (assignment.adds) {
      Value* const before = builder_.CreateAlignedLoad(part->getType(), address, alignment);
      if (is_float(dtype)) {
        part = builder_.CreateFAdd(before, part);
      } else {
        part = dtype == DType::Bool ? builder_.CreateOr(before, part) : builder_.CreateAdd(before, part);
      }
    }
    builder_.CreateAlignedStore(part, address, alignment);
  };

  if (dtype == DType::Bool) value = builder_.CreateZExt(value, module_.memory_type_of(dtype, lanes));
  const std::vector<Value*> to =
      addresses(environment_->address_of(assignment.buffer), dtype, assignment.offset, lanes);
  if (to.size() == 1) {
    put(runs_backwards(assignment.offset, lanes) ? builder_.CreateVectorReverse(value) : value, to.front());
    return;
  }
  for (int lane = 0; lane < lanes; ++lane) put(builder_.CreateExtractElement(value, lane), to[lane]);
}

}  // namespace kroton::codegen
