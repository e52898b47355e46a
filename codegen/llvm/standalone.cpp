// Compiles an export's entries to an object file or a static library, and bounds the stack that they use.

#include "codegen/standalone.h"

#include <kroton/errors.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/Object/ArchiveWriter.h>

#include "codegen/abi.h"
#include "codegen/llvm/compile.h"
#include "codegen/llvm/nest_emitter.h"
#include "codegen/llvm/step_emitter.h"

namespace kroton::codegen {
namespace {

using llvm::Value;

constexpr std::string_view task_runner_name = "run.tasks";

/// Defines `void (parallel_for, context, task, frame, count)`, which runs the tasks in turn if `parallel_for` is null.
llvm::Function* define_task_runner(ModuleEmitter& module) {
  llvm::IRBuilder<> builder(module.context());
  llvm::Type* const pointer = builder.getPtrTy();
  llvm::Type* const integer = builder.getInt64Ty();
  llvm::Function* const runner =
      module.define_function(task_runner_name, builder.getVoidTy(), {pointer, pointer, pointer, pointer, integer});
  const auto [parallel_for, context, task, frame, count] = std::array<Value*, 5>{
      runner->getArg(0), runner->getArg(1), runner->getArg(2), runner->getArg(3), runner->getArg(4)};
  const auto call = [&](Value* callee, llvm::ArrayRef<Value*> arguments) {
    std::vector<llvm::Type*> types;
    for (const Value* argument : arguments) types.push_back(argument->getType());
    builder.CreateCall(llvm::FunctionType::get(builder.getVoidTy(), types, false), callee, arguments);
  };
  builder.SetInsertPoint(&runner->getEntryBlock());
  const auto [in_parallel, in_turn] = std::array{new_block(builder), new_block(builder)};
  builder.CreateCondBr(
      builder.CreateAnd(builder.CreateIsNotNull(parallel_for), builder.CreateICmpSGT(count, builder.getInt64(1))),
      in_parallel, in_turn);

  builder.SetInsertPoint(in_parallel);
  call(parallel_for, {context, task, frame, count});
  builder.CreateRetVoid();

  builder.SetInsertPoint(in_turn);
  emit_count(builder, count, [&, &task = task, &frame = frame](Value* number) { call(task, {frame, number}); });
  builder.CreateRetVoid();
  return runner;
}

llvm::Constant* define_data(ModuleEmitter& module, std::string_view data) {
  llvm::Constant* const bytes = llvm::ConstantDataArray::getString(module.context(), data, false);
  // NOLINTNEXTLINE(cppcoreguidelines-owning-memory): the module owns it.
  auto* const variable = new llvm::GlobalVariable(module.module(), bytes->getType(), true,
                                                  llvm::GlobalValue::InternalLinkage, bytes, "baked.data");
  variable->setAlignment(llvm::Align(arena_alignment));
  return variable;
}

class EntryEmitter final : StepEmitter {
 public:
  EntryEmitter(ModuleEmitter& module, const Standalone& whole, const StandaloneEntry& entry,
               llvm::Function* task_runner)
      : StepEmitter(module, entry.name, entry.arguments.size()),
        whole_(whole),
        entry_(entry),
        task_runner_(task_runner) {}

  void run(llvm::Constant* data) {
    table_ = builder_.CreateAlloca(llvm::ArrayType::get(builder_.getPtrTy(), whole_.program.table_size));
    symbols_ = builder_.CreateAlloca(llvm::ArrayType::get(builder_.getInt64Ty(), whole_.program.symbol_count));
    set_symbol(whole_.data_symbol, builder_.CreatePtrToInt(data, builder_.getInt64Ty()));
    set_symbol(whole_.parallel_for_symbol, builder_.getInt64(0));
    set_symbol(whole_.context_symbol, builder_.getInt64(0));
    for (unsigned i = 0; i < entry_.arguments.size(); ++i)
      set_symbol(entry_.arguments[i], builder_.CreatePtrToInt(function_->getArg(i), builder_.getInt64Ty()));
    emit_steps(entry_.steps);
    builder_.CreateRet(builder_.getInt32(0));
  }

 private:
  Value* arena() override { return table_entry(whole_.arena_slot); }

  void run_tasks(llvm::Function* kernel, Value* frame, Value* count) override {
    const auto address_in = [&](int symbol) { return builder_.CreateIntToPtr(value_of(symbol), builder_.getPtrTy()); };
    builder_.CreateCall(task_runner_, {address_in(whole_.parallel_for_symbol), address_in(whole_.context_symbol),
                                       kernel, frame, count});
  }

  const Standalone& whole_;
  const StandaloneEntry& entry_;
  llvm::Function* task_runner_;
};

/// Bounds the use of the stack, from the frame sizes that the back end reports. An entry calls parts and kernels, and
/// any of those may call the remaining functions. No function is recursive.
class StackMeter final : public llvm::DiagnosticHandler {
 public:
  std::int64_t total() const { return largest_entry_ + largest_part_ + largest_kernel_ + rest_; }

  static void watch(llvm::Module& module) {
    for (llvm::Function& function : module) {
      if (!function.isDeclaration()) function.addFnAttr("warn-stack-size", "0");
    }
  }

  bool handleDiagnostics(const llvm::DiagnosticInfo& report) override {
    const auto* frame = llvm::dyn_cast<llvm::DiagnosticInfoStackSize>(&report);
    if (frame == nullptr) return false;
    // The stack that a function needs besides its frame: the return address, the red zone, and padding to a vector's
    // alignment.
    constexpr std::int64_t overhead = 8 + 128 + 64;
    const llvm::Function& function = frame->getFunction();
    const bool is_thumb = llvm::Triple(function.getParent()->getTargetTriple()).isThumb();
    const std::int64_t bytes = static_cast<std::int64_t>(frame->getStackSize()) + (is_thumb ? 64 : overhead);
    if (!function.hasLocalLinkage()) {
      largest_entry_ = std::max(largest_entry_, bytes);
    } else if (function.getName().starts_with("kernel")) {
      largest_kernel_ = std::max(largest_kernel_, bytes);
    } else if (function.getName().starts_with("part")) {
      largest_part_ = std::max(largest_part_, bytes);
    } else {
      rest_ += bytes;
    }
    return true;
  }

 private:
  std::int64_t largest_entry_ = 0;
  std::int64_t largest_part_ = 0;
  std::int64_t largest_kernel_ = 0;
  /// The total of the remaining functions. It starts above 0 to cover the functions with no frame, which go unreported.
  std::int64_t rest_ = 256;
};

}  // namespace

StandaloneObject compile(const Standalone& module, const Target& target) {
  Compilation compilation(module.program, target, [&](ModuleEmitter& emitter) {
    llvm::Function* const task_runner = define_task_runner(emitter);
    llvm::Constant* const data = define_data(emitter, module.data);
    for (const StandaloneEntry& entry : module.entries) EntryEmitter(emitter, module, entry, task_runner).run(data);
    StackMeter::watch(emitter.module());
  });
  auto owned_meter = std::make_unique<StackMeter>();
  const StackMeter& meter = *owned_meter;
  compilation.context().setDiagnosticHandler(std::move(owned_meter));
  std::string bytes = compilation.file(llvm::CodeGenFileType::ObjectFile);
  return {std::move(bytes), meter.total()};
}

std::string static_library(const std::string& member_name, const std::string& object) {
  const llvm::NewArchiveMember member{llvm::MemoryBufferRef(object, member_name)};
  auto archive = llvm::writeArchiveToBuffer(member, llvm::SymtabWritingMode::NormalSymtab, llvm::object::Archive::K_GNU,
                                            true, false);
  if (!archive) throw InternalError("LLVM cannot write a library: " + llvm::toString(archive.takeError()));
  return (*archive)->getBuffer().str();
}

}  // namespace kroton::codegen
