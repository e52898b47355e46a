// Implements `NativeCode`: links a compiled object into this process with LLVM's ORC.

#include "codegen/jit.h"

#include <kroton/errors.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/ExecutionEngine/Orc/Core.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>
#if LLVM_VERSION_MAJOR >= 21
#include <llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h>
#endif

#include <atomic>

#include "codegen/llvm/compile.h"

namespace kroton::codegen {
namespace {

namespace orc = llvm::orc;

void check(llvm::Error error) {
  if (error) throw InternalError("LLVM's JIT failed: " + llvm::toString(std::move(error)));
}

template <class T>
T checked(llvm::Expected<T> result) {
  check(result.takeError());
  return std::move(*result);
}

struct Linker {
  orc::ExecutionSession session{checked(orc::SelfExecutorProcessControl::Create())};
  orc::ObjectLinkingLayer layer{session};
  std::atomic<std::uint64_t> libraries_made = 0;
};

Linker& linker() {
  static auto* const only = new Linker;
  return *only;
}

}  // namespace

/// The JIT library of one program. It sees no other library and none of the process's symbols, so code that needed an
/// outside symbol would fail to link.
class NativeCode::Library {
 public:
  Library() : dylib_(linker().session.createBareJITDylib(std::to_string(linker().libraries_made++))) {}
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  ~Library() { llvm::consumeError(linker().session.removeJITDylib(dylib_)); }

  void add(llvm::StringRef object) { check(linker().layer.add(dylib_, llvm::MemoryBuffer::getMemBufferCopy(object))); }

  template <class Entry>
  Entry find(const char* name) {
    return checked(linker().session.lookup({&dylib_}, name)).getAddress().toPtr<Entry>();
  }

 private:
  orc::JITDylib& dylib_;
};

std::string compile_objects(const Program& program, const Target& target, ObjectCache* cache, int threads) {
  std::string all;
  for (const std::string& object : Compilation(program, target, emit_program).objects(threads, cache))
    all += std::to_string(object.size()) + ":" + object;
  return all;
}

NativeCode::NativeCode(std::string_view objects) {
  check_not_exiting();
  library_ = std::make_unique<Library>();
  for (llvm::StringRef rest = objects; !rest.empty();) {
    const auto [digits, after] = rest.split(':');
    const std::size_t size = std::stoull(digits.str());
    library_->add(after.take_front(size));
    rest = after.substr(size);
  }
  shapes = library_->find<ShapesEntry>(shapes_entry_name);
  run = library_->find<RunEntry>(run_entry_name);
}

NativeCode::~NativeCode() = default;

}  // namespace kroton::codegen
