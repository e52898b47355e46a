#pragma once

// Reductions on a CPU. A short one is accumulated in registers and stored. A long one is cut into blocks of fixed size.
// Each task adds the totals of some consecutive blocks to a partial sum in a wider type, and a second nest combines the
// partial sums. That keeps long float32 sums accurate, keeps a column sum inside a few pages at a time, and makes the
// order of additions depend on the extents alone.

#include "codegen/cpu/walk.h"
#include "codegen/schedule/partial_sums.h"

namespace kroton::codegen {

/// The loops of a kernel that reduces, over whatever part of its domain the walk is restricted to.
class Reduction {
 public:
  /// The consecutive blocks whose totals go into one partial sum.
  struct Part {
    /// How many parts there are, and which part this is.
    Scalar count;
    Scalar number;
    Scalar is_first_block;
  };

  Reduction(const Kernel& kernel, const ScheduleContext& context, NestBuilder& nest, Walk& walk);

  /// Reduces and stores the results. The walk must cover the whole of the inner axes.
  void store_results();
  /// Adds the totals of one block to the part's partial sums. The walk must cover just that block. Returns the kernel
  /// that combines the partial sums, for `schedule_combining`.
  Kernel add_to_totals(const Part& part);

 private:
  using Finish = std::function<Assignment(std::size_t reduction, Scalar total)>;

  void accumulate(const Finish& finish);
  int accumulator_width() const;
  Scalar condition_of_rare_terms() const;

  const Kernel& kernel_;
  const ScheduleContext& context_;
  NestBuilder& nest_;
  Walk& walk_;
  std::vector<Store> maps_;
  std::vector<Store> reductions_;
};

/// Returns `sums` itself if it has few enough parts for `PartialSums::total`. Otherwise it schedules a kernel that
/// combines the parts into one, and returns that result.
PartialSums with_few_parts(const PartialSums& sums, const ScheduleContext& context);

/// Schedules a kernel that `combining_kernel` has made.
void schedule_combining(Kernel kernel, const ScheduleContext& context);

}  // namespace kroton::codegen
