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
    for (const Scalar guard : module_.program().guards) serves = builder_.CreateAnd(values_.emit(guard), serves);
    builder_.CreateRet(builder_.CreateZExt(serves, builder_.getInt32Ty()));
  }
};

class RunEmitter final : StepEmitter {
 public:
  explicit RunEmitter(ModuleEmitter& module) : StepEmitter(module, run_entry_name, 4) {}

  void run() {
    table_ = function_->getArg(0);
    symbols_ = function_->getArg(1);
    arena_ = function_->getArg(2);
    services_ = function_->getArg(3);
    function_->addParamAttr(0, llvm::Attribute::NoAlias);
    function_->addParamAttr(1, llvm::Attribute::NoAlias);
    emit_steps(module_.program().steps);
    builder_.CreateRet(builder_.getInt32(succeeded));
  }
};

}  // namespace

void emit_program(ModuleEmitter& module) {
  ShapesEmitter(module).run();
  RunEmitter(module).run();
}

}  // namespace kroton::codegen
