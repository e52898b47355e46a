#pragma once

#include <string>

#include "codegen/ir/program.h"
#include "codegen/target.h"

namespace kroton::codegen {

/// The bytes of an object file that defines the program's entries and needs no other symbol.
std::string object_code(const Program& program, const Target& target);

}  // namespace kroton::codegen
