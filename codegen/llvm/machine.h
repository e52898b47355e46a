#pragma once

#include <memory>

#include "codegen/ir/program.h"
#include "codegen/target.h"

namespace llvm {
class TargetMachine;
}  // namespace llvm

namespace kroton::codegen {

std::unique_ptr<llvm::TargetMachine> make_machine(const Target& target, Effort effort);

}  // namespace kroton::codegen
