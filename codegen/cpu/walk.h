#pragma once

// What the schedules of plain kernels have in common: nested loops, with vectors along one axis.

#include "codegen/ir/analysis.h"
#include "codegen/schedule/axes.h"
#include "codegen/schedule/cost.h"
#include "codegen/schedule/nest_builder.h"

namespace kroton::codegen {

/// A traversal of a kernel's domain: which axis is the vector axis, how wide the vectors are, and what one task covers.
class Walk {
 public:
  /// The vector axis is the cheapest among `candidates`.
  Walk(const Kernel& kernel, const ScheduleContext& context, NestBuilder& nest, AxisSet candidates);

  /// Whether one of these axes is the vector axis.
  bool vectorizes(AxisSet axes) const { return vector_axis_ >= 0 && contains(axes, vector_axis_); }
  int widest() const { return widths_.front(); }
  /// How many positions along an axis are processed together. A range must begin at a multiple of this.
  int granule(int axis) const { return axis == vector_axis_ ? widest() : 1; }
  bool is_tiny() const { return is_tiny(kernel_); }
  static bool is_tiny(const Kernel& kernel);

  /// For example, "vectors of 16 along axis 1".
  std::string description() const;
  double cycles_per_point() const { return cycles_per_point_; }
  Scalar affordable_tasks() const;
  /// Gives each task a part of one of these axes, and returns the number of tasks. That number is 0 if the axes have no
  /// points.
  Scalar divide(AxisSet axes);
  void restrict(int axis, Range range) { ranges_[axis] = range; }
  /// Like `restrict`, for a range that begins at a multiple of `multiple`. The vectors are narrowed if `multiple` is
  /// not a multiple of their width.
  void restrict_to_multiples(int axis, Range range, std::int64_t multiple);
  /// Restricts the walk as another walk of the same kernel is. Its vector axis must be the other's, or none.
  void cover_same_part(const Walk& other);

  /// Loops over the axes, outermost first. The body gets the vector width if one of the axes is the vector axis, and
  /// otherwise gets `lanes`.
  void loops(AxisSet axes, int lanes, const NestBuilder::VectorBody& body);
  /// Rewrites one of the kernel's expressions so that each lane computes its own position along the vector axis.
  Scalar for_lanes(Scalar expression) { return add_lane_(expression); }
  /// The loads that run along the vector axis through more memory than a core's own caches hold.
  std::vector<Scalar> far_loads() const;
  /// Prefetches what the far loads will need a little later.
  void prefetch(int lanes);
  Assignment assignment(const Store& store);
  /// Loops over every axis and runs every store.
  void store_everywhere();
  /// The same, in any order. The vector axis is the last. Its loop goes around one over a few of the rows, so that what
  /// depends on the column alone is computed once for them all.
  void store_by_columns(std::int64_t rows_together);

 private:
  void store(std::span<const Store> stores, int lanes);
  /// Gives the middle of each row a loop of its own, if that has fewer conditions. Returns whether it has.
  bool try_store_around_interior();
  int choose_unrolling(int lanes) const;
  bool is_strided() const;
  bool is_far(Scalar load) const;
  /// The hardware does not prefetch for masked loads.
  void prefetch_guarded(int lanes);
  bool suits_masks() const;

  const Kernel& kernel_;
  const ScheduleContext& context_;
  NestBuilder& nest_;
  PointCost cost_;
  int vector_axis_ = -1;
  double cycles_per_point_ = 1;
  std::vector<int> widths_;
  std::vector<Range> ranges_;
  ScalarRewriter add_lane_ = index_replacer({});
};

/// The widths to sweep with: `unrolled` vectors at a time, then one.
std::vector<int> sweep_widths(int lanes, int unrolled);

}  // namespace kroton::codegen
