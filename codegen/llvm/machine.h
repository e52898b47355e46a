#pragma once

#include <llvm/Config/llvm-config.h>
#include <llvm/TargetParser/Triple.h>

#include <memory>

#include "codegen/ir/program.h"
#include "codegen/target.h"

namespace llvm {
class TargetMachine;
}  // namespace llvm

namespace kroton::codegen {

/// How LLVM's functions take a target triple.
using TripleArgument = std::conditional_t<(LLVM_VERSION_MAJOR >= 21), llvm::Triple, std::string>;

std::unique_ptr<llvm::TargetMachine> make_machine(const Target& target, Effort effort);

}  // namespace kroton::codegen
