#include "ops/core/shape_context.h"

#include "ops/core/primitive.h"

namespace kroton {

std::vector<ExtentList> ShapeContext::apply_rule(const Primitive& op, std::span<const Variable> inputs) {
  inputs_ = inputs;
  std::vector<ExtentList> shapes = op.result_shapes(*this);
  settle_results(shapes);
  for (const ExtentList& shape : shapes) {
    if (shape.size() > max_rank) {
      fail({Failure::Kind::Shape, "the result would have {} axes, and the limit is {}", {std::ssize(shape), max_rank}});
    }
    require_within_limit(shape, "the result would have over 2^48 elements");
  }
  return shapes;
}

void ShapeContext::require_within_limit(std::span<const Extent> shape, std::string_view message) {
  require(within_element_limit(shape), {Failure::Kind::Shape, message, {}, true});
}

ExtentList ShapeContext::extents_from(int first) {
  ExtentList extents;
  for (int input = first; input < input_count(); ++input) {
    const Extent& extent = extents.emplace_back(value(input));
    require(0 <= extent, {Failure::Kind::Shape, "the extent {} is negative", {extent}});
  }
  return extents;
}

void ShapeContext::require(const Extent& condition, const Failure& failure) {
  if (condition.constant() == 0) fail(failure);
  if (condition.expression().defined()) require_expression(condition.expression(), failure);
}

bool ShapeContext::decide(const Extent& condition) {
  return condition.expression().defined() ? decide_expression(condition.expression()) : condition.constant() == 1;
}

bool ShapeContext::prefer(const Extent& condition, Gain gain) {
  return condition.expression().defined() ? prefer_expression(condition.expression(), gain) : condition.constant() == 1;
}

bool ShapeContext::rely_on(const Extent& condition) {
  return (!condition.expression().defined() || may_guard_for_speed()) && decide(condition);
}

void ShapeContext::fail(const Failure& failure) {
  note_failure(failure);
  const auto concrete = [&](ExtentList extents) {
    for (Extent& extent : extents) extent = in_this_call(extent);
    return extents;
  };
  std::vector<Shape> shapes;
  for (int input = 0; input < input_count(); ++input) shapes.push_back(to_shape(concrete(shape_of(input))));
  Failure known = failure;
  known.values = concrete(failure.values);
  raise(known, inputs_, shapes);
}

Extent ShapeContext::equal(const Extent& a, const Extent& b, std::string_view message, Failure::Kind kind) {
  require(equals(a, b), {kind, message, {a, b}});
  if (a.is_unknown() || b.is_unknown()) return a.is_unknown() ? b : a;
  if (a.decided_at() != b.decided_at()) return a.decided_at() > b.decided_at() ? b : a;
  return b.constant() ? b : a;
}

bool ShapeContext::broadcasts(const Extent& from, const Extent& to) {
  if (from.is_data_dependent()) return false;
  return from.expression().defined() ? expression_broadcasts(from, to) : from.constant() == 1;
}

Extent ShapeContext::equal_unless_broadcast(const Extent& a, const Extent& b) {
  const bool decided = a.is_data_dependent() || b.is_data_dependent();
  return equal(a, b,
               decided ? "the extents {} and {} do not broadcast (an extent that values decide never stretches)"
                       : "the extents {} and {} do not broadcast");
}

Extent ShapeContext::broadcast(const Extent& a, const Extent& b) {
  // Try a constant 1 first, because it broadcasts without a guard.
  if (b.constant() == 1 && !b.is_data_dependent()) return a;
  if (broadcasts(a, b)) return b;
  return broadcasts(b, a) ? a : equal_unless_broadcast(a, b);
}

ExtentList ShapeContext::broadcast(const ExtentList& a, const ExtentList& b) {
  ExtentList result = a.size() >= b.size() ? a : b;
  for (std::size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    result[result.size() - back] = broadcast(a[a.size() - back], b[b.size() - back]);
  }
  return result;
}

void ShapeContext::broadcast_to(const ExtentList& from, const ExtentList& to) {
  if (from.size() > to.size()) {
    fail({Failure::Kind::Shape, "{} axes do not broadcast to {}", {std::ssize(from), std::ssize(to)}});
  }
  const std::size_t added = to.size() - from.size();
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    if (!broadcasts(from[axis], to[added + axis])) equal_unless_broadcast(from[axis], to[added + axis]);
  }
}

}  // namespace kroton
