#pragma once

// What every GPU schedule uses: a builder for one kernel, and helpers that map threads to a domain's points.

#include "codegen/gpu/launch.h"
#include "codegen/schedule/axes.h"
#include "codegen/schedule/nest_builder.h"

namespace kroton::codegen::gpu {

inline constexpr int warp = 32;

/// Builds one kernel for a GPU. Each block of threads is one task.
class Grid : public NestBuilder {
 public:
  Grid(ScalarPool& pool, const ScheduleContext& context, int threads) : NestBuilder(pool, context), threads_(threads) {}

  /// The thread's number within its block.
  Scalar thread() const { return pool_.index(thread_axis); }
  /// Memory that a block's threads have in common.
  BufferId shared(DType dtype, std::int64_t count);
  void barrier() { add(Barrier()); }

  /// Assignments that count only if a condition holds. They must be safe to compute even if it does not.
  struct Guarded {
    Scalar condition;
    std::vector<Assignment> assignments;
  };
  /// Computes all the values before it tests any condition, so that their loads are under way together.
  void write_guarded(std::vector<Guarded> writes);

  /// Appends the kernel to the program.
  void launch(Scalar blocks);

 private:
  int threads_;
  std::int64_t shared_bytes_ = 0;
};

/// The smallest power of two that is at least `count`, or else `limit`.
int power_of_two(std::int64_t count, int limit);

/// A kernel with one thread for each number below `count`.
void for_each_number(Scalar count, const ScheduleContext& context, const std::function<void(Grid&, Scalar)>& body);

/// The assignments that the stores make at one point. The stores must not be reductions.
std::vector<Assignment> assignments_at(std::span<const Store> stores, const std::vector<Scalar>& positions);

}  // namespace kroton::codegen::gpu
