#pragma once

// Arithmetic on small tensors of extents, such as `prod(stack(shape(x)))`, as expressions of a variant's symbols.

#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "lower/ir/staged_variant.h"
#include "ops/core/shape_context.h"

namespace kroton {

/// Runs kernels point by point on symbolic values. So it works for every primitive, with no code for any particular
/// primitive.
class ShapeArithmetic {
 public:
  /// Returns an extent's value, provided that the value is at most `max_value` and the variant can be restricted to it.
  using Pin = std::function<std::optional<std::int64_t>(Scalar extent, std::int64_t max_value)>;

  ShapeArithmetic(StagedVariant& variant, ShapeContext& shapes) : variant_(variant), shapes_(shapes) {}

  /// Remembers a kernel's stage, in case its results are asked for.
  void note(const Stage& stage);
  /// Returns the value as an expression that reads no memory. The result is undefined if the value depends on a tensor
  /// that is large, or that kernels do not compute. Without `pin`, the extents of those tensors must be constants.
  Scalar expand(Scalar value, const Pin& pin = {});

 private:
  using Point = std::vector<Scalar>;

  bool run(const Stage& stage, const Pin& pin);
  void run_line(const Kernel& kernel, const std::vector<Point>& line, std::vector<Scalar>& elements);
  void store(std::vector<Scalar>& elements, Scalar offset, Scalar value, codegen::Combine combine);
  Scalar without_reads(Scalar value);
  /// The element that a read or a load gives, or the access itself if the element is not known.
  Scalar element_for(Scalar access);
  /// Returns an equal value, in which a symbol replaces a long expression. The value may have any dtype.
  Scalar shortened(Scalar value);

  StagedVariant& variant_;
  ShapeContext& shapes_;
  std::vector<Stage> stages_;
  std::unordered_multimap<BufferId, std::size_t> writers_;
  std::unordered_map<BufferId, std::vector<Scalar>> elements_;
};

}  // namespace kroton
