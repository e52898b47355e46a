// Compiles a GPU's kernels to PTX. Their statements go through the same emitter as a CPU's.

#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/StructuralHash.h>
#include <llvm/Transforms/Utils/FunctionComparator.h>

#include <regex>
#include <unordered_map>

#include "codegen/gpu/image.h"
#include "codegen/gpu/launch.h"
#include "codegen/llvm/compile.h"
#include "codegen/llvm/nest_emitter.h"

namespace kroton::codegen::gpu {
namespace {

constexpr unsigned shared_address_space = 3;

/// Emits one kernel as a function, whose parameters are the buffers' addresses and then the symbols.
class KernelFunction final : Environment {
 public:
  KernelFunction(ModuleEmitter& module, const DeviceKernel& kernel, const std::string& name)
      : module_(module), kernel_(kernel), builder_(module.context()) {
    std::vector<llvm::Type*> parameters(kernel.buffers.size(), builder_.getPtrTy());
    parameters.resize(parameters.size() + kernel.symbols.size(), builder_.getInt64Ty());
    function = module.define_function(name, builder_.getVoidTy(), parameters, llvm::GlobalValue::ExternalLinkage);
    function->setCallingConv(llvm::CallingConv::PTX_Kernel);
    builder_.SetInsertPoint(&function->getEntryBlock());
    llvm::Value* const block = special_register(llvm::Intrinsic::nvvm_read_ptx_sreg_ctaid_x);
    llvm::Value* const thread = special_register(llvm::Intrinsic::nvvm_read_ptx_sreg_tid_x);
    emit_thread(module, builder_, *this, kernel, block, thread);
    builder_.CreateRetVoid();
  }

  /// Tells the assembler the size of a block, so that it uses no more registers than so many threads can have.
  void declare_threads() {
#if LLVM_VERSION_MAJOR >= 21
    function->addFnAttr("nvvm.maxntid", std::to_string(kernel_.threads));
#else
    llvm::LLVMContext& context = module_.context();
    module_.module()
        .getOrInsertNamedMetadata("nvvm.annotations")
        ->addOperand(
            llvm::MDNode::get(context, {llvm::ValueAsMetadata::get(function), llvm::MDString::get(context, "maxntidx"),
                                        llvm::ValueAsMetadata::get(builder_.getInt32(kernel_.threads))}));
#endif
  }

  llvm::Function* function;

 private:
  llvm::Value* special_register(llvm::Intrinsic::ID which) {
    return builder_.CreateZExt(builder_.CreateIntrinsic(builder_.getInt32Ty(), which, {}), builder_.getInt64Ty());
  }

  /// It is named by its size, so that kernels which are alike compile to identical functions.
  llvm::Constant* shared_memory() {
    const std::int64_t words = shared_bytes(kernel_.body, module_.program()) / 8;
    llvm::Type* const type = llvm::ArrayType::get(builder_.getInt64Ty(), words);
    const std::string name = "shared_" + std::to_string(words);
    llvm::Constant* const memory = module_.module().getOrInsertGlobal(name, type, [&] {
      return new llvm::GlobalVariable(module_.module(), type, false, llvm::GlobalValue::InternalLinkage,
                                      llvm::UndefValue::get(type), name, nullptr, llvm::GlobalValue::NotThreadLocal,
                                      shared_address_space);
    });
    return llvm::ConstantExpr::getAddrSpaceCast(memory, builder_.getPtrTy());
  }

  llvm::Value* address_of(BufferId id) override {
    const std::vector<Buffer>& buffers = module_.program().buffers;
    if (buffers[id].storage == Buffer::Storage::Shared) {
      if (shared_ == nullptr) shared_ = shared_memory();
      return builder_.CreatePtrAdd(shared_, builder_.getInt64(buffers[id].offset.as_integer().value()));
    }
    const auto root_of = [&](BufferId listed) { return buffers[listed].root; };
    return function->getArg(std::ranges::find(kernel_.buffers, root_of(id), root_of) - kernel_.buffers.begin());
  }

  llvm::Value* value_of(int symbol) override {
    return function->getArg(kernel_.buffers.size() +
                            (std::ranges::find(kernel_.symbols, symbol) - kernel_.symbols.begin()));
  }

  ModuleEmitter& module_;
  const DeviceKernel& kernel_;
  llvm::IRBuilder<> builder_;
  llvm::Constant* shared_ = nullptr;
};

/// Emits the kernels, and returns a function's name for each command. Identical kernels are merged here, because LLVM's
/// own merging would have one kernel call another, which a GPU cannot do.
std::vector<std::string> emit_kernels(ModuleEmitter& module) {
  std::vector<std::string> names;
  std::unordered_multimap<std::uint64_t, llvm::Function*> by_hash;
  llvm::GlobalNumberState numbers;
  for (const DeviceCommand& command : module.program().commands) {
    std::string& name = names.emplace_back();
    const auto* kernel = std::get_if<DeviceKernel>(&command);
    if (kernel == nullptr) continue;
    name = "kernel_" + std::to_string(names.size() - 1);
    KernelFunction emitted(module, *kernel, name);
    llvm::Function* const function = emitted.function;
    const std::uint64_t hash = llvm::StructuralHash(*function, true) + kernel->threads;
    const auto [first, end] = by_hash.equal_range(hash);
    const auto twin = std::find_if(first, end, [&](const auto& other) {
      return llvm::FunctionComparator(function, other.second, &numbers).compare() == 0;
    });
    if (twin == end) {
      by_hash.emplace(hash, function);
      emitted.declare_threads();
    } else {
      name = twin->second->getName();
      function->eraseFromParent();
    }
  }
  return names;
}

/// NVIDIA's assembler does a 16-bit negation in a 32-bit register, and forgets that -32768 wraps around to itself. LLVM
/// forms these instructions from many others, so they are replaced in the text, by ones that truncate explicitly.
std::string with_wrapping_negations(std::string ptx) {
  if (ptx.find("neg.s16") == std::string::npos && ptx.find("abs.s16") == std::string::npos) return ptx;
  return std::regex_replace(ptx, std::regex(R"((neg|abs)\.s16\s+(%\w+), (%\w+);)"),
                            "{ .reg .b32 wide; cvt.s32.s16 wide, $3; $1.s32 wide, wide; cvt.u16.u32 $2, wide; }");
}

}  // namespace

Image compile_to_ptx(const Program& program, ObjectCache* cache) {
  static const Target& target =
      *new Target{.triple = "nvptx64-nvidia-cuda", .cpu = "sm_75", .features = "+ptx63", .arithmetic = {}};
  Image image;
  Compilation compilation(program, target, [&](ModuleEmitter& module) { image.names = emit_kernels(module); });
  const auto compile = [&] { return with_wrapping_negations(compilation.file(llvm::CodeGenFileType::AssemblyFile)); };
  image.text = cache != nullptr ? cache->object_for(compilation.input(), compile) : compile();
  return image;
}

}  // namespace kroton::codegen::gpu
