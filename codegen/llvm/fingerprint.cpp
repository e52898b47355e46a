// Implements codegen/fingerprint.h. It is in this folder because it uses LLVM's BLAKE3 and inspects the loaded LLVM.

#include "codegen/fingerprint.h"

#include <link.h>
#include <llvm-c/Core.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/BLAKE3.h>
#include <llvm/Support/FormatVariadic.h>
#include <llvm/TargetParser/Triple.h>

#include <algorithm>
#include <span>

namespace kroton::codegen {
namespace {

/// The ELF notes of the loaded file that contains this static data. The notes include the linker's hash of the file.
std::string notes_beside(const void* data) {
  struct Search {
    ElfW(Addr) address;
    std::string notes{};
  } search{reinterpret_cast<ElfW(Addr)>(data)};

  const auto visit = [](dl_phdr_info* file, std::size_t /*size*/, void* context) {
    auto& [address, notes] = *static_cast<Search*>(context);
    const std::span segments(file->dlpi_phdr, file->dlpi_phnum);
    const auto holds_it = [&, &address = address](const ElfW(Phdr) & segment) {
      return segment.p_type == PT_LOAD && address - (file->dlpi_addr + segment.p_vaddr) < segment.p_memsz;
    };
    if (std::ranges::none_of(segments, holds_it)) return 0;
    for (const ElfW(Phdr) & segment : segments) {
      if (segment.p_type == PT_NOTE)
        notes.append(reinterpret_cast<const char*>(file->dlpi_addr + segment.p_vaddr), segment.p_memsz);
    }
    return 1;
  };
  dl_iterate_phdr(visit, &search);
  return search.notes;
}

}  // namespace

std::string fingerprint(std::initializer_list<std::string_view> texts) {
  llvm::BLAKE3 hash;
  for (const std::string_view text : texts) {
    hash.update(std::to_string(text.size()) + ":");
    hash.update(llvm::StringRef(text));
  }
  return llvm::toHex(hash.final(), true);
}

const std::string& llvm_build() {
  static const auto* const build = [] {
    unsigned major = 0;
    unsigned minor = 0;
    unsigned patch = 0;
    LLVMGetVersion(&major, &minor, &patch);
    // Locate LLVM by a string that one of its functions returns. The function's own address might be a stub in the
    // program.
    const std::string notes = notes_beside(llvm::Triple::getArchTypeName(llvm::Triple::x86_64).data());
    return new std::string(llvm::formatv("{0}.{1}.{2} {3}", major, minor, patch, llvm::toHex(notes)));
  }();
  return *build;
}

}  // namespace kroton::codegen
