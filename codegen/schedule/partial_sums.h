#pragma once

// How every reduction is split. Each of several parts reduces some of the terms into its own partial sums, and a
// further kernel combines the partial sums. The parts follow from the extents alone and are combined in order, so the
// result has the same bits on any number of threads. The same code serves maxima, minima and products.

#include <functional>

#include "codegen/ir/kernel.h"
#include "codegen/ir/program.h"

namespace kroton::codegen {

/// How many terms one float32 total may take before it would lose digits.
inline constexpr std::int64_t max_terms_per_total = 256;

/// The dtype in which to keep a total of many terms: float64 for a sum of floats, and otherwise the terms' own.
DType total_dtype(Combine combine, DType dtype);
/// The count, rounded up so that what follows it begins in a cache line of its own.
Scalar whole_cache_lines(Scalar count, DType dtype);

/// A buffer with every part's value for each result.
class PartialSums {
 public:
  using AddBuffer = std::function<BufferId(DType dtype, Scalar count)>;

  PartialSums(const AddBuffer& add_buffer, Combine combine, DType dtype, Scalar results, Scalar parts);
  PartialSums(Program& program, Combine combine, DType dtype, Scalar results, Scalar parts);

  BufferId buffer() const { return buffer_; }
  DType dtype() const { return dtype_; }
  Combine combine() const { return combine_; }
  Scalar results() const { return results_; }
  Scalar parts() const { return parts_; }
  /// The distance from one part's values to the next part's values.
  Scalar stride() const { return stride_; }

  /// `position` is the number of a result.
  Scalar offset(Scalar part, Scalar position) const { return part * stride_ + position; }
  Scalar load(Scalar part, Scalar position) const {
    return parts_.pool().load(dtype_, buffer_, offset(part, position));
  }
  /// A part's value after `own` is combined into it. `before` is the part's value so far, and is ignored if `is_first`
  /// holds.
  Scalar accumulated(Scalar before, Scalar own, Scalar is_first) const;

  /// Whether the parts are few enough for `total`.
  bool has_few_parts() const;
  /// The combined value of a result, as one expression.
  Scalar total(Scalar position) const;

 private:
  Combine combine_;
  DType dtype_;
  Scalar results_;
  Scalar parts_;
  Scalar stride_;
  BufferId buffer_;
};

/// A kernel with no stores, and with one point for each of the reduction's results. The outer axes keep their numbers.
Kernel over_results(const Kernel& reduction);

/// The kernel that combines the parts, and then does what `reduction` would have done with its results. The results are
/// numbered in row-major order. `sums` has an entry for each store that reduces. For a product, `sums` has a single
/// entry, which must have few parts.
Kernel combining_kernel(const Kernel& reduction, std::span<const PartialSums> sums);

}  // namespace kroton::codegen
