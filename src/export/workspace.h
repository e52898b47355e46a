#pragma once

#include "export/entry_builder.h"

namespace kroton {

/// Divides the caller's workspace as a call goes on. Nothing is given back.
class Workspace {
 public:
  /// It may start at any address, so this much of it can go unused.
  static constexpr std::int64_t slack = aligned(1) - 1;

  Workspace(EntryBuilder& builder, Scalar call, const CInterface& interface);

  /// The address of a new block, which may be used only after `check`.
  Scalar take(Scalar bytes);
  /// Tells the caller how much has been taken.
  void report();
  /// Ends the call if that is more than there is.
  void check();

  /// Prepares an entry of the table for `grow`, before any step that may not run.
  void add_growing(int slot);
  /// Does what a `codegen::Allocate` asks.
  void grow(int slot, Scalar bytes);
  Scalar address_of(int slot) const { return growing_.at(slot).address; }

  /// What the caller has given.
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
