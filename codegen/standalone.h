#pragma once

// Compiles code that other programs link, for exports. Such code is given no table, symbols or services, and finds
// everything that it needs through its arguments.

#include <string>
#include <vector>

#include "codegen/ir/program.h"
#include "codegen/target.h"

namespace kroton::codegen {

/// A C function whose arguments are pointers. It returns the number of the check that failed, or 0.
struct StandaloneEntry {
  std::string name;
  /// The symbols that hold the arguments' addresses when the function starts.
  std::vector<int> arguments;
  /// The program steps. None of them may be an `Allocate` or a `CallOut`.
  std::vector<Step> steps;
};

struct Standalone {
  /// Every entry uses this program's buffers, the size of its table and its number of symbols.
  const Program& program;
  std::vector<StandaloneEntry> entries;
  /// The constants, which get the arena's alignment, and the symbol that holds their address when an entry starts.
  std::string_view data;
  int data_symbol;
  /// The table slot that the program steps set to the arena's address.
  int arena_slot;
  /// The program steps bind the first symbol to a function like `Services::parallel_for`, or to 0. They bind the second
  /// symbol to that function's context.
  int parallel_for_symbol;
  int context_symbol;
};

struct StandaloneObject {
  /// An ELF object file, whose only public symbols are the entries.
  std::string bytes;
  /// The most stack that any entry needs, apart from what the caller's parallel-for and libgcc use.
  std::int64_t stack_bytes;
};

StandaloneObject compile(const Standalone& module, const Target& target);

/// The bytes of a static library with one member.
std::string static_library(const std::string& member_name, const std::string& object);

}  // namespace kroton::codegen
