#pragma once

// What cuBLAS and cuDNN are given. They read plain arrays and write one, so factors are copied where they are not such,
// and a kernel's stores follow in a map.

#include "codegen/gpu/schedules.h"
#include "codegen/schedule/product_axes.h"

namespace kroton::codegen::gpu {

/// A product whose sums a library is to compute.
class LibraryProduct {
 public:
  LibraryProduct(const Kernel& product, const ScheduleContext& schedule_context);

  /// A new array of these extents. The element is in terms of its own axes.
  BufferId pack(std::vector<Scalar> extents, Scalar element) const;
  /// A factor as an array that runs through the sets of axes in turn, with the last fastest.
  BufferId pack(Scalar factor, std::initializer_list<AxisSet> order) const;
  /// Of a point in such an array.
  Scalar offset_in(std::initializer_list<AxisSet> order) const;
  /// Has `compute` give the command that fills an array in this order with the sums, and then runs the stores.
  void finish(std::initializer_list<AxisSet> order, const std::function<void(BufferId sums)>& compute) const;

  const Kernel& kernel;
  const ScheduleContext& context;
  const Factors factors;

 private:
  bool is_stored_as_it_is(Scalar offset) const;
  void redo_nans(BufferId sums, Scalar offset) const;
};

/// Says whether the product is a convolution whose windows overlap, and has then been given to cuDNN.
bool schedule_convolution(const LibraryProduct& product);

}  // namespace kroton::codegen::gpu
