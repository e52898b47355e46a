#pragma once

// The numbers that shape rules compute with. Each op has one shape rule, written over `Extent`, so that types, the
// reference evaluator and compiled code agree on every shape and on every shape error.

#include <kroton/shape.h>

#include <optional>
#include <vector>

#include "codegen/ir/scalar.h"

namespace kroton {

/// An integer or a truth value in shape arithmetic. What it holds depends on who runs the shape rule:
/// - while a graph is built, it is a constant or unknown;
/// - in the reference evaluator, it is always a constant;
/// - in a variant, it is a constant or an expression of the variant's symbols.
class Extent {
 public:
  /// An unknown extent.
  Extent() = default;
  Extent(std::int64_t constant) : constant_(constant) {}
  explicit Extent(codegen::Scalar expression);

  std::optional<std::int64_t> constant() const { return constant_; }
  /// Undefined for a constant or an unknown extent.
  codegen::Scalar expression() const { return expression_; }
  bool is_unknown() const { return !constant_ && !expression_.defined(); }
  /// The constant or the expression, as a scalar of `pool`.
  codegen::Scalar in(codegen::ScalarPool& pool) const { return constant_ ? pool.integer(*constant_) : expression_; }

  /// Whether it depends on the elements of a tensor. A data-dependent extent never broadcasts.
  bool is_data_dependent() const { return decided_at_ > 0; }
  /// The depth (see `NodeOrder::Entry`) of the innermost region in which a tensor's value entered this extent. It is 0
  /// for an extent that is not data-dependent.
  int decided_at() const { return decided_at_; }
  Extent decided_at(int depth) const {
    Extent result = *this;
    result.decided_at_ = depth;
    return result;
  }

 private:
  std::optional<std::int64_t> constant_;
  codegen::Scalar expression_;
  int decided_at_ = 0;
};

using ExtentList = std::vector<Extent>;

Extent operator+(const Extent& a, const Extent& b);
Extent operator-(const Extent& a, const Extent& b);
Extent operator*(const Extent& a, const Extent& b);
/// Truncates. The divisor must be positive.
Extent operator/(const Extent& a, const Extent& b);
Extent operator<(const Extent& a, const Extent& b);
Extent operator<=(const Extent& a, const Extent& b);
Extent equals(const Extent& a, const Extent& b);
Extent differs(const Extent& a, const Extent& b);
Extent either(const Extent& a, const Extent& b);
Extent choose(const Extent& condition, const Extent& if_true, const Extent& if_false);
Extent smaller(const Extent& a, const Extent& b);
Extent larger(const Extent& a, const Extent& b);

Extent product(std::span<const Extent> extents);
/// Whether the product of the extents that are not 0 is at most `max_elements`. The computation cannot overflow.
Extent within_element_limit(std::span<const Extent> extents);

/// Conversions between extents and the shape of a type or a tensor. In a shape, every extent that is not a constant is
/// `unknown`.
ExtentList to_extents(const Shape& shape);
Shape to_shape(std::span<const Extent> extents);

}  // namespace kroton
