#pragma once

// Rows of a dozen or so elements, such as the scores of ten classes. Vectors along such a row would spend their time
// combining lanes, and vectors across the rows would load each lane apart. So a block of rows is transposed into a
// local on its way into a region's nest, and transposed back on its way out.

#include "codegen/schedule/nest_builder.h"

namespace kroton::codegen {

class ShortRows {
 public:
  /// Has the kernels use transposed locals for all their arrays with rows, if those rows are all short. `locals` are
  /// the arrays that nothing outside the region uses. `block` is the present block of rows.
  ShortRows(std::vector<Kernel>& kernels, std::span<const BufferId> locals, const ScheduleContext& context,
            NestBuilder& nest, Range block, std::int64_t block_rows);

  bool empty() const { return arrays_.empty(); }
  /// These go before and after the block's kernels.
  void load_block();
  void store_block();

 private:
  struct Array {
    BufferId whole;
    std::int64_t width;
    bool is_written;
    /// The block as it lies in the array, and the block with its rows side by side.
    BufferId by_rows = 0;
    BufferId by_columns = 0;
  };

  bool find_arrays(std::span<const Kernel> kernels, std::span<const BufferId> locals);
  int side_for(const Array& array) const;
  void copy(const Array& array, bool is_outward);

  const ScheduleContext& context_;
  NestBuilder& nest_;
  Range block_;
  std::int64_t block_rows_;
  std::vector<Array> arrays_;
};

}  // namespace kroton::codegen
