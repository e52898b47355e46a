#include "codegen/llvm/task_function.h"

namespace kroton::codegen {

TaskFunction::TaskFunction(ModuleEmitter& module, std::string_view name, Effort effort)
    : module_(module), prologue_(module.context()) {
  std::vector<llvm::Type*> types{prologue_.getPtrTy(), prologue_.getInt64Ty()};
  if (module.target().has_own_threads()) types.push_back(prologue_.getInt64Ty());
  function = module.define_function(name, prologue_.getVoidTy(), types);
  limit_effort(*function, effort);
  body = llvm::BasicBlock::Create(module.context(), "", function);
  prologue_.SetInsertPoint(&function->getEntryBlock());
  prologue_.SetInsertPoint(prologue_.CreateBr(body));
}

llvm::Value* TaskFunction::address_of(BufferId buffer) {
  return fetch({Parameter::Kind::Buffer, module_.program().buffers[buffer].root});
}

llvm::Value* TaskFunction::fetch(Parameter parameter) {
  llvm::Value*& value = fetched_[parameter];
  if (value != nullptr) return value;
  llvm::Value* const address =
      prologue_.CreateConstGEP1_64(prologue_.getInt64Ty(), function->getArg(0), parameters.size());
  parameters.push_back(parameter);
  if (parameter.kind == Parameter::Kind::Symbol) {
    value = prologue_.CreateLoad(prologue_.getInt64Ty(), address);
  } else {
    value = prologue_.CreateLoad(prologue_.getPtrTy(), address);
  }
  return value;
}

}  // namespace kroton::codegen
