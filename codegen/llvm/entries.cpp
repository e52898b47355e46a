// Emits the shapes entry and the run entry of a variant that runs in this process.

#include "codegen/abi.h"
#include "codegen/llvm/step_emitter.h"

namespace kroton::codegen {
namespace {

class ShapesEmitter final : StepEmitter {
 public:
  explicit ShapesEmitter(ModuleEmitter& module) : StepEmitter(module, shapes_entry_name, 1) {}

  void run() {
    // The function may be at the start of a page, and a caller built with Clang's -fsanitize=function reads the bytes
    // before the function. The prefix makes those bytes readable.
    function_->setPrefixData(llvm::ConstantInt::get(builder_.getInt128Ty(), 0));
    symbols_ = function_->getArg(0);
    for (const Bind& bind : module_.program().derived) emit(bind);
    llvm::Value* serves = builder_.getTrue();
    std::vector<std::int64_t> pins;
    for (const Scalar guard : module_.program().guards) {
      if (guard.opcode() == Opcode::Eq && guard.operand(0).opcode() == Opcode::Symbol && guard.operand(1).as_integer())
        pins.insert(pins.end(),
                    {static_cast<std::int64_t>(guard.operand(0).payload()), *guard.operand(1).as_integer()});
      else
        serves = builder_.CreateAnd(values_.emit(guard), serves);
    }
    if (!pins.empty()) serves = builder_.CreateAnd(all_hold(pins), serves);
    builder_.CreateRet(builder_.CreateZExt(serves, builder_.getInt32Ty()));
  }

 private:
  /// `pins` has pairs of a symbol's number and the value that it must have. Each axis of each weight has one, and LLVM
  /// is slow on thousands of comparisons, so a loop reads them.
  llvm::Value* all_hold(const std::vector<std::int64_t>& pins) {
    llvm::Type* const word = builder_.getInt64Ty();
    llvm::Value* const list = module_.define_array(llvm::ConstantDataArray::get(module_.context(), pins), "pins");
    llvm::BasicBlock* const before = builder_.GetInsertBlock();
    llvm::BasicBlock* const loop = new_block(builder_);
    llvm::BasicBlock* const after = new_block(builder_);
    builder_.CreateBr(loop);

    builder_.SetInsertPoint(loop);
    llvm::PHINode* const pair = builder_.CreatePHI(builder_.getPtrTy(), 2);
    const auto read = [&](llvm::Value* words, llvm::Value* position) {
      return builder_.CreateLoad(word, builder_.CreateGEP(word, words, position));
    };
    llvm::Value* const actual = read(symbols_, builder_.CreateLoad(word, pair));
    llvm::Value* const holds = builder_.CreateICmpEQ(actual, read(pair, builder_.getInt64(1)));
    llvm::Value* const next = builder_.CreateConstGEP1_64(word, pair, 2);
    pair->addIncoming(list, before);
    pair->addIncoming(next, loop);
    llvm::Value* const has_more = builder_.CreateICmpNE(next, builder_.CreateConstGEP1_64(word, list, pins.size()));
    builder_.CreateCondBr(builder_.CreateAnd(holds, has_more), loop, after);

    builder_.SetInsertPoint(after);
    return holds;
  }
};

/// A subprogram's function is like the run entry, and takes its own arguments too.
class RunEmitter final : StepEmitter {
 public:
  RunEmitter(ModuleEmitter& module, bool is_subprogram)
      : StepEmitter(module, is_subprogram ? "subprogram" : run_entry_name, is_subprogram ? 5 : 4) {
    if (!is_subprogram) return;
    function_->setLinkage(llvm::GlobalValue::InternalLinkage);
    function_->addFnAttr(llvm::Attribute::NoInline);
    function_->addParamAttr(4, llvm::Attribute::NoAlias);
    arguments_ = function_->getArg(4);
  }

  llvm::Function* run(std::span<const Step> steps, std::span<llvm::Function* const> subprograms) {
    table_ = function_->getArg(0);
    symbols_ = function_->getArg(1);
    arena_ = function_->getArg(2);
    services_ = function_->getArg(3);
    subprograms_ = subprograms;
    function_->addParamAttr(0, llvm::Attribute::NoAlias);
    function_->addParamAttr(1, llvm::Attribute::NoAlias);
    emit_steps(steps);
    builder_.CreateRet(builder_.getInt32(succeeded));
    return function_;
  }
};

}  // namespace

void emit_program(ModuleEmitter& module) {
  ShapesEmitter(module).run();
  std::vector<llvm::Function*> subprograms;
  for (const std::vector<Step>& steps : module.program().subprograms)
    subprograms.push_back(RunEmitter(module, true).run(steps, subprograms));
  RunEmitter(module, false).run(module.program().steps, subprograms);
}

}  // namespace kroton::codegen
