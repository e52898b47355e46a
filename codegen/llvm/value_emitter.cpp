#include "codegen/llvm/value_emitter.h"

#include <llvm/IR/MDBuilder.h>

#include <algorithm>
#include <numeric>
#include <ranges>

#include "codegen/ir/arithmetic.h"
#include "codegen/llvm/instructions.h"
#include "codegen/llvm/machine.h"
#include "codegen/llvm/nest_emitter.h"
#include "codegen/llvm/window_load.h"

namespace kroton::codegen {
namespace {

using llvm::Value;

bool varies_by_lane(Scalar expression) { return contains(expression.axes(), lane_axis); }

int lanes_of(const Value* vector) {
  return static_cast<int>(llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements());
}

}  // namespace

ValueEmitter::Scope::~Scope() {
  values_.mask_ = mask_;
  values_.loop_axis_ = loop_axis_;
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

void ValueEmitter::mask_lanes(int lanes, Value* count) {
  std::vector<std::uint32_t> ramp(lanes);
  std::iota(ramp.begin(), ramp.end(), 0U);
  mask_ = builder_.CreateICmpSLT(llvm::ConstantDataVector::get(module_.context(), ramp),
                                 builder_.CreateVectorSplat(lanes, builder_.CreateTrunc(count, builder_.getInt32Ty())));
}

Value* ValueEmitter::mask_for(int lanes) const {
  return mask_ != nullptr && lanes_of(mask_) == lanes ? mask_ : nullptr;
}

bool ValueEmitter::is_whole_local(BufferId buffer, Scalar offset, int lanes) {
  const Buffer& local = module_.program().buffers[buffer];
  return local.storage == Buffer::Storage::Local && offset.is(offset.pool().index(lane_axis)) &&
         local.count.as_integer() >= lanes;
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
  if (expression.accesses_buffer())
    return hoist_address(expression.buffer(), expression.operand(0), lanes, fixed, visited);
  for (const Scalar operand : expression.operands()) hoist(operand, lanes, fixed, visited);
}

void ValueEmitter::hoist_address(BufferId buffer, Scalar offset, int lanes, AxisSet fixed,
                                 llvm::DenseSet<Key>& visited) {
  if (offset_lanes(offset, lanes) > 1) return hoist(offset, lanes, fixed, visited);
  const OffsetParts parts = parts_of(offset);
  hoist(parts.fixed, 1, fixed, visited);
  hoist(parts.varying, 1, fixed, visited);
  if ((parts.fixed.axes() & ~fixed) == 0) pointer_to(buffer, parts.fixed);
}

void ValueEmitter::emit_offset(Scalar offset, int lanes) {
  if (offset_lanes(offset, lanes) > 1) {
    emit(offset, lanes);
  } else {
    emit(parts_of(offset).fixed);
    emit(parts_of(offset).varying);
  }
}

OffsetParts ValueEmitter::parts_of(Scalar offset) {
  if (!loop_axis_ || !reduces_strength(module_.target())) return {offset.like(0), offset, offset.like(0)};
  const auto [entry, is_new] = parts_.try_emplace({offset.node(), *loop_axis_});
  if (is_new) entry->second = split_along(offset, *loop_axis_);
  return entry->second;
}

Value* ValueEmitter::pointer_to(BufferId buffer, Scalar offset) {
  if (offset.as_integer() == 0) return environment_->address_of(buffer);
  // A load of no lanes stands for its address.
  const Scalar key = offset.pool().load(module_.program().buffers[buffer].dtype, buffer, offset);
  if (Value* known = values_.lookup({key.node(), 0})) return known;
  Value* const pointer = element(environment_->address_of(buffer), key.dtype(), emit(offset));
  bind(key, 0, pointer);
  return pointer;
}

/// A loop keeps a pointer for the fixed part of each offset, so that its accesses need only one index.
Value* ValueEmitter::first_element(const Array& array, Scalar offset) {
  if (!array.buffer) return element(array.base, array.dtype, emit(offset));
  const OffsetParts parts = parts_of(offset);
  Value* address = pointer_to(*array.buffer, parts.fixed);
  for (const Scalar part : {parts.varying, parts.constant}) {
    if (part.as_integer() != 0) address = element(address, array.dtype, emit(part));
  }
  return address;
}

ValueEmitter::Array ValueEmitter::array_of(BufferId buffer) {
  return {environment_->address_of(buffer), module_.program().buffers[buffer].dtype, buffer};
}

Value* ValueEmitter::compute(Scalar node, int lanes) {
  if (Value* const loaded = try_masked_load(node, lanes)) return loaded;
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
      if (suits_guarded_load(node, lanes)) return load_guarded(node, lanes, mask_for(lanes));
      return load(array_of(node.buffer()), node.operand(0), lanes,
                  is_whole_local(node.buffer(), node.operand(0), lanes) ? nullptr : mask_for(lanes));
    case Opcode::Lookup:
      return load({module_.address_of(node.table()), node.dtype()}, node.operand(0), lanes);
    case Opcode::Call:
      if (node.routine().emission == Routine::Emission::Inline && effort_ == Effort::Full) {
        return emit(node.routine().body(node.operands()), lanes);
      }
      return call(node.routine(), node.operands(), lanes);
    case Opcode::SwapLanes: {
      std::vector<int> sources(lanes);
      for (int lane = 0; lane < lanes; ++lane) sources[lane] = lane ^ static_cast<int>(node.payload());
      return builder_.CreateShuffleVector(emit(node.operand(0), lanes), sources);
    }
    case Opcode::LaneBits: {
      const auto count = static_cast<int>(node.payload());
      return builder_.CreateZExt(builder_.CreateBitCast(emit(node.operand(0), count), builder_.getIntNTy(count)),
                                 builder_.getInt64Ty());
    }
    case Opcode::Iterate:
      return iterate(node, lanes);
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

Value* ValueEmitter::iterate(Scalar node, int lanes) {
  std::vector<Value*> first;
  for (const Scalar operand : node.operands()) first.push_back(emit(operand, lanes));
  first.push_back(emit(node.pool().constant(DType::Bool, true), lanes));
  llvm::BasicBlock* const before = builder_.GetInsertBlock();
  llvm::BasicBlock* const step = new_block(builder_);
  builder_.CreateBr(step);

  builder_.SetInsertPoint(step);
  std::vector<llvm::PHINode*> carried;
  for (Value* const value : first)
    carried.emplace_back(builder_.CreatePHI(value->getType(), 2))->addIncoming(value, before);
  ValueEmitter inner(module_, builder_, nullptr, Effort::Full);
  std::vector<Scalar> state = inner.bind_parameters(node.operands(), lanes, {carried.begin(), carried.end()});
  const Scalar goes_on = node.iteration().step(state);
  state.push_back(goes_on);

  // A lane that has finished keeps its state, so that its result does not depend on the other lanes.
  std::vector<Value*> next;
  for (const Scalar value : state) {
    Value* const old = carried[next.size()];
    Value* const stepped = inner.emit(value, lanes);
    next.push_back(stepped == old ? old : builder_.CreateSelect(carried.back(), stepped, old));
  }
  for (std::size_t i = 0; i < next.size(); ++i) carried[i]->addIncoming(next[i], builder_.GetInsertBlock());
  llvm::BasicBlock* const after = new_block(builder_);
  builder_.CreateCondBr(any_lane(next.back()), step, after);
  builder_.SetInsertPoint(after);
  return next.front();
}

std::vector<Scalar> ValueEmitter::bind_parameters(std::span<const Scalar> arguments, int lanes,
                                                  const std::vector<Value*>& values) {
  // Each parameter is represented by a load, which is never emitted because its value is bound beforehand.
  std::vector<Scalar> parameters;
  for (const Scalar argument : arguments) {
    const auto number = static_cast<BufferId>(parameters.size());
    parameters.push_back(argument.pool().load(argument.dtype(), number, argument.pool().index(lane_axis)));
    bind(parameters.back(), lanes, values[number]);
  }
  return parameters;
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

const ValueEmitter::LaneLayout& ValueEmitter::layout_of(Scalar offset, int lanes) {
  const auto [entry, is_new] = layouts_.try_emplace({offset.node(), lanes});
  LaneLayout& layout = entry->second;
  if (!is_new) return layout;
  layout.stride = stride_along(offset, lane_axis).value_or(Scalar());
  if (!layout.stride.defined()) {
    layout.distances = lane_distances(offset, lanes).value_or(std::vector<std::int64_t>());
    if (std::ranges::equal(layout.distances, std::views::iota(0, lanes))) layout.stride = offset.like(1);
  } else if (layout.stride.is_constant()) {
    for (int lane = 0; lane < lanes; ++lane) layout.distances.push_back((layout.stride * lane).as_integer().value());
  }
  return layout;
}

int ValueEmitter::offset_lanes(Scalar offset, int lanes) {
  if (lanes == 1) return 1;
  const LaneLayout& layout = layout_of(offset, lanes);
  return layout.stride.defined() || !layout.distances.empty() ? 1 : lanes;
}

Value* ValueEmitter::element(Value* base, DType dtype, Value* steps) {
  return builder_.CreateGEP(module_.memory_type_of(dtype, 1), base, steps);
}

std::vector<Value*> ValueEmitter::addresses(const Array& array, Scalar offset, int lanes) {
  std::vector<Value*> result;
  if (offset_lanes(offset, lanes) > 1) {
    Value* const offsets = emit(offset, lanes);
    for (int lane = 0; lane < lanes; ++lane)
      result.push_back(element(array.base, array.dtype, builder_.CreateExtractElement(offsets, lane)));
    return result;
  }
  Value* const first = first_element(array, offset);
  if (lanes == 1) return {first};
  const LaneLayout& layout = layout_of(offset, lanes);
  if (layout.has_stride(1)) return {first};
  if (layout.has_stride(-1)) return {element(first, array.dtype, builder_.getInt64(1 - lanes))};
  for (int lane = 0; lane < lanes; ++lane) {
    Value* const distance =
        layout.distances.empty() ? emit(layout.stride * lane) : builder_.getInt64(layout.distances[lane]);
    result.push_back(element(first, array.dtype, distance));
  }
  return result;
}

/// Loads the span from the lowest element to the highest in whole vectors, and shuffles the wanted elements together.
/// The last vector overlaps the one before it, so that nothing past the highest element is read.
Value* ValueEmitter::load_by_shuffles(Value* first, DType dtype, std::span<const std::int64_t> distances) {
  const auto lanes = static_cast<int>(distances.size());
  const auto [lowest, highest] = std::ranges::minmax(distances);
  const auto width = static_cast<int>(std::min<std::int64_t>(highest - lowest + 1, lanes));
  llvm::Type* const type = llvm::FixedVectorType::get(module_.memory_type_of(dtype, 1), width);
  Value* value = nullptr;
  for (std::int64_t next = lowest; next <= highest; next += width) {
    const std::int64_t start = std::min(next, highest + 1 - width);
    Value* const loaded =
        builder_.CreateAlignedLoad(type, element(first, dtype, builder_.getInt64(start)), llvm::Align(size_of(dtype)));
    std::vector<int> sources;
    for (int lane = 0; lane < lanes; ++lane) {
      const bool is_here = distances[lane] >= next && distances[lane] < start + width;
      const int from_earlier = distances[lane] < next ? width + lane : llvm::PoisonMaskElem;
      sources.push_back(is_here ? static_cast<int>(distances[lane] - start) : from_earlier);
    }
    value = builder_.CreateShuffleVector(loaded, value != nullptr ? value : llvm::PoisonValue::get(type), sources);
  }
  return value;
}

std::vector<Value*> ValueEmitter::masked_addresses(const Array& array, Scalar offset, Value* mask, Value* instead) {
  const int lanes = lanes_of(mask);
  Value* const offsets = emit(offset, lanes);
  std::vector<Value*> result;
  for (int lane = 0; lane < lanes; ++lane) {
    Value* const own = element(array.base, array.dtype, builder_.CreateExtractElement(offsets, lane));
    result.push_back(builder_.CreateSelect(builder_.CreateExtractElement(mask, lane), own, instead));
  }
  return result;
}

/// The lanes that are left out get a real element, since a made-up one might be no valid position or divisor.
Value* ValueEmitter::load_masked(const Array& array, Scalar offset, int lanes, Value* mask) {
  const DType dtype = array.dtype;
  const llvm::Align alignment(size_of(dtype));
  llvm::Type* const type = module_.memory_type_of(dtype, lanes);
  Value* const first = first_element(array, offset);
  Value* value = builder_.CreateVectorSplat(lanes, builder_.CreateAlignedLoad(type->getScalarType(), first, alignment));
  if (layout_of(offset, lanes).has_stride(1)) return builder_.CreateMaskedLoad(type, first, alignment, mask, value);
  const std::vector<Value*> from = masked_addresses(array, offset, mask, first);
  for (int lane = 1; lane < lanes; ++lane)
    value = builder_.CreateInsertElement(
        value, builder_.CreateAlignedLoad(type->getScalarType(), from[lane], alignment), lane);
  return value;
}

Value* ValueEmitter::load(const Array& array, Scalar offset, int lanes, Value* mask) {
  const DType dtype = array.dtype;
  const auto as_value = [&](Value* loaded) { return dtype == DType::Bool ? builder_.CreateIsNotNull(loaded) : loaded; };
  if (mask != nullptr) return as_value(load_masked(array, offset, lanes, mask));
  if (lanes > 1 && effort_ != Effort::Minimal && layout_of(offset, lanes).suits_shuffles())
    return as_value(load_by_shuffles(first_element(array, offset), dtype, layout_of(offset, lanes).distances));
  if (Value* const gathered = try_window_load(array, offset, lanes)) return gathered;
  return as_value(load_plainly(array, offset, lanes));
}

/// Only where many lines are read at the same positions. Other gathers are seldom in order.
Value* ValueEmitter::try_window_load(const Array& array, Scalar offset, int lanes) {
  const int window = window_size(module_.target(), array.dtype, lanes);
  if (window == 0 || effort_ == Effort::Minimal || !offset.reads_memory() || offset_lanes(offset, lanes) == 1)
    return nullptr;
  const OffsetParts parts = split_along(offset, lane_axis);
  if ((parts.fixed.axes() & ~parts.varying.axes()) == 0) return nullptr;
  Value* const line = element(array.base, array.dtype, emit(parts.fixed + parts.constant));
  return load_through_window(builder_, line, emit(parts.varying, lanes), module_.memory_type_of(array.dtype, lanes),
                             window, [&] {
                               const Scope branch(*this);
                               return load_plainly(array, offset, lanes);
                             });
}

Value* ValueEmitter::load_plainly(const Array& array, Scalar offset, int lanes) {
  const DType dtype = array.dtype;
  const llvm::Align alignment(size_of(dtype));
  const std::vector<Value*> from = addresses(array, offset, lanes);
  llvm::Type* const type = module_.memory_type_of(dtype, lanes);
  // Fast instruction selection would fold a scalar's load into an operand of 16 bytes, and read past the buffer's end.
  // A volatile load is not folded.
  const bool is_volatile = effort_ == Effort::Minimal;
  if (from.size() == 1)
    return in_memory_order(builder_.CreateAlignedLoad(type, from.front(), alignment, is_volatile), offset, lanes);
  Value* value = llvm::PoisonValue::get(type);
  for (int lane = 0; lane < lanes; ++lane) {
    Value* const one = builder_.CreateAlignedLoad(type->getScalarType(), from[lane], alignment, is_volatile);
    value = builder_.CreateInsertElement(value, one, lane);
  }
  return value;
}

/// Emits `select(c, x[select(c, offset, 0)], fill)` as one instruction, if the lanes' offsets are adjacent. Otherwise
/// it returns null.
Value* ValueEmitter::try_masked_load(Scalar node, int lanes) {
  if (lanes == 1 || node.opcode() != Opcode::Select || node.operand(1).opcode() != Opcode::Load) return nullptr;
  const Scalar guard = node.operand(1).operand(0);
  if (!is_bounds_guard(guard) || !guard.operand(0).is(node.operand(0)) || !has_masked_load_for(node.dtype()) ||
      !layout_of(guard.operand(1), lanes).has_stride(1))
    return nullptr;
  Value* const mask = both(mask_for(lanes), emit(node.operand(0), lanes));
  return load_where(node.operand(1).buffer(), guard.operand(1), mask, emit(node.operand(2), lanes));
}

bool ValueEmitter::has_masked_load_for(DType dtype) const {
  return size_of(dtype) >= 4 && module_.target().has_masked_loads;
}

Value* ValueEmitter::both(Value* mask, Value* condition) {
  return mask != nullptr ? builder_.CreateAnd(mask, condition) : condition;
}

Value* ValueEmitter::load_where(BufferId buffer, Scalar offset, Value* mask, Value* elsewhere) {
  const DType dtype = module_.program().buffers[buffer].dtype;
  Value* const first = first_element(array_of(buffer), offset);
  return builder_.CreateMaskedLoad(elsewhere->getType(), first, llvm::Align(size_of(dtype)), mask, elsewhere);
}

bool ValueEmitter::suits_guarded_load(Scalar load, int lanes) {
  const Scalar offset = load.operand(0);
  return lanes > 1 && has_masked_load_for(load.dtype()) && offset_lanes(offset, lanes) > 1 &&
         layout_of(unguarded(offset), lanes).has_stride(1);
}

/// Takes the bounds guards off one by one. The lanes in which a guard fails all read one element, and the rest read
/// adjacent elements. Going from the innermost guard outwards, each of those single elements is in bounds.
Value* ValueEmitter::load_guarded(Scalar load, int lanes, Value* mask) {
  Scalar offset = load.operand(0);
  Value* elsewhere = nullptr;
  while (true) {
    const std::vector<Scalar> nodes = nodes_of({&offset, 1});
    const auto guard = std::ranges::find_if(nodes, [](Scalar x) { return is_bounds_guard(x) && varies_by_lane(x); });
    if (guard == nodes.end()) return load_where(load.buffer(), offset, mask, elsewhere);
    const Scalar outside = replaced(offset, *guard, offset.like(0));
    Value* const own = emit(load.pool().make(load.opcode(), load.dtype(), {&outside, 1}, load.buffer()), lanes);
    elsewhere = elsewhere != nullptr ? builder_.CreateSelect(mask, own, elsewhere) : own;
    mask = both(mask, emit(guard->operand(0), lanes));
    offset = replaced(offset, *guard, guard->operand(1));
  }
}

Value* ValueEmitter::in_memory_order(Value* vector, Scalar offset, int lanes) {
  return lanes > 1 && layout_of(offset, lanes).has_stride(-1) ? builder_.CreateVectorReverse(vector) : vector;
}

bool ValueEmitter::LaneLayout::suits_shuffles() const {
  if (distances.empty() || has_stride(1) || has_stride(-1)) return false;
  // Each whole vector takes a load and a shuffle, which is about the cost of two single elements.
  const auto [lowest, highest] = std::ranges::minmax(distances);
  const std::int64_t max_span = std::ssize(distances) * (std::ssize(distances) / 2);
  return lowest > -max_span && highest < max_span && highest - lowest < max_span;
}

void ValueEmitter::store(const Assignment& assignment, Value* value, int lanes) {
  const DType dtype = assignment.value.dtype();
  const llvm::Align alignment(size_of(dtype));
  const auto with_addend = [&](Value* part, Value* before) {
    if (is_float(dtype)) return builder_.CreateFAdd(before, part);
    return dtype == DType::Bool ? builder_.CreateOr(before, part) : builder_.CreateAdd(before, part);
  };
  const auto put = [&](Value* part, Value* address) {
    if (assignment.adds) part = with_addend(part, builder_.CreateAlignedLoad(part->getType(), address, alignment));
    builder_.CreateAlignedStore(part, address, alignment);
  };

  if (dtype == DType::Bool) value = builder_.CreateZExt(value, module_.memory_type_of(dtype, lanes));
  const Array array = array_of(assignment.buffer);
  Value* const mask = mask_for(lanes);
  if (mask != nullptr && layout_of(assignment.offset, lanes).has_stride(1)) {
    Value* const first = first_element(array, assignment.offset);
    const bool is_whole = is_whole_local(assignment.buffer, assignment.offset, lanes);
    Value* const before = is_whole ? static_cast<Value*>(builder_.CreateAlignedLoad(value->getType(), first, alignment))
                                   : builder_.CreateMaskedLoad(value->getType(), first, alignment, mask);
    if (assignment.adds) value = with_addend(value, before);
    if (is_whole) {
      builder_.CreateAlignedStore(builder_.CreateSelect(mask, value, before), first, alignment);
    } else {
      builder_.CreateMaskedStore(value, first, alignment, mask);
    }
    return;
  }

  const std::vector<Value*> to =
      mask == nullptr ? addresses(array, assignment.offset, lanes)
                      : masked_addresses(array, assignment.offset, mask,
                                         emit_stack_memory(builder_, value->getType()->getScalarType(), 1));
  if (to.size() == 1) {
    put(in_memory_order(value, assignment.offset, lanes), to.front());
    return;
  }
  for (int lane = 0; lane < lanes; ++lane) put(builder_.CreateExtractElement(value, lane), to[lane]);
}

}  // namespace kroton::codegen
