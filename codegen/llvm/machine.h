#pragma once

// Makes LLVM's `TargetMachine` for one of Kroton's targets.

#include <llvm/Config/llvm-config.h>
#include <llvm/TargetParser/Triple.h>

#include <memory>

#include "codegen/ir/program.h"
#include "codegen/target.h"

namespace llvm {
class TargetMachine;
}  // namespace llvm

namespace kroton::codegen {

/// The type in which LLVM's functions take a target triple, which changed in LLVM 21.
using TripleArgument = std::conditional_t<(LLVM_VERSION_MAJOR >= 21), llvm::Triple, std::string>;

std::unique_ptr<llvm::TargetMachine> make_machine(const Target& target, Effort effort);

/// Whether the emitter arranges the addresses in loops itself. LLVM's own strength reduction takes a third of its time,
/// and gains little where an instruction can scale an index. An export is compiled only once, and leaves it to LLVM.
inline bool reduces_strength(const Target& target) {
  return target.has_own_threads() && llvm::Triple(target.triple).isX86();
}

}  // namespace kroton::codegen
