#pragma once

// An export never allocates, so its `run` entry takes all its temporary memory from a workspace that the caller gives.

#include "export/entry_builder.h"

namespace kroton {

/// Generates the code of a bump allocator over the caller's workspace. Nothing is freed during a call.
class WorkspaceLayout {
 public:
  /// The workspace may start at any address, so this many bytes can be lost to alignment.
  static constexpr std::int64_t slack = aligned(1) - 1;

  WorkspaceLayout(EntryBuilder& builder, Scalar call, const CInterface& interface);

  /// The address of a new block, which may be used only after `check`.
  Scalar take(Scalar bytes);
  /// Tells the caller how many bytes have been taken.
  void report();
  /// Ends the call with an error if more bytes have been taken than the workspace has.
  void check();

  /// Sets up a table slot for `grow`. Call this before any program step that may be skipped.
  void add_growing(int slot);
  /// Carries out a `codegen::Allocate`.
  void grow(int slot, Scalar bytes);
  Scalar address_of(int slot) const { return growing_.at(slot).address; }

  /// The workspace that the caller has given.
  Scalar address;
  Scalar bytes;

 private:
  struct Block {
    Scalar address;
    Scalar bytes;
  };

  EntryBuilder& builder_;
  Scalar needed_at_;
  Scalar start_;
  Scalar taken_;
  std::map<int, Block> growing_;
};

}  // namespace kroton
