#pragma once

// Arithmetic on small tensors of extents, such as `prod(stack(shape(x)))`, as expressions of a variant's symbols.

#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "lower/ir/staged_variant.h"
#include "ops/core/shape_context.h"

namespace kroton {

/// Runs kernels point by point on expressions, so it serves every primitive and knows none of them.
class ShapeArithmetic {
 public:
  /// Gives an extent's value, if it is at most `most` and the variant can be held to it.
  using Pin = std::function<std::optional<std::int64_t>(Scalar extent, std::int64_t most)>;

  ShapeArithmetic(StagedVariant& variant, ShapeContext& shapes) : variant_(variant), shapes_(shapes) {}

  /// Remembers a kernel's stage, in case its results are asked for.
  void note(const Stage& stage);
  /// The value as an expression that reads no memory. It is undefined if a tensor on the way is large, or is not
  /// computed by kernels. Without `pin`, the tensors' own extents must be constants.
  Scalar expand(Scalar value, const Pin& pin = {});

 private:
  using Point = std::vector<Scalar>;

  bool run(const Stage& stage, const Pin& pin);
  void run_line(const Kernel& kernel, const std::vector<Point>& line, std::vector<Scalar>& elements);
  void store(std::vector<Scalar>& elements, Scalar offset, Scalar value, codegen::Combine combine);
  Scalar without_reads(Scalar value);
  /// What a read or a load gives; the access itself if that is not known.
  Scalar element_for(Scalar access);
  /// The same value of any dtype, under a name if its expression is long.
  Scalar shortened(Scalar value);

  StagedVariant& variant_;
  ShapeContext& shapes_;
  std::vector<Stage> stages_;
  std::unordered_multimap<BufferId, std::size_t> writers_;
  std::unordered_map<BufferId, std::vector<Scalar>> elements_;
};

}  // namespace kroton
