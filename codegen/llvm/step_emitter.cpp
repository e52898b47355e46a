#include "codegen/llvm/step_emitter.h"

#include <llvm/IR/MDBuilder.h>

#include <algorithm>
#include <utility>

#include "codegen/abi.h"
#include "codegen/llvm/call_arguments.h"
#include "codegen/llvm/nest_emitter.h"

namespace kroton::codegen {
namespace {

using llvm::Value;

/// Symbols and frames are made of 8-byte words.
Value* word(llvm::IRBuilder<>& builder, Value* base, std::size_t number) {
  return builder.CreateConstGEP1_64(builder.getInt64Ty(), base, number);
}

/// Tables and services are made of pointers.
Value* pointer(llvm::IRBuilder<>& builder, Value* base, std::size_t number) {
  return builder.CreateConstGEP1_64(builder.getPtrTy(), base, number);
}

}  // namespace

StepEmitter::StepEmitter(ModuleEmitter& module, std::string_view name, std::size_t pointers)
    : module_(module), builder_(module.context()), values_(module, builder_, this, module.program().effort) {
  const std::vector<llvm::Type*> parameters(pointers, builder_.getPtrTy());
  function_ = module.define_function(name, builder_.getInt32Ty(), parameters, llvm::GlobalValue::ExternalLinkage);
  limit_effort(*function_, module.program().effort);
  builder_.SetInsertPoint(&function_->getEntryBlock());
}

StepEmitter::StepEmitter(ModuleEmitter& module, TaskFunction& part)
    : module_(module),
      builder_(part.body),
      values_(module, builder_, this, module.program().effort),
      function_(part.function),
      part_(&part) {}

void StepEmitter::emit_steps(std::span<const Step> steps) {
  while (!steps.empty()) {
    const ValueEmitter::Scope scope(values_);
    const auto next = std::holds_alternative<Fork>(steps.front()) ? whole_block(steps) : steps.first(1);
    std::visit(
        [&]<class Kind>(const Kind& step) {
          if constexpr (std::is_same_v<Kind, Fork>) {
            emit_fork(step, next.subspan(1, next.size() - 2));
          } else {
            this->emit(step);
          }
        },
        steps.front());
    steps = steps.subspan(next.size());
  }
}

void StepEmitter::emit_fork(const Fork& fork, std::span<const Step> steps) {
  TaskFunction task(module_, "part", module_.program().effort);
  StepEmitter part(module_, task);
  if (std::ranges::any_of(steps, [](const Step& step) { return std::holds_alternative<ReadClock>(step); }))
    part.symbols_ = task.all_symbols();
  part.steps_[fork.symbol] = task.function->getArg(1);
  part.emit_steps(steps);
  part.builder_.CreateRetVoid();
  launch(task, fork.count);
}

void StepEmitter::launch(const TaskFunction& task, Scalar count) {
  std::vector<Value*> words;
  for (const auto [kind, id] : task.parameters) {
    using enum TaskFunction::Parameter::Kind;
    words.push_back(kind == Buffer ? address_of(id) : kind == Symbol ? value_of(id) : symbols_);
  }
  Value* const frame = frame_of(words);
  const auto run_here = [&](Value* number) {
    const std::array<Value*, 3> arguments{frame, number, builder_.getInt64(0)};
    builder_.CreateCall(task.function, llvm::ArrayRef(arguments).take_front(task.function->arg_size()));
  };
  if (count.as_integer() == 1) {
    run_here(builder_.getInt64(0));
  } else if (part_ != nullptr) {
    emit_count(builder_, values_.emit(count), run_here);
  } else {
    run_tasks(task.function, frame, values_.emit(count));
  }
}

void StepEmitter::set_symbol(int symbol, Value* value) {
  if (symbols_ == nullptr) return;
  if (part_ != nullptr) open_if(builder_.CreateIsNull(function_->getArg(1)));
  builder_.CreateStore(value, word(builder_, symbols_, symbol));
  if (part_ != nullptr) emit(End());
}

Value* StepEmitter::table_entry(int slot) {
  return builder_.CreateLoad(builder_.getPtrTy(), pointer(builder_, table_, slot));
}

void StepEmitter::run_tasks(llvm::Function* kernel, Value* frame, Value* count) {
  call_service(offsetof(Services, parallel_for), builder_.getVoidTy(), {kernel, frame, count});
}

Value* StepEmitter::address_of(BufferId id) { return address_within(open_, id); }

Value* StepEmitter::address_within(std::span<const Open> blocks, BufferId id) {
  const BufferId root = module_.program().buffers[id].root;
  while (!blocks.empty()) {
    const Open& block = blocks.back();
    blocks = blocks.first(blocks.size() - 1);
    for (const auto& [first, second] : block.swapped) {
      if (root != first && root != second) continue;
      Value* const own = address_within(blocks, root);
      Value* const other = address_within(blocks, root == first ? second : first);
      return builder_.CreateSelect(builder_.CreateTrunc(block.done, builder_.getInt1Ty()), other, own);
    }
  }
  return own_address_of(id);
}

Value* StepEmitter::own_address_of(BufferId id) {
  const Program& program = module_.program();
  const Buffer& buffer = program.buffers[program.buffers[id].root];
  if (part_ != nullptr) {
    Value* const whole = part_->address_of(id);
    if (!buffer.part_stride.defined()) return whole;
    const ValueEmitter::Scope scope(values_);
    Value* const copy = function_->getArg(buffer.is_per_thread ? 2 : 1);
    return builder_.CreatePtrAdd(whole,
                                 builder_.CreateMul(copy, values_.emit(buffer.part_stride * size_of(buffer.dtype))));
  }
  if (buffer.storage == Buffer::Storage::Table) {
    return buffer.is_parameter ? builder_.CreateLoad(builder_.getPtrTy(), pointer(builder_, arguments_, buffer.slot))
                               : table_entry(buffer.slot);
  }
  if (buffer.storage == Buffer::Storage::Arena) return builder_.CreatePtrAdd(arena(), values_.emit(buffer.offset));
  Value*& address = on_stack_[buffer.root];
  if (address == nullptr) {
    address = emit_stack_memory(builder_, module_.memory_type_of(buffer.dtype, 1), buffer.count.as_integer().value());
  }
  return address;
}

Value* StepEmitter::value_of(int symbol) {
  if (Value* step = steps_.lookup(symbol)) return step;
  if (symbols_ == nullptr) return part_->value_of(symbol);
  return builder_.CreateLoad(builder_.getInt64Ty(), word(builder_, symbols_, symbol));
}

Value* StepEmitter::call_service(std::size_t offset, llvm::Type* result, std::vector<Value*> arguments) {
  const auto member = [&](std::size_t at) {
    return builder_.CreateLoad(builder_.getPtrTy(), pointer(builder_, services_, at / sizeof(void*)));
  };
  arguments.insert(arguments.begin(), member(offsetof(Services, context)));
  std::vector<llvm::Type*> types;
  for (const Value* argument : arguments) types.push_back(argument->getType());
  return builder_.CreateCall(llvm::FunctionType::get(result, types, false), member(offset), arguments);
}

void StepEmitter::return_unless(Value* condition, std::int32_t status, const Bind& blame) {
  llvm::BasicBlock* const failed = new_block(builder_);
  llvm::BasicBlock* const passed = new_block(builder_);
  builder_.CreateCondBr(condition, passed, failed, llvm::MDBuilder(module_.context()).createLikelyBranchWeights());
  builder_.SetInsertPoint(failed);
  if (blame.value.defined()) emit(blame);
  fail_with(builder_.getInt32(status), undo_status_);
  builder_.SetInsertPoint(passed);
}

void StepEmitter::fail_with(Value* status, llvm::PHINode* undo_status) {
  if (undo_status == nullptr) {
    builder_.CreateRet(status);
    return;
  }
  undo_status->addIncoming(status, builder_.GetInsertBlock());
  builder_.CreateBr(undo_status->getParent());
}

void StepEmitter::emit(const Bind& bind) {
  const ValueEmitter::Scope scope(values_);
  set_symbol(bind.symbol, values_.emit(bind.value));
}

void StepEmitter::emit(const ReadClock& clock) {
  Value* const cycles = builder_.CreateIntrinsic(builder_.getInt64Ty(), llvm::Intrinsic::readcyclecounter, {});
  set_symbol(clock.symbol, cycles);
}

void StepEmitter::emit(const Point& point) {
  Value* const address = builder_.CreateIntToPtr(values_.emit(point.address), builder_.getPtrTy());
  builder_.CreateStore(address, pointer(builder_, table_, point.slot));
}

void StepEmitter::emit(const Assignment& assignment) { values_.store(assignment, values_.emit(assignment.value), 1); }

void StepEmitter::emit(const Check& check) { return_unless(values_.emit(check.holds), check.number, check.blame); }

void StepEmitter::emit(const Allocate& allocate) {
  llvm::Type* const size = builder_.getInt64Ty();
  Value* const capacity = capacity_of(allocate.slot);
  Value* const bytes = values_.emit(allocate.bytes);
  Value* const held = builder_.CreateLoad(size, capacity);
  open_if(builder_.CreateICmpSGT(bytes, held));
  // Doubling the capacity keeps allocations rare for a loop's stack that grows with every step.
  Value* const wanted = builder_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, bytes, builder_.CreateAdd(held, held));
  Value* const address =
      call_service(offsetof(Services, allocate), builder_.getPtrTy(), {builder_.getInt64(allocate.slot), wanted});
  return_unless(builder_.CreateIsNotNull(address), out_of_memory);
  builder_.CreateStore(address, pointer(builder_, table_, allocate.slot));
  builder_.CreateStore(wanted, capacity);
  emit(End());
}

/// The address of a counter that holds how many bytes this run has allocated for the slot. The counter starts at -1.
Value* StepEmitter::capacity_of(int slot) {
  Value*& capacity = capacities_[slot];
  if (capacity != nullptr) return capacity;
  auto* const memory = llvm::cast<llvm::Instruction>(emit_stack_memory(builder_, builder_.getInt64Ty(), 1));
  llvm::IRBuilder<>(memory->getParent(), std::next(memory->getIterator()))
      .CreateStore(llvm::ConstantInt::getSigned(builder_.getInt64Ty(), -1), memory);
  capacity = memory;
  return capacity;
}

void StepEmitter::open_if(Value* condition) {
  llvm::BasicBlock* const taken = new_block(builder_);
  llvm::BasicBlock* const after = new_block(builder_);
  open_.push_back({after});
  builder_.CreateCondBr(condition, taken, after);
  builder_.SetInsertPoint(taken);
}

void StepEmitter::emit(const If& branch) {
  if (!branch.undoes) return open_if(values_.emit(branch.condition));
  open_if(builder_.getFalse());
  // The way here is never taken. It only makes the block valid even if no later step can fail.
  llvm::PHINode* const status = builder_.CreatePHI(builder_.getInt32Ty(), 2);
  status->addIncoming(builder_.getInt32(succeeded), status->getParent()->getSinglePredecessor());
  open_.back().undo_status = status;
}

void StepEmitter::emit(const Repeat& repeat) {
  Value* const count = values_.emit(repeat.count);
  llvm::BasicBlock* const before = builder_.GetInsertBlock();
  llvm::BasicBlock* const top = new_block(builder_);
  builder_.CreateBr(top);
  builder_.SetInsertPoint(top);
  llvm::PHINode* const done = builder_.CreatePHI(builder_.getInt64Ty(), 2);
  done->addIncoming(builder_.getInt64(0), before);
  Value* const step = repeat.backwards ? builder_.CreateAdd(count, builder_.CreateNot(done)) : done;
  // If this iteration fails, the caller finds its number in the symbol.
  set_symbol(repeat.symbol, step);
  steps_[repeat.symbol] = step;
  open_.push_back({new_block(builder_), done, count, repeat.symbol, repeat.swapped});
}

void StepEmitter::emit(const End& end) {
  const Open block = open_.back();
  open_.pop_back();
  if (block.undo_status != nullptr) {
    fail_with(block.undo_status, std::exchange(undo_status_, block.undo_status));
  } else if (block.done == nullptr) {
    builder_.CreateBr(block.after);
  } else {
    Value* const next = builder_.CreateNSWAdd(block.done, builder_.getInt64(1));
    Value* goes_on = builder_.CreateICmpSLT(next, block.count);
    if (end.stop.defined()) goes_on = builder_.CreateAnd(goes_on, builder_.CreateNot(values_.emit(end.stop)));
    block.done->addIncoming(next, builder_.GetInsertBlock());
    builder_.CreateCondBr(goes_on, block.done->getParent(), block.after);
    steps_.erase(block.symbol);
  }
  block.after->moveAfter(builder_.GetInsertBlock());
  builder_.SetInsertPoint(block.after);
}

void StepEmitter::emit(const CallOut& call) {
  std::vector<Value*> words;
  for (const CallOut::Operand& operand : call.operands) {
    words.push_back(address_of(operand.buffer));
    for (const Scalar extent : operand.extents) words.push_back(values_.emit(extent));
  }
  Value* const done = call_service(offsetof(Services, call_out), builder_.getInt32Ty(),
                                   {builder_.getInt64(call.number), frame_of(words)});
  return_unless(builder_.CreateIsNotNull(done), call_out_failed);
}

void StepEmitter::emit(const Call& call) {
  CallArguments listed;
  std::vector<Value*> words;
  for (const BufferId buffer : call.arguments) {
    const BufferId root = module_.program().buffers[buffer].root;
    const auto swaps = [&](const Open& block) {
      return std::ranges::any_of(block.swapped, [&](const auto& pair) { return llvm::is_contained(pair, root); });
    };
    const bool is_listed = std::ranges::none_of(open_, swaps) &&
                           listed.try_add(static_cast<int>(words.size()), module_.program().buffers[root]);
    words.push_back(is_listed ? nullptr : address_of(buffer));
  }
  Value* const frame = frame_of(words);
  listed.store(module_, builder_, frame, {table_, arguments_, symbols_, arena()});
  Value* const status =
      builder_.CreateCall(subprograms_[call.subprogram], {table_, symbols_, address_of(call.arena), services_, frame});
  llvm::BasicBlock* const failed = new_block(builder_);
  llvm::BasicBlock* const passed = new_block(builder_);
  builder_.CreateCondBr(builder_.CreateICmpEQ(status, builder_.getInt32(succeeded)), passed, failed);
  builder_.SetInsertPoint(failed);
  fail_with(status, undo_status_);
  builder_.SetInsertPoint(passed);
}

void StepEmitter::emit(const Command& command) {
  std::vector<Value*> words;
  for (const BufferId buffer : command.buffers) words.push_back(address_of(buffer));
  for (const Scalar value : command.values) words.push_back(values_.emit(value));
  Value* const frame = frame_of(words);
  Value* const done =
      call_service(offsetof(Services, command), builder_.getInt32Ty(), {builder_.getInt64(command.number), frame});
  return_unless(builder_.CreateIsNotNull(done), call_out_failed);
  if (command.symbol) set_symbol(*command.symbol, builder_.CreateLoad(builder_.getInt64Ty(), frame));
}

void StepEmitter::emit(const Nest& nest) {
  // LLVM's compile time grows faster than a function's size, so only a limited number of nests are inlined into the
  // entry.
  const int max_inlined = module_.program().effort != Effort::Full ? 0 : steps_.empty() ? 64 : 256;
  const bool is_one_task = nest.tasks.as_integer() == 1;
  if (is_one_task && nest.is_tiny && inlined_ < max_inlined) {
    ++inlined_;
    emit_nest(module_, builder_, *this, nest, builder_.getInt64(0));
    return;
  }
  TaskFunction kernel(module_, "kernel", nest.effort);
  llvm::IRBuilder<> body(kernel.body);
  emit_nest(module_, body, kernel, nest, kernel.function->getArg(1));
  body.CreateRetVoid();
  launch(kernel, nest.tasks);
}

/// Stores the words in the frame, and returns the frame's address. All calls reuse one frame, which grows to fit the
/// largest.
Value* StepEmitter::frame_of(std::span<Value* const> words) {
  if (frame_ == nullptr) frame_ = llvm::cast<llvm::AllocaInst>(emit_stack_memory(builder_, builder_.getInt64Ty(), 1));
  if (words.size() > frame_->getAllocatedType()->getArrayNumElements()) {
    frame_->setAllocatedType(llvm::ArrayType::get(builder_.getInt64Ty(), words.size()));
  }
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (words[i] != nullptr) builder_.CreateStore(words[i], word(builder_, frame_, i));
  }
  return frame_;
}

}  // namespace kroton::codegen
