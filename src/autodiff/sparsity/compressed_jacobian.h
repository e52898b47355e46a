#pragma once

// The pattern of a Jacobian, and the few products that hold all its entries. The pattern is that of the derivative's
// own graph, so it follows every rule that the derivative follows, a user's included.

#include <optional>

#include "autodiff/jacobian_products.h"
#include "autodiff/sparsity/coloring.h"

namespace kroton {

/// The shapes that the variables have in every call. It is a ShapeError if there are none.
std::vector<Shape> fixed_shapes(const Variables& variables);
/// The number of elements in them all, which must be within the limit of a pattern.
std::int32_t total_size(const std::vector<Shape>& shapes);

class CompressedJacobian {
 public:
  CompressedJacobian(const Variables& ys, const Variables& wrt, const JacobianOptions& options);

  Pattern find_pattern();
  /// `is_symmetric` promises that the matrix is. Its pattern need not be, as it may hold needless entries.
  Compression plan_for(const Pattern& pattern, bool is_symmetric) const;

  struct Products {
    Variable all;
    /// For each entry of the pattern, its position in `all`.
    std::vector<std::int64_t> places;
  };
  Products products(const Pattern& pattern, const Compression& plan);

 private:
  const LinearMap& map(bool is_forward, Policy disconnected = Policy::Ignore);
  /// For each image, a vector of its products for all the colours, one product after the other.
  Variables products_for(bool is_forward, const Coloring& coloring);

  Variables ys_;
  Variables wrt_;
  Direction direction_;
  std::vector<Shape> row_shapes_;
  std::vector<Shape> column_shapes_;
  std::optional<LinearMap> forward_;
  std::optional<LinearMap> reverse_;
};

}  // namespace kroton
