#pragma once

// What every GPU schedule uses: a builder for one kernel, and helpers that map threads to a domain's points.

#include "codegen/ir/analysis.h"
#include "codegen/schedule/axes.h"
#include "codegen/schedule/nest_builder.h"

namespace kroton::codegen::gpu {

inline constexpr int block_threads = 256;

/// Builds one kernel for a GPU. Each block of threads is one task.
class Grid : public NestBuilder {
 public:
  Grid(ScalarPool& pool, const ScheduleContext& context, int threads = block_threads)
      : NestBuilder(pool, context), threads_(threads) {}

  /// The thread's number within its block.
  Scalar thread() const { return pool_.index(thread_axis); }
  /// Memory that a block's threads have in common.
  BufferId shared(DType dtype, std::int64_t count);
  /// Ends a phase. A thread's locals do not survive the barrier.
  void barrier() { phases_.push_back(take_statements()); }

  /// Appends the kernel to the program.
  void launch(Scalar blocks);

 private:
  int threads_;
  std::vector<Block> phases_;
};

/// A kernel with one thread for each number below `count`.
void for_each_number(Scalar count, const ScheduleContext& context, const std::function<void(Grid&, Scalar)>& body);

/// Appends to `list` the assignments that the stores make at one point. The stores must not be reductions.
void add_assignments(std::span<const Store> stores, const std::vector<Scalar>& positions,
                     std::vector<Assignment>& list);

/// Appends a command to the program, along with the program step that gives the command.
void give(DeviceCommand command, Command step, Program& program);

}  // namespace kroton::codegen::gpu
