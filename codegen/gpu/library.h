#pragma once

// What the cuBLAS and cuDNN schedules have in common. The libraries read plain arrays and write one plain array. So a
// factor that is not a plain array is packed first, and the kernel's stores follow in a separate map.

#include "codegen/gpu/schedules.h"
#include "codegen/schedule/product_axes.h"

namespace kroton::codegen::gpu {

/// A product whose sums a library is to compute.
class LibraryProduct {
 public:
  LibraryProduct(const Kernel& product, const ScheduleContext& schedule_context);

  /// A kernel that packs a factor into a new row-major array, whose axes are the sets in `order`, outermost first.
  Kernel packing(Scalar factor, std::initializer_list<AxisSet> order) const;
  /// The offset of a point in such an array.
  Scalar offset_in(std::initializer_list<AxisSet> order) const;
  /// Calls `compute`, which must give the command that fills an array of this order with the sums. Then runs the
  /// kernel's stores.
  void finish(std::initializer_list<AxisSet> order, const std::function<void(BufferId sums)>& compute) const;

  const Kernel& kernel;
  const ScheduleContext& context;
  const Factors factors;

 private:
  bool is_stored_as_it_is(Scalar offset) const;
  /// If `storing` has stores, the same launch goes on to run them. They must read the sums in row-major order.
  void redo_nans(BufferId sums, Scalar offset, const Kernel& storing) const;
};

}  // namespace kroton::codegen::gpu
