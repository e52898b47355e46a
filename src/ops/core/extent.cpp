#include "ops/core/extent.h"

#include <kroton/variable.h>

#include <algorithm>
#include <functional>

#include "codegen/ir/arithmetic.h"

namespace kroton {
namespace {

using codegen::Scalar;

/// `operation` takes two int64 or two scalars.
template <class Operation>
Extent combine(const Extent& a, const Extent& b, Operation operation) {
  if (a.is_unknown() || b.is_unknown()) return {};
  const int decided = std::max(a.decided_at(), b.decided_at());
  const auto x = a.constant();
  const auto y = b.constant();
  if (x && y) return Extent(static_cast<std::int64_t>(operation(*x, *y))).decided_at(decided);
  const Scalar model = x ? b.expression() : a.expression();
  return Extent(operation(x ? model.like(*x) : a.expression(), y ? model.like(*y) : b.expression()))
      .decided_at(decided);
}

/// Wraps on overflow, as generated code does.
template <class Operation>
Extent wrapping(const Extent& a, const Extent& b, Operation operation) {
  return combine(a, b, [&]<class T>(T x, T y) {
    using Unsigned = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
    return operation(static_cast<Unsigned>(x), static_cast<Unsigned>(y));
  });
}

}  // namespace

Extent::Extent(Scalar expression) : constant_(expression.as_integer()) {
  if (!constant_) expression_ = expression;
}

Extent operator+(const Extent& a, const Extent& b) { return wrapping(a, b, std::plus()); }
Extent operator-(const Extent& a, const Extent& b) { return wrapping(a, b, std::minus()); }
Extent operator*(const Extent& a, const Extent& b) { return wrapping(a, b, std::multiplies()); }
Extent operator/(const Extent& a, const Extent& b) { return combine(a, b, std::divides()); }
Extent operator<(const Extent& a, const Extent& b) { return combine(a, b, std::less()); }
Extent operator<=(const Extent& a, const Extent& b) { return combine(a, b, std::less_equal()); }
Extent equals(const Extent& a, const Extent& b) { return combine(a, b, std::equal_to()); }
Extent differs(const Extent& a, const Extent& b) { return combine(a, b, std::not_equal_to()); }
Extent either(const Extent& a, const Extent& b) { return combine(a, b, std::bit_or()); }

Extent choose(const Extent& condition, const Extent& if_true, const Extent& if_false) {
  const int decided = std::max({condition.decided_at(), if_true.decided_at(), if_false.decided_at()});
  if (const auto holds = condition.constant()) return (*holds != 0 ? if_true : if_false).decided_at(decided);
  if (condition.is_unknown() || if_true.is_unknown() || if_false.is_unknown()) return {};
  codegen::ScalarPool& pool = condition.expression().pool();
  return Extent(select(condition.expression(), if_true.in(pool), if_false.in(pool))).decided_at(decided);
}

Extent smaller(const Extent& a, const Extent& b) { return choose(a < b, a, b); }
Extent larger(const Extent& a, const Extent& b) { return choose(a < b, b, a); }

Extent product(std::span<const Extent> extents) {
  Extent result = 1;
  for (const Extent& extent : extents) result = result * extent;
  return result;
}

Extent within_element_limit(std::span<const Extent> extents) {
  if (std::ranges::any_of(extents, &Extent::is_unknown)) return {};
  double constant_part = 1;
  Scalar symbolic_part;
  for (const Extent& extent : extents) {
    if (const auto value = extent.constant()) {
      constant_part *= static_cast<double>(std::max<std::int64_t>(*value, 1));
    } else {
      const Scalar factor = cast(max(extent.expression(), 1), DType::Float64);
      symbolic_part = symbolic_part.defined() ? symbolic_part * factor : factor;
    }
  }
  constexpr auto limit = static_cast<double>(max_elements);
  return symbolic_part.defined() ? Extent(symbolic_part * constant_part <= limit)
                                 : Extent(constant_part <= limit ? 1 : 0);
}

ExtentList to_extents(const Shape& shape) {
  ExtentList extents;
  extents.reserve(shape.ndim());
  for (const std::int64_t extent : shape) extents.push_back(extent == unknown ? Extent() : Extent(extent));
  return extents;
}

Shape to_shape(std::span<const Extent> extents) {
  Shape shape;
  for (const Extent& extent : extents) shape.push_back(extent.constant().value_or(unknown));
  return shape;
}

}  // namespace kroton
