#include "export/workspace.h"

#include "codegen/ir/arithmetic.h"

namespace kroton {

WorkspaceLayout::WorkspaceLayout(EntryBuilder& builder, Scalar call, const CInterface& interface)
    : address(builder.read_pointer(call + interface.at.workspace)),
      bytes(builder.read_integer(call + interface.at.workspace_bytes)),
      builder_(builder),
      needed_at_(call + interface.at.workspace_needed),
      start_(builder.variable(aligned(address))),
      taken_(builder.variable(builder.integer(0))) {}

Scalar WorkspaceLayout::take(Scalar block_bytes) {
  const Scalar block = builder_.variable(start_ + taken_);
  builder_.set(taken_, taken_ + aligned(block_bytes));
  return block;
}

void WorkspaceLayout::report() { builder_.write_integer(needed_at_, taken_ + slack); }

void WorkspaceLayout::check() {
  builder_.require((taken_ == 0) | ((address != 0) & (taken_ + slack <= bytes)), Status::Workspace,
                   "the workspace is smaller than workspace_needed");
}

void WorkspaceLayout::add_growing(int slot) {
  if (growing_.contains(slot)) return;
  growing_[slot] = {builder_.variable(start_), builder_.variable(builder_.integer(0))};
  builder_.add(codegen::Point{slot, start_});
}

void WorkspaceLayout::grow(int slot, Scalar wanted) {
  const Block& block = growing_.at(slot);
  builder_.when(wanted > block.bytes, [&] {
    const Scalar is_last = builder_.variable(cast(block.address + block.bytes == start_ + taken_, DType::Int64)) != 0;
    builder_.set(taken_, taken_ - select(is_last, block.bytes, 0));
    // A stack may grow with every step of a scan. Doubling limits the number of copies, and the number of times that
    // the caller must try again with a larger workspace.
    const Scalar larger = builder_.variable(aligned(max(wanted, block.bytes + block.bytes)));
    const Scalar moved = take(larger);
    report();
    check();
    builder_.copy(moved, block.address, select(is_last, 0, block.bytes));
    builder_.set(block.address, moved);
    builder_.set(block.bytes, larger);
    builder_.add(codegen::Point{slot, moved});
  });
}

}  // namespace kroton
