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

}  // namespace kroton::codegen
