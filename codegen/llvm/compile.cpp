// From a program to LLVM IR, assembly or an object file.

#include "codegen/llvm/compile.h"

#include <kroton/errors.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/Verifier.h>
#include <unistd.h>

#include <atomic>
#include <future>

#include "codegen/gpu/image.h"
#include "codegen/llvm/machine.h"

namespace kroton::codegen {
namespace {

std::atomic<bool> is_exiting = false;

/// The main thread's thread-local objects are destroyed before any static, so this object learns of the exit before
/// LLVM's statics are destroyed.
struct ExitWatch {
  ~ExitWatch() {
    if (gettid() == getpid()) is_exiting = true;
  }
};

[[gnu::constructor]] void watch_for_exit() { thread_local const ExitWatch watch; }

bool is_for_gpu(const Target& target) { return llvm::Triple(target.triple).isNVPTX(); }

/// The highest effort that any function of the program gets. A higher effort is a smaller enumerator.
Effort greatest_effort(const Program& program) {
  Effort effort = program.effort;
  const auto add = [&](std::span<const Step> steps) {
    for (const Step& step : steps) {
      if (const auto* nest = std::get_if<Nest>(&step)) effort = std::min(effort, nest->effort);
    }
  };
  add(program.steps);
  std::ranges::for_each(program.subprograms, add);
  return effort;
}

Effort effort_if_in_time(const Program& program, const Target& target) {
  check_not_exiting();
  return is_for_gpu(target) ? Effort::Full : greatest_effort(program);
}

}  // namespace

void check_not_exiting() {
  if (is_exiting) throw TooLateToCompile();
}

Compilation::Compilation(const Program& program, const Target& target, const std::function<void(ModuleEmitter&)>& emit)
    : target_(target), effort_(effort_if_in_time(program, target)), back_end_(target, effort_) {
  module_.setTargetTriple(TripleArgument(target.triple));
  module_.setDataLayout(back_end_.data_layout());
  ModuleEmitter emitter(module_, program, target);
  emit(emitter);
}

std::string Compilation::input_with(std::string_view bitcode) const {
  return (target_.cpu + ' ' + target_.features + ' ' + std::to_string(static_cast<int>(effort_)) + '\n')
      .append(bitcode);
}

void Compilation::prepare() {
  // LLVM would end the process on invalid IR.
  std::string faults;
  if (llvm::raw_string_ostream out(faults); llvm::verifyModule(module_, &out))
    throw InternalError("invalid IR: " + faults);
  if (!is_for_gpu(target_)) back_end_.run_passes("mergefunc", module_);
}

std::string Compilation::ir() {
  prepare();
  back_end_.clean_up(module_);
  std::string text;
  llvm::raw_string_ostream(text) << module_;
  return text;
}

std::string Compilation::file(llvm::CodeGenFileType type) {
  prepare();
  return back_end_.compile(module_, type);
}

std::vector<std::string> Compilation::objects(int threads, ObjectCache* cache) {
  constexpr auto type = llvm::CodeGenFileType::ObjectFile;
  prepare();
  const std::vector<std::string> pieces = split_off_pieces(module_, threads);
  std::vector<std::string> objects(pieces.size() + 1);
  std::atomic<std::size_t> next = 0;
  // LLVM's objects belong to one thread, so each piece is read from its bitcode by the thread that takes it.
  const auto compile_pieces = [&](std::size_t slot) {
    for (std::size_t piece = next++; piece < pieces.size(); piece = next++) {
      const auto compile = [&] {
        llvm::LLVMContext context;
        const auto module = llvm::cantFail(llvm::parseBitcodeFile({pieces[piece], "kroton"}, context));
        return slot == 0 ? back_end_.compile(*module, type) : BackEnd(target_, effort_, slot).compile(*module, type);
      };
      objects[piece + 1] = cache != nullptr ? cache->object_for(input_with(pieces[piece]), compile) : compile();
    }
  };
  std::vector<std::future<void>> others;
  for (std::size_t slot = 1; slot < std::min<std::size_t>(threads, objects.size()); ++slot)
    others.push_back(std::async(compile_pieces, slot));
  const auto compile_rest = [&] { return back_end_.compile(module_, type); };
  objects[0] = cache != nullptr ? cache->object_for(input(), compile_rest) : compile_rest();
  compile_pieces(0);
  for (std::future<void>& other : others) other.get();
  return objects;
}

std::string assembly(const Program& program, const Target& target) {
  if (target.has_gpu) return gpu::compile_to_ptx(program).text;
  return Compilation(program, target, emit_program).file(llvm::CodeGenFileType::AssemblyFile);
}

std::string llvm_ir(const Program& program, const Target& target) {
  return Compilation(program, target, emit_program).ir();
}

}  // namespace kroton::codegen
