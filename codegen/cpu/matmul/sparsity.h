#pragma once

// Finds the parts of a matrix product that need not be computed: results that a mask hides, and terms whose factor is
// absent. Causal attention has a triangle of each kind.

#include "codegen/cpu/matmul/product_roles.h"
#include "codegen/schedule/nest_builder.h"

namespace kroton::codegen {

class ProductSparsity {
 public:
  ProductSparsity(const Kernel& kernel, const ProductRoles& roles, const ScheduleContext& context);

  /// Whether the stores may use a result in these ranges, which must not be empty.
  Scalar is_any_result_used(Range rows, Range columns) const;
  /// Cuts off the end of a run of the depth, as far as a factor is absent in all the rows or all the columns. What is
  /// left is the whole run, or a multiple of the vector's length. `batch` has the positions along the batch axes.
  Range without_absent_end(NestBuilder& nest, Range depth, Range rows, Range columns,
                           const std::vector<Scalar>& batch) const;

 private:
  Scalar may_hold(Scalar condition, Range rows, Range columns) const;

  const ProductRoles& roles_;
  std::vector<Scalar> extents_;
  int lanes_;
  /// A condition on the position. Where it fails, no store reads the result. It is undefined if there is none.
  Scalar is_used_;
  /// A factor whose absent elements are skipped, if it is worth searching.
  Scalar masked_factor_;
};

}  // namespace kroton::codegen
