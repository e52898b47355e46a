#pragma once

#include <kroton/shape.h>

#include <optional>
#include <vector>

#include "codegen/ir/scalar.h"

namespace kroton {

/// An integer or a truth value in shape arithmetic. One shape rule serves three readers through it: while a graph is
/// built an extent is a constant or unknown, in the reference evaluator always a constant, and in a variant a constant
/// or an expression of the variant's symbols.
class Extent {
 public:
  /// Unknown.
  Extent() = default;
  Extent(std::int64_t constant) : constant_(constant) {}
  explicit Extent(codegen::Scalar expression);

  std::optional<std::int64_t> constant() const { return constant_; }
  /// Undefined for a constant or an unknown extent.
  codegen::Scalar expression() const { return expression_; }
  bool is_unknown() const { return !constant_ && !expression_.defined(); }
  /// A constant or an expression, as a scalar of `pool`.
  codegen::Scalar in(codegen::ScalarPool& pool) const { return constant_ ? pool.integer(*constant_) : expression_; }

  /// Whether a tensor's elements have a say in it. Such an extent never stretches.
  bool is_data_dependent() const { return decided_at_ > 0; }
  /// The depth of the innermost region in which a value became part of it: see `NodeOrder::Entry`. 0 if none did.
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
/// Whether the product of those that are not 0 is at most `max_elements`, reckoned so that it cannot overflow.
Extent within_element_limit(std::span<const Extent> extents);

/// Between a type's or a tensor's shape and extents; `unknown` stands for all that is not a constant.
ExtentList to_extents(const Shape& shape);
Shape to_shape(std::span<const Extent> extents);

}  // namespace kroton
