#pragma once

// A sort's kernel as lines of items for the network. Sorting and selecting both start from this.
//
// A network is not stable by itself. Where the order of equal elements matters, each item holds its position too.

#include "codegen/cpu/sort/network.h"

namespace kroton::codegen {

class SortLines {
 public:
  SortLines(Kernel kernel, const ScheduleContext& context);

  const Kernel& kernel() const { return kernel_; }
  Scalar count() const { return count_; }
  Scalar length() const { return length_; }
  bool has_positions() const { return form_ != Form::Key; }
  int item_bytes() const { return size_of(dtype_) * (form_ == Form::Pair ? 2 : 1); }
  /// The items in a vector, and in a block of the network.
  int lanes() const { return lanes_; }
  int block() const { return block_; }
  Scalar in_blocks(Scalar items) const { return round_up(items, block_); }

  SortingNetwork network_in(NestBuilder& nest) const { return {nest, dtype_, lanes_, block_}; }
  Items add_items(Scalar count, Buffer::Storage storage) const;
  /// Room for this many items in each of the nest's tasks.
  Items add_items_per_task(const NestBuilder& nest, Scalar tasks, Scalar capacity) const;
  /// At most one task for each of `units`, given the cycles for one element.
  Scalar tasks_for(Scalar units, double cycles) const;

  Item item_at(Scalar line, Scalar position) const;
  Assignment result_at(Scalar line, Scalar place, const Item& item) const;
  /// Covers some places of a line with vectors. The body gets the first lane's place.
  void sweep(NestBuilder& nest, Range places, const std::function<void(int lanes, Scalar place)>& body) const;

  /// Equal floats differ only if they are zeros or NaNs. If items have no positions, this adds a nest that puts such
  /// elements back in their original order, in the rare line that needs it.
  void restore_zeros_and_nans() const;

 private:
  /// What an item holds.
  enum class Form : std::uint8_t {
    Key,
    Packed,  ///< A key of 32 bits above a position of 32 bits.
    Pair,    ///< A key, with the position as its tie-breaker.
  };

  Form choose_form() const;
  const Store& result() const { return kernel_.stores.front(); }
  /// One of the kernel's expressions, at a place in a line.
  Scalar at(Scalar line, Scalar place, Scalar expression) const;
  Scalar may_be_out_of_order(NestBuilder& nest, Scalar line) const;

  Kernel kernel_;
  const ScheduleContext& context_;
  int axis_;
  /// -1 if there is only one line.
  int line_axis_;
  Scalar count_;
  Scalar length_;
  Form form_;
  /// Of the items' words.
  DType dtype_;
  int lanes_ = 1;
  int block_ = 1;
};

/// The schedules for a sort that has a selection.
void select_at_end(const SortLines& lines, const ScheduleContext& context);
void select_in_middle(const SortLines& lines, const ScheduleContext& context);

}  // namespace kroton::codegen
