#pragma once

// Emits a program's steps as LLVM IR: its control flow, checks and calls to the host's services, and the launch of each
// nest. The emitter of each entry that runs program steps derives from this class.

#include "codegen/llvm/task_function.h"

namespace kroton::codegen {

/// Fills one entry of a module with program steps, and defines a function for each nest that is not inlined.
class StepEmitter : Environment {
 protected:
  /// Begins a public function that takes `pointers` pointer arguments and returns an int32.
  StepEmitter(ModuleEmitter& module, std::string_view name, std::size_t pointers);

  void emit_steps(std::span<const Step> steps);
  void emit(const Bind& bind);
  llvm::Value* value_of(int symbol) final;
  void set_symbol(int symbol, llvm::Value* value);
  llvm::Value* table_entry(int slot);

  virtual llvm::Value* arena() { return arena_; }
  virtual void run_tasks(llvm::Function* kernel, llvm::Value* frame, llvm::Value* count);

  ModuleEmitter& module_;
  llvm::IRBuilder<> builder_;
  ValueEmitter values_;
  llvm::Function* function_;
  // The derived class sets whichever of these its program steps use.
  llvm::Value* table_ = nullptr;
  llvm::Value* symbols_ = nullptr;
  llvm::Value* arena_ = nullptr;
  llvm::Value* services_ = nullptr;
  llvm::Value* arguments_ = nullptr;
  /// The functions of the program's subprograms so far.
  std::span<llvm::Function* const> subprograms_;

 private:
  /// An `If` or a `Repeat` whose end is still to come.
  struct Open {
    llvm::BasicBlock* after;
    /// For a `Repeat`: how many iterations are done, and how many there are in all.
    llvm::PHINode* done = nullptr;
    llvm::Value* count = nullptr;
    int symbol = 0;
    std::vector<std::array<BufferId, 2>> swapped{};
    /// For an `If` that undoes: the status with which the run is failing. It is the first instruction of the block.
    llvm::PHINode* undo_status = nullptr;
  };

  /// An emitter for the program steps inside a `Fork`.
  StepEmitter(ModuleEmitter& module, TaskFunction& part);

  void emit_fork(const Fork& fork, std::span<const Step> steps);
  void launch(const TaskFunction& task, Scalar count);
  void emit(const Nest& nest);
  void emit(const Check& check);
  void emit(const Allocate& allocate);
  void emit(const CallOut& call);
  void emit(const Call& call);
  void emit(const Command& command);
  void emit(const If& branch);
  void emit(const Repeat& repeat);
  void emit(const End& end);
  void emit(const ReadClock& clock);
  void emit(const Point& point);
  void emit(const Assignment& assignment);

  llvm::Value* address_of(BufferId id) final;
  /// The address within some blocks, whose loops may swap the buffer's memory.
  llvm::Value* address_within(std::span<const Open> blocks, BufferId id);
  llvm::Value* own_address_of(BufferId id);
  llvm::Value* call_service(std::size_t offset, llvm::Type* result, std::vector<llvm::Value*> arguments);
  void return_unless(llvm::Value* condition, std::int32_t status, const Bind& blame = {});
  /// Goes to the block that `undo_status` begins, or returns if that is null.
  void fail_with(llvm::Value* status, llvm::PHINode* undo_status);
  llvm::Value* capacity_of(int slot);
  void open_if(llvm::Value* condition);
  /// A word that is null is left as it is.
  llvm::Value* frame_of(std::span<llvm::Value* const> words);

  TaskFunction* part_ = nullptr;
  llvm::AllocaInst* frame_ = nullptr;
  llvm::DenseMap<BufferId, llvm::Value*> on_stack_;
  llvm::DenseMap<int, llvm::Value*> capacities_;
  llvm::DenseMap<int, llvm::Value*> steps_;
  std::vector<Open> open_;
  /// That of the latest block that undoes.
  llvm::PHINode* undo_status_ = nullptr;
  int inlined_ = 0;
};

}  // namespace kroton::codegen
