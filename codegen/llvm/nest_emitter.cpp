#include "codegen/llvm/nest_emitter.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicsNVPTX.h>

#include <algorithm>
#include <bit>

#include "codegen/abi.h"
#include "codegen/ir/arithmetic.h"

namespace kroton::codegen {
namespace {

using llvm::Value;

/// Transposes a square matrix of vectors in registers, by swapping the off-diagonal blocks of ever smaller squares.
void transpose(llvm::IRBuilder<>& builder, std::span<Value*> rows) {
  const auto size = static_cast<int>(rows.size());
  for (int side = size / 2; side > 0; side /= 2) {
    std::vector<int> upper;
    std::vector<int> lower;
    for (int lane = 0; lane < size; ++lane) {
      upper.push_back((lane & side) == 0 ? lane : size + lane - side);
      lower.push_back(upper.back() + side);
    }
    for (int row = 0; row < size; ++row) {
      if ((row & side) != 0) continue;
      Value* const first = rows[row];
      rows[row] = builder.CreateShuffleVector(first, rows[row + side], upper);
      rows[row + side] = builder.CreateShuffleVector(first, rows[row + side], lower);
    }
  }
}

/// How many of the first assignments, up to one for each lane, write adjacent columns of the lanes' rows.
std::size_t count_neighbours(std::span<const Assignment> assignments, int lanes) {
  const Assignment& first = assignments.front();
  if (assignments.size() == 1 || lanes == 1 || !std::has_single_bit(static_cast<unsigned>(lanes))) return 1;
  const std::optional<Scalar> stride = stride_along(first.offset, lane_axis);
  const std::int64_t width = std::min<std::int64_t>(stride ? stride->as_integer().value_or(0) : 0, lanes);
  std::int64_t count = 0;
  while (count < std::min(width, std::ssize(assignments)) && assignments[count].buffer == first.buffer &&
         !assignments[count].adds && assignments[count].offset.is(first.offset + count))
    ++count;
  return std::max<std::int64_t>(count, 1);
}

bool runs_once(const Loop& loop) { return (loop.end - loop.begin <= loop.step).as_integer() == 1; }

class NestEmitter final : Environment {
 public:
  NestEmitter(ModuleEmitter& module, llvm::IRBuilder<>& builder, Environment& outer, Effort effort)
      : module_(module), builder_(builder), outer_(outer), effort_(effort), values_(module, builder, this, effort) {}

  void emit_task(const Block& body, Value* task, Value* thread = nullptr) {
    ScalarPool& pool = module_.program().buffers.front().count.pool();
    values_.bind(pool.index(task_axis), 1, task);
    if (thread != nullptr) {
      values_.bind(pool.index(thread_axis), 1, thread);
      fixed_ |= axis_bit(thread_axis);
    }
    emit(body);
  }

 private:
  Value* address_of(BufferId id) override {
    const Buffer& buffer = module_.program().buffers[id];
    if (buffer.storage != Buffer::Storage::Local) return outer_.address_of(id);
    Value*& address = locals_[id];
    if (address == nullptr) {
      address = emit_stack_memory(builder_, module_.memory_type_of(buffer.dtype, 1), buffer.count.as_integer().value());
    }
    return address;
  }

  Value* value_of(int symbol) override { return outer_.value_of(symbol); }

  /// Emits a value that no later statement may reuse.
  Value* emit_once(Scalar expression, int lanes = 1) {
    const ValueEmitter::Scope scope(values_);
    return values_.emit(expression, lanes);
  }

  void emit(const Block& block) {
    for (const Statement& statement : block) std::visit([this](const auto& one) { this->emit(one); }, statement);
  }

  void emit(const Write& write) {
    const ValueEmitter::Scope scope(values_);
    std::vector<Value*> results;
    for (const Assignment& assignment : write.assignments) {
      results.push_back(values_.emit(assignment.value, write.lanes));
      values_.emit_offset(assignment.offset, write.lanes);
    }
    if (write.transposes) transpose(builder_, results);
    const bool may_join = effort_ != Effort::Minimal && !values_.is_masked();
    for (std::size_t i = 0; i < results.size();) {
      const std::size_t count = may_join ? count_neighbours(std::span(write.assignments).subspan(i), write.lanes) : 1;
      if (count == 1) values_.store(write.assignments[i], results[i], write.lanes);
      if (count > 1) store_by_rows(write.assignments[i], std::span(results).subspan(i, count), write.lanes);
      i += count;
    }
  }

  /// Each lane has a row of its own, and the columns are adjacent in it. Storing them one by one would take an
  /// instruction for each element.
  void store_by_rows(const Assignment& first, std::span<Value* const> columns, int lanes) {
    const auto store_from_row = [&](int row, Value* elements, int count) {
      std::vector<Scalar> positions(lane_axis + 1);
      positions[lane_axis] = first.offset.like(row);
      const Scalar offset = index_replacer(positions)(first.offset) + first.offset.pool().index(lane_axis);
      values_.store({first.buffer, offset, first.value}, elements, count);
    };
    const auto count = static_cast<int>(columns.size());
    if (count <= 4 && stride_along(first.offset, lane_axis).value().as_integer() == count) {
      Value* const joined = llvm::concatenateVectors(builder_, {columns.data(), columns.size()});
      return store_from_row(0, builder_.CreateShuffleVector(joined, llvm::createInterleaveMask(lanes, count)),
                            count * lanes);
    }
    std::vector<Value*> rows(columns.begin(), columns.end());
    rows.resize(lanes, llvm::PoisonValue::get(rows.front()->getType()));
    transpose(builder_, rows);
    for (int row = 0; row < lanes; ++row)
      store_from_row(row, builder_.CreateShuffleVector(rows[row], llvm::createSequentialMask(0, count, 0)), count);
  }

  void emit(const Prefetch& prefetch) {
    constexpr int for_reading = 0;
    constexpr int into_second_level = 2;
    constexpr int as_data = 1;
    llvm::Type* const element = module_.memory_type_of(module_.program().buffers[prefetch.buffer].dtype, 1);
    Value* const address = builder_.CreateGEP(element, address_of(prefetch.buffer), emit_once(prefetch.offset));
    builder_.CreateIntrinsic(
        llvm::Intrinsic::prefetch, {address->getType()},
        {address, builder_.getInt32(for_reading), builder_.getInt32(into_second_level), builder_.getInt32(as_data)});
  }

  void emit(const Barrier& /*barrier*/) {
    // Code for a CPU has barriers only if it simulates a GPU, and its threads are then loops.
    if (!contains(fixed_, thread_axis)) return;
#if LLVM_VERSION_MAJOR >= 21
    builder_.CreateIntrinsic(builder_.getVoidTy(), llvm::Intrinsic::nvvm_barrier_cta_sync_aligned_all,
                             {builder_.getInt32(0)});
#else
    builder_.CreateIntrinsic(builder_.getVoidTy(), llvm::Intrinsic::nvvm_barrier0, {});
#endif
  }

  void emit(const When& when) {
    emit_if(values_.any_lane(emit_once(when.condition, when.lanes)), [&] { emit(when.body); });
  }

  void emit(const Loop& loop) {
    Value* const begin = emit_once(loop.begin);
    Value* const end = emit_once(loop.end);
    emit_if(builder_.CreateICmpSLT(begin, end), [&] {
      if (runs_once(loop)) {
        emit_iteration(loop, begin, end);
        return;
      }
      llvm::DenseSet<std::pair<const ScalarNode*, int>> visited;
      if (std::ranges::none_of(loop.body, has_barrier)) hoist(loop.body, loop.axis, visited);
      values_.enter_loop(loop.axis);

      llvm::BasicBlock* const before = builder_.GetInsertBlock();
      llvm::BasicBlock* const top = new_block(builder_);
      builder_.CreateBr(top);
      builder_.SetInsertPoint(top);
      llvm::PHINode* const position = builder_.CreatePHI(builder_.getInt64Ty(), 2);
      emit_iteration(loop, position, end);
      Value* const next = builder_.CreateNSWAdd(position, builder_.getInt64(loop.step));
      Value* goes_on = builder_.CreateICmpSLT(next, end);
      if (loop.stop.defined()) goes_on = builder_.CreateAnd(goes_on, builder_.CreateNot(emit_once(loop.stop)));
      position->addIncoming(begin, before);
      position->addIncoming(next, builder_.GetInsertBlock());
      llvm::BasicBlock* const after = new_block(builder_);
      builder_.CreateCondBr(goes_on, top, after);
      builder_.SetInsertPoint(after);
    });
  }

  void emit_iteration(const Loop& loop, Value* position, Value* end) {
    const ValueEmitter::Scope scope(values_);
    if (loop.is_masked) values_.mask_lanes(static_cast<int>(loop.step), builder_.CreateSub(end, position));
    values_.bind(loop.begin.pool().index(loop.axis), 1, position);
    fixed_ |= axis_bit(loop.axis);
    emit(loop.body);
    fixed_ &= ~axis_bit(loop.axis);
  }

  void emit_if(Value* condition, llvm::function_ref<void()> body) {
    const ValueEmitter::Scope scope(values_);
    if (const auto* known = llvm::dyn_cast<llvm::ConstantInt>(condition)) {
      if (known->isOne()) body();
      return;
    }
    llvm::BasicBlock* const taken = new_block(builder_);
    llvm::BasicBlock* const after = new_block(builder_);
    builder_.CreateCondBr(condition, taken, after);
    builder_.SetInsertPoint(taken);
    body();
    builder_.CreateBr(after);
    after->moveAfter(builder_.GetInsertBlock());
    builder_.SetInsertPoint(after);
  }

  /// Emits the block's loop-invariant values here. It is safe to hoist a load that depends only on the outer loops,
  /// because a task runs only if its domain has points.
  void hoist(const Block& block, int axis, llvm::DenseSet<std::pair<const ScalarNode*, int>>& visited) {
    for (const Statement& statement : block) {
      if (const auto* loop = std::get_if<Loop>(&statement))
        hoist(loop->body, runs_once(*loop) ? axis : loop->axis, visited);
      const auto* write = std::get_if<Write>(&statement);
      if (write == nullptr) continue;
      values_.enter_loop(axis);
      for (const Assignment& assignment : write->assignments) {
        values_.hoist(assignment.value, write->lanes, fixed_, visited);
        values_.hoist_address(assignment.buffer, assignment.offset, write->lanes, fixed_, visited);
      }
    }
  }

  ModuleEmitter& module_;
  llvm::IRBuilder<>& builder_;
  Environment& outer_;
  Effort effort_;
  ValueEmitter values_;
  llvm::DenseMap<BufferId, Value*> locals_;
  /// The axes whose positions are known here.
  AxisSet fixed_ = axis_bit(task_axis) | axis_bit(lane_axis);
};

}  // namespace

void emit_nest(ModuleEmitter& module, llvm::IRBuilder<>& builder, Environment& environment, const Nest& nest,
               Value* task) {
  NestEmitter(module, builder, environment, nest.effort).emit_task(nest.body, task);
}

void emit_thread(ModuleEmitter& module, llvm::IRBuilder<>& builder, Environment& environment,
                 const DeviceKernel& kernel, Value* task, Value* thread) {
  NestEmitter(module, builder, environment, kernel.effort).emit_task(kernel.body, task, thread);
}

void emit_count(llvm::IRBuilder<>& builder, Value* count, llvm::function_ref<void(Value*)> body) {
  llvm::BasicBlock* const before = builder.GetInsertBlock();
  const auto [top, inside, after] = std::array{new_block(builder), new_block(builder), new_block(builder)};
  builder.CreateBr(top);
  builder.SetInsertPoint(top);
  llvm::PHINode* const number = builder.CreatePHI(builder.getInt64Ty(), 2);
  builder.CreateCondBr(builder.CreateICmpSLT(number, count), inside, after);
  builder.SetInsertPoint(inside);
  body(number);
  number->addIncoming(builder.getInt64(0), before);
  number->addIncoming(builder.CreateAdd(number, builder.getInt64(1)), builder.GetInsertBlock());
  builder.CreateBr(top);
  builder.SetInsertPoint(after);
}

Value* emit_stack_memory(llvm::IRBuilder<>& builder, llvm::Type* element, std::int64_t count) {
  llvm::BasicBlock& entry = builder.GetInsertBlock()->getParent()->getEntryBlock();
  llvm::AllocaInst* const memory =
      llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(llvm::ArrayType::get(element, count));
  const auto bytes = static_cast<std::size_t>(count) * element->getScalarSizeInBits() / 8;
  memory->setAlignment(
      std::max(memory->getAlign(), llvm::Align(std::bit_floor(std::clamp<std::size_t>(bytes, 1, arena_alignment)))));
  return memory;
}

}  // namespace kroton::codegen
