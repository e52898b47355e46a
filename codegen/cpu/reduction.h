#pragma once

#include "codegen/cpu/walk.h"

namespace kroton::codegen {

/// How many terms one lane of an accumulator may take before a float32 sum would lose digits.
inline constexpr std::int64_t max_terms_per_lane = 256;

/// The loops of a kernel that reduces, over whatever part of its domain the walk is restricted to.
class Reduction {
 public:
  /// Consecutive blocks of the inner axes, whose totals are gathered in one place.
  struct Run {
    /// How many runs there are, and which this is.
    Scalar count;
    Scalar number;
    Scalar is_first_block;
  };

  Reduction(const Kernel& kernel, const ScheduleContext& context, NestBuilder& nest, Walk& walk);

  /// For a walk that covers the inner axes whole.
  void store_results();
  /// For a walk over one block. Returns the kernel that combines the runs' totals, for `schedule_short_reduction`.
  Kernel add_to_totals(const Run& run);

 private:
  using Finish = std::function<Assignment(std::size_t reduction, Scalar total)>;

  void accumulate(const Finish& finish);
  int accumulator_width() const;

  const Kernel& kernel_;
  const ScheduleContext& context_;
  NestBuilder& nest_;
  Walk& walk_;
  std::vector<Store> maps_;
  std::vector<Store> reductions_;
};

/// Accumulates each result in registers, however long the inner axes are.
void schedule_short_reduction(const Kernel& kernel, const ScheduleContext& context);

}  // namespace kroton::codegen
