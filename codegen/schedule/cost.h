#pragma once

// The cost model: roughly how many cycles one core of a current CPU takes for a kernel, and for the overheads around
// the kernel. The schedules and the tiling passes all decide by this model. Its figures affect only speed, and no
// choice that it makes depends on the number of threads.

#include "codegen/schedule/schedule.h"

namespace kroton::codegen {

inline constexpr double instructions_per_cycle = 2;
/// Starting the parts of a region on other threads, and waiting for them.
inline constexpr double cycles_per_fork = 4000;
/// A kernel worth fewer cycles than this stays on one thread. A fork and join takes about a microsecond, and so does
/// moving a few kilobytes between cores' caches.
inline constexpr std::int64_t min_parallel_cycles = 16'000;
/// Taking one element of a partial sum to another core, and adding it.
inline constexpr double cycles_per_partial_sum = 2;
/// Reading or writing an array in the second-level cache.
inline constexpr double cycles_per_cached_byte = 1.0 / 32;
/// Reading or writing an array that no cache holds.
inline constexpr double cycles_per_byte_of_memory = 0.25;

/// Fewer rows would not fill a register tile, and a product with one row would no longer be a product.
inline constexpr std::int64_t min_product_rows = 8;

/// What one point of a kernel takes, whichever way the kernel is vectorised.
struct PointCost {
  PointCost(const Kernel& kernel, const Target& target);

  /// The number of instructions, not counting address arithmetic.
  int instructions = 0;
  /// The bytes of the elements that no other point accesses.
  int streamed_bytes = 0;
  /// The lanes of a vector that fills one register with the kernel's widest float type.
  int lanes = 1;
  /// The offset of each load and store.
  std::vector<Scalar> offsets;
};

struct Vectorization {
  /// -1 if scalar code is the cheapest.
  int axis;
  double cycles_per_point;
};

/// The cheapest axis for the vectors, among the candidates.
Vectorization cheapest_vectorization(const Kernel& kernel, const PointCost& cost, AxisSet candidates,
                                     const Estimator& estimate);

/// The cycles for one index along the depth, in a register tile of this many rows and vectors.
double cycles_per_tile_step(int rows, int vectors);

/// The estimated cycles for the whole kernel.
double likely_cycles(const Kernel& kernel, const Target& target, const Estimator& estimate);

/// How many tasks are worth starting for this many pieces of work.
Scalar affordable_tasks(Scalar pieces, double cycles_per_piece);

/// The minimum number of rows in a block. If the row axis is the contiguous axis in memory, fewer rows would waste most
/// of each cache line and vector. For any other row axis the minimum is 1.
std::int64_t min_contiguous_rows(const Kernel& kernel, int row_axis);

/// How many rows a block needs to amortise the data that every block reads or adds to again, such as a product's other
/// factor.
std::int64_t min_block_rows(const Kernel& kernel, int row_axis, const Program& program, const Estimator& estimate);

}  // namespace kroton::codegen
