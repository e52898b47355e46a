#pragma once

// A builder for the glue code of an export's entries, which reads the caller's structs, checks them and copies bytes.

#include <functional>

#include "codegen/standalone.h"
#include "export/c_interface.h"
#include "export/persistent_memory.h"

namespace kroton {

using codegen::Scalar;

/// Writes the program steps of an export's entries, which work on plain addresses. An address is an int64.
class EntryBuilder {
 public:
  /// The builder adds buffers, symbols and table slots to the plan's program.
  EntryBuilder(ExportPlan& plan, BakedData& data);

  /// Begins an entry, and returns its arguments. The entry fails with `Status::Argument` if any argument is null.
  std::vector<Scalar> begin(std::string name, int argument_count);
  /// The entries so far.
  codegen::Standalone finish();

  void add(codegen::Step step) { module_.entries.back().steps.push_back(std::move(step)); }
  void when(Scalar condition, const std::function<void()>& work);
  void repeat(std::int64_t count, const std::function<void(Scalar)>& work);
  /// Unless the condition holds, the entry returns the status.
  void require(Scalar condition, Status status, const std::string& message = {});
  /// Makes the entry store a failure's message in the pointer at this address from now on, and sets that pointer to
  /// null.
  void report_to(Scalar address);
  void use_threads(Scalar parallel_for, Scalar context);
  void use_arena(Scalar address) { add(codegen::Point{module_.arena_slot, address}); }

  Scalar integer(std::int64_t value) const { return pool_.integer(value); }
  /// A new symbol with this value, which `set` can change.
  Scalar variable(Scalar value);
  void set(Scalar variable, Scalar value) { add(codegen::Bind{static_cast<int>(variable.payload()), value}); }
  /// Puts the values in the entry's frame, and returns a function that reads them at a position computed in a loop.
  std::function<Scalar(Scalar)> list(std::span<const Scalar> values);

  Scalar read_integer(Scalar address) { return read(address, DType::Int64); }
  Scalar read_pointer(Scalar address) { return read(address, pointer_dtype_); }
  void write_integer(Scalar address, Scalar value) { write(address, value); }
  void copy(Scalar to, Scalar from, Scalar bytes);
  void clear(Scalar to, Scalar bytes);
  /// The address of the baked data at an offset.
  Scalar baked(std::int64_t offset) const;

 private:
  int new_symbol() { return program_.symbol_count++; }
  codegen::BufferId buffer_at(int slot, DType dtype);
  Scalar read(Scalar address, DType dtype);
  void write(Scalar address, Scalar value);
  /// A nest that stores `byte` at each position of the destination. One nest serves every size, so that all its uses
  /// have the same code.
  codegen::Nest fill_with(Scalar byte);

  codegen::Program& program_;
  codegen::ScalarPool& pool_;
  const codegen::Target& target_;
  BakedData& data_;
  DType pointer_dtype_;
  codegen::Standalone module_;
  Scalar error_;
  /// The table slots and the symbol through which `read`, `write`, `copy` and `clear` reach memory.
  int source_slot_;
  int destination_slot_;
  Scalar byte_count_;
  std::map<std::pair<int, DType>, codegen::BufferId> buffers_;
  codegen::Nest copy_;
  codegen::Nest clear_;
};

/// Rounds an address or a size up to the arena's alignment.
Scalar aligned(Scalar number);
/// Whether an address is not null, and is a multiple of `alignment`, which is a power of two.
Scalar is_usable(Scalar address, std::int64_t alignment);

}  // namespace kroton
