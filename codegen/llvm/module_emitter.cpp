#include "codegen/llvm/module_emitter.h"

#include "codegen/llvm/value_emitter.h"

namespace kroton::codegen {
namespace {

/// Fills the empty body of a function of vectors with a loop that calls `for_one_lane`.
void emit_lane_loop(llvm::Function* function, llvm::Function* for_one_lane, int lanes) {
  auto* const loop = llvm::BasicBlock::Create(function->getContext(), "", function);
  auto* const done = llvm::BasicBlock::Create(function->getContext(), "", function);
  llvm::IRBuilder<> builder(&function->getEntryBlock());
  builder.CreateBr(loop);

  builder.SetInsertPoint(loop);
  llvm::PHINode* const lane = builder.CreatePHI(builder.getInt32Ty(), 2);
  llvm::PHINode* const so_far = builder.CreatePHI(function->getReturnType(), 2);
  llvm::SmallVector<llvm::Value*, 3> elements;
  for (llvm::Argument& argument : function->args()) elements.push_back(builder.CreateExtractElement(&argument, lane));
  llvm::Value* const result = builder.CreateInsertElement(so_far, builder.CreateCall(for_one_lane, elements), lane);
  llvm::Value* const next = builder.CreateAdd(lane, builder.getInt32(1));
  lane->addIncoming(builder.getInt32(0), &function->getEntryBlock());
  lane->addIncoming(next, loop);
  so_far->addIncoming(function->getArg(0), &function->getEntryBlock());
  so_far->addIncoming(result, loop);
  builder.CreateCondBr(builder.CreateICmpULT(next, builder.getInt32(lanes)), loop, done);

  builder.SetInsertPoint(done);
  builder.CreateRet(result);
}

}  // namespace

llvm::Type* ModuleEmitter::type_of(DType dtype, int lanes) const {
  llvm::Type* const element =
      is_float(dtype)
          ? detail::by_precision(dtype, llvm::Type::getFloatTy(context()), llvm::Type::getDoubleTy(context()))
          : llvm::IntegerType::get(context(), dtype == DType::Bool ? 1 : 8 * size_of(dtype));
  return lanes == 1 ? element : llvm::FixedVectorType::get(element, lanes);
}

llvm::Type* ModuleEmitter::memory_type_of(DType dtype, int lanes) const {
  return type_of(dtype == DType::Bool ? DType::UInt8 : dtype, lanes);
}

llvm::Function* ModuleEmitter::define_function(std::string_view name, llvm::Type* result,
                                               llvm::ArrayRef<llvm::Type*> parameters,
                                               llvm::GlobalValue::LinkageTypes linkage) {
  auto* function = llvm::Function::Create(llvm::FunctionType::get(result, parameters, false), linkage, name, module_);
  function->addFnAttr(llvm::Attribute::NoUnwind);
  // Without this attribute, LLVM would halve the vectors on some CPUs that have 512-bit registers.
  function->addFnAttr("prefer-vector-width", std::to_string(8 * target_.vector_bytes));
  // This keeps LLVM from reading a comparison with 0 as a test of a float's class. Where LLVM 19 does that, it takes
  // |x| > 0 for x > 0.
  function->addFnAttr("denormal-fp-math", "ieee,dynamic");
  if (function->hasLocalLinkage()) function->setUnnamedAddr(llvm::GlobalValue::UnnamedAddr::Global);
  llvm::BasicBlock::Create(context(), "", function);
  return function;
}

void limit_effort(llvm::Function& function, Effort effort) {
  if (effort != Effort::Minimal) return;
  function.addFnAttr(llvm::Attribute::OptimizeNone);
  function.addFnAttr(llvm::Attribute::NoInline);
}

llvm::Function* ModuleEmitter::outlined(const Routine& routine, std::span<const Scalar> arguments, int lanes) {
  std::vector<DType> dtypes;
  for (const Scalar argument : arguments) dtypes.push_back(argument.dtype());
  const bool by_lanes = routine.emission == Routine::Emission::LaneByLane && lanes > 1;
  llvm::Function* const for_one_lane = by_lanes ? outlined(routine, arguments, 1) : nullptr;
  llvm::Function*& function = routines_[{&routine, dtypes, lanes}];
  if (function != nullptr) return function;

  std::vector<llvm::Type*> types;
  for (const DType dtype : dtypes) types.push_back(type_of(dtype, lanes));
  function = define_function("math." + std::string(routine.name), types.front(), types);
  function->setDoesNotAccessMemory();
  if (by_lanes) {
    emit_lane_loop(function, for_one_lane, lanes);
    return function;
  }

  llvm::IRBuilder<> builder(&function->getEntryBlock());
  ValueEmitter values(*this, builder, nullptr, Effort::Full);
  std::vector<llvm::Value*> parameters;
  for (llvm::Argument& parameter : function->args()) parameters.push_back(&parameter);
  llvm::Value* const result = values.emit(routine.body(values.bind_parameters(arguments, lanes, parameters)), lanes);
  builder.CreateRet(result);
  return function;
}

llvm::Constant* ModuleEmitter::address_of(const Table& table) {
  llvm::Constant*& address = tables_[&table];
  if (address == nullptr) {
    address = define_array(
        llvm::ConstantDataArray::get(context(), llvm::ArrayRef(table.entries.data(), table.entries.size())),
        table.name);
  }
  return address;
}

llvm::Constant* ModuleEmitter::define_array(llvm::Constant* elements, std::string_view name) {
  // NOLINTNEXTLINE(cppcoreguidelines-owning-memory): the module owns it.
  return new llvm::GlobalVariable(module_, elements->getType(), true, llvm::GlobalValue::PrivateLinkage, elements,
                                  name);
}

}  // namespace kroton::codegen
