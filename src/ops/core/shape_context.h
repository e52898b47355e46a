#pragma once

// The interface between an op's shape rule and whoever runs it. Type inference, the reference evaluator and lowering
// each derive a context, which supplies the inputs' extents and decides how a requirement is checked.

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
  /// Requires `within_element_limit`. Every result is checked in this way without the op asking.
  void require_within_limit(std::span<const Extent> shape, std::string_view message);
  /// Requires that two extents be equal, and returns the better known of them. `message` has a "{}" for each.
  Extent equal(const Extent& a, const Extent& b, std::string_view message, Failure::Kind kind = Failure::Kind::Shape);
  /// NumPy's broadcasting.
  Extent broadcast(const Extent& a, const Extent& b);
  ExtentList broadcast(const ExtentList& a, const ExtentList& b);
  /// Requires that `from` broadcast to `to`, which must have at least as many axes.
  void broadcast_to(const ExtentList& from, const ExtentList& to);

  /// Whether a condition is known to hold. A variant that asks this serves only the calls that give the same answer.
  bool decide(const Extent& condition);
  /// Like `decide`, for a choice between two methods that are both right. Where the user counts on one compilation, it
  /// goes by the call at hand and adds no guard, unless the other method could take far more memory.
  enum class Gain : std::uint8_t { Speed, Memory };
  bool prefer(const Extent& condition, Gain gain);
  /// For a faster method that is right only under the condition. It is false where a guard for speed is not allowed.
  bool rely_on(const Extent& condition);
  /// False for an unknown extent, and for an extent that is known only after running one of the node's own blocks.
  bool is_known_here(const Extent& extent) const { return !extent.is_unknown() && extent.decided_at() <= depth(); }
  /// An extent of a loop's or a branch's result that is found only by running the loop or the branch.
  Extent outcome(int result, int axis) { return outcome_of(result, axis).decided_at(depth()); }

  /// Whether a branch takes this result from its first side. The answer is unknown unless shapes alone decide it.
  virtual Extent takes_first_side(int /*result*/) { return {}; }

  /// The shapes of the results of a subgraph's call. Only a variant has them, since it lowers the subgraph.
  virtual std::optional<std::vector<ExtentList>> shapes_of_call() { return std::nullopt; }

  /// Returns an equal extent. A variant replaces a long expression with a symbol, so that expressions do not grow with
  /// the graph.
  virtual Extent settle(const Extent& extent) { return extent; }

  /// Throws the failure's error for the current node.
  [[noreturn]] void fail(const Failure& failure);

 protected:
  /// Runs the op's shape rule. The node with these `inputs` is the current node until the next call.
  std::vector<ExtentList> apply_rule(const Primitive& op, std::span<const Variable> inputs);
  std::span<const Variable> inputs() const { return inputs_; }

  virtual ExtentList shape_of(int input) = 0;
  virtual Extent value_of(int input) = 0;
  /// The depth of the current node's region: see `NodeOrder::Entry`.
  virtual int depth() const { return 1; }
  virtual Extent outcome_of(int /*result*/, int /*axis*/) { return {}; }

  // Only a variant has extents that are expressions, so only a variant's context overrides the rest.

  /// Makes sure that the condition will be checked.
  virtual void require_expression(codegen::Scalar /*condition*/, const Failure& /*failure*/) {}
  virtual bool decide_expression(codegen::Scalar /*condition*/) { return false; }
  virtual bool prefer_expression(codegen::Scalar /*condition*/, Gain /*gain*/) { return false; }
  virtual bool may_guard_for_speed() const { return false; }
  /// May change the shapes that a shape rule has returned.
  virtual void settle_results(std::vector<ExtentList>& /*shapes*/) {}
  /// Is called before a failure is thrown.
  virtual void note_failure(const Failure& /*failure*/) {}
  /// Decides whether `from` is a 1 that broadcasts to `to`.
  virtual bool expression_broadcasts(const Extent& /*from*/, const Extent& /*to*/) { return false; }
  /// The value that an extent has in the current call, for an error message.
  virtual Extent in_this_call(const Extent& extent) { return extent; }

 private:
  bool broadcasts(const Extent& from, const Extent& to);
  Extent equal_unless_broadcast(const Extent& a, const Extent& b);

  std::span<const Variable> inputs_;
};

}  // namespace kroton
