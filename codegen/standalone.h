#pragma once

// Code for other programs: it is given no table, symbols or services, and finds all that it needs through its
// arguments.

#include <string>
#include <vector>

#include "codegen/ir/program.h"
#include "codegen/target.h"

namespace kroton::codegen {

/// A C function of pointers. It returns the number of the check that failed, or 0.
struct StandaloneEntry {
  std::string name;
  /// The symbols that begin as the arguments' addresses.
  std::vector<int> arguments;
  /// None of them allocates or calls out.
  std::vector<Step> steps;
};

struct Standalone {
  /// Its buffers, and the sizes of its table and its symbols, are those of every entry.
  const Program& program;
  std::vector<StandaloneEntry> entries;
  /// Constants, aligned as an arena is, and the symbol that begins as their address.
  std::string_view data;
  int data_symbol;
  /// The entry of the table that the steps point at the arena.
  int arena_slot;
  /// The symbols that the steps bind to a function like `Services::parallel_for`, or to 0, and to its context.
  int parallel_for_symbol;
  int context_symbol;
};

struct StandaloneObject {
  /// An ELF object file, whose only public symbols are the entries.
  std::string bytes;
  /// No entry needs more, apart from what the caller's parallel-for and libgcc do.
  std::int64_t stack_bytes;
};

StandaloneObject compile(const Standalone& module, const Target& target);

/// The bytes of a static library with one member.
std::string static_library(const std::string& member_name, const std::string& object);

}  // namespace kroton::codegen
