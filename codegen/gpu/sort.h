#pragma once

// A stable merge sort on a GPU, in which every element finds its own place by bisection. Blocks sort tiles in shared
// memory, and each further round is a launch.

#include "codegen/gpu/grid.h"

namespace kroton::codegen::gpu {

/// The first place in the range for which `holds` is false, or the range's end, given that `holds` is true only for a
/// prefix of the range. The range must be shorter than 2^`halvings`, and its end must be positive.
Scalar bisect(Grid& grid, Range range, Scalar halvings, const std::function<Scalar(Scalar place)>& holds);

/// Sorts every line of a kernel by an integer key.
class SortedLines {
 public:
  SortedLines(const Kernel& kernel, Scalar key, const ScheduleContext& context);

  /// `number` counts the places of all the lines, one line after another.
  std::vector<Scalar> point_of(const Kernel& kernel, Scalar number) const;
  Scalar key_at(Scalar number) const { return read(keys_, key_dtype_, rounds_, number); }
  Scalar position_at(Scalar number) const {
    return cast(read(positions_, position_dtype_, rounds_, number), DType::Int64);
  }

  const Scalar length;

 private:
  Scalar offset_before(Scalar round, Scalar number) const { return (round & 1) * count_ + number; }
  Scalar read(BufferId buffer, DType dtype, Scalar round, Scalar number) const {
    return length.pool().load(dtype, buffer, offset_before(round, number));
  }
  void sort_tiles(const Kernel& kernel, Scalar key, const ScheduleContext& context) const;
  void merge(Grid& grid, Scalar number, Scalar round) const;

  Scalar count_;
  /// The length of the runs that blocks sort.
  int first_run_;
  /// How many launches merge those runs.
  Scalar rounds_;
  DType key_dtype_;
  DType position_dtype_;
  /// These have two sides, which take turns as source and destination.
  BufferId keys_;
  BufferId positions_;
};

}  // namespace kroton::codegen::gpu
