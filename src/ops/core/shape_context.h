#pragma once

#include <kroton/graph.h>

#include <span>

#include "ops/core/extent.h"
#include "ops/core/failure.h"

namespace kroton {

class Primitive;

/// What a shape rule asks and asserts about its node's inputs.
class ShapeContext {
 public:
  ShapeContext() = default;
  ShapeContext(const ShapeContext&) = delete;
  ShapeContext& operator=(const ShapeContext&) = delete;
  virtual ~ShapeContext() = default;

  int input_count() const { return static_cast<int>(inputs_.size()); }
  ExtentList shape(int input) { return shape_of(input); }
  /// The value of an input that the op uses as an extent.
  Extent value(int input) { return value_of(input); }
  /// The values of the inputs from `first` on, none of which may be negative.
  ExtentList extents_from(int first);

  /// The node fails unless the condition holds.
  void require(const Extent& condition, const Failure& failure);
  /// The same for `within_element_limit`, which every result gets unasked.
  void require_within_limit(std::span<const Extent> shape, std::string_view message);
  /// Requires that two extents be equal, and returns the better known. `message` gets both.
  Extent equal(const Extent& a, const Extent& b, std::string_view message, Failure::Kind kind = Failure::Kind::Shape);
  /// NumPy's broadcasting.
  Extent broadcast(const Extent& a, const Extent& b);
  ExtentList broadcast(const ExtentList& a, const ExtentList& b);
  /// Requires that `from` broadcast to `to`, which has at least its rank.
  void broadcast_to(const ExtentList& from, const ExtentList& to);

  /// Whether a condition is known to hold. A variant then serves only calls that give the same answer.
  bool decide(const Extent& condition);
  /// The same for a choice that affects only speed.
  bool prefer(const Extent& condition);
  /// False for an extent that only running one of the node's own blocks would tell.
  bool is_known_here(const Extent& extent) const { return !extent.is_unknown() && extent.decided_at() <= depth(); }
  /// An extent of a loop's or a branch's result, as running it turns out.
  Extent outcome(int result, int axis) { return outcome_of(result, axis).decided_at(depth()); }

  /// Whether a branch takes this result from its first side. It is unknown unless shapes alone decide that.
  virtual Extent takes_first_side(int /*result*/) { return {}; }

  /// The same extent; a variant gives a long expression a short name, so that none grows with the graph.
  virtual Extent settle(const Extent& extent) { return extent; }

  /// Throws for the present node.
  [[noreturn]] void fail(const Failure& failure);

 protected:
  /// Runs the op's shape rule. `inputs` stay the present node's until the next call.
  std::vector<ExtentList> apply_rule(const Primitive& op, std::span<const Variable> inputs);
  std::span<const Variable> inputs() const { return inputs_; }

  virtual ExtentList shape_of(int input) = 0;
  virtual Extent value_of(int input) = 0;
  /// See `NodeOrder::Entry`.
  virtual int depth() const { return 1; }
  virtual Extent outcome_of(int /*result*/, int /*axis*/) { return {}; }

  // Only a variant has extents that are expressions, so only it overrides these.

  /// Sees to it that a condition is checked.
  virtual void require_expression(codegen::Scalar /*condition*/, const Failure& /*failure*/) {}
  virtual bool decide_expression(codegen::Scalar /*condition*/) { return false; }
  virtual bool prefer_expression(codegen::Scalar /*condition*/) { return false; }
  /// Has the last word on what a shape rule gives.
  virtual void settle_results(std::vector<ExtentList>& /*shapes*/) {}
  /// Hears of a failure before it is thrown.
  virtual void note_failure(const Failure& /*failure*/) {}
  /// Decides whether `from` is a 1 that stretches to `to`.
  virtual bool expression_broadcasts(const Extent& /*from*/, const Extent& /*to*/) { return false; }
  /// An extent as it is in the call at hand, for a message.
  virtual Extent in_this_call(const Extent& extent) { return extent; }

 private:
  bool broadcasts(const Extent& from, const Extent& to);
  Extent equal_unless_broadcast(const Extent& a, const Extent& b);

  std::span<const Variable> inputs_;
};

}  // namespace kroton
