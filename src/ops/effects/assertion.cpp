// The op of `assert_that`, which fails a call if a condition is false anywhere.

#include <fmt/format.h>
#include <kroton/assertion.h>
#include <kroton/elementwise.h>

#include <algorithm>

#include "ops/core/loaders.h"
#include "ops/core/pass_through.h"

namespace kroton {
namespace {

/// Inputs: the value, then the condition.
class Assertion final : public PassThrough {
 public:
  explicit Assertion(std::string message) : message_(std::move(message)) {}

  std::string_view name() const override { return "assert_that"; }
  Attributes attribute_list() const override { return {{"message", message_, fmt::format("{:?}", message_)}}; }

  void evaluate(const Evaluation& evaluation) const override {
    if (std::ranges::count(evaluation.input(1).data<bool>(), false) != 0) evaluation.shapes.fail(failure());
    PassThrough::evaluate(evaluation);
  }

  std::vector<Array> lower(Lowering& lowering) const override {
    const Array& condition = lowering.input(1);
    const auto violation = [&](const Scalars& position) {
      return Lowering::Violation{~lowering.read(condition, position), lowering.pool().integer(0)};
    };
    lowering.check(condition.shape, violation, failure());
    return PassThrough::lower(lowering);
  }

  /// The gradient is checked too, because it may not read the value.
  std::vector<Derivative> pull_back(const Pullback& pullback) const override {
    return {pullback.cotangent().with_value(assert_that(pullback.cotangent().value, pullback.input(1), message_))};
  }

  std::vector<Derivative> push_forward(const Pushforward& pushforward) const override {
    return {pushforward.tangent().with_value(pushforward.applied_to_first(pushforward.tangent().value))};
  }

 private:
  Failure failure() const { return {Failure::Kind::Value, message_}; }

  std::string message_;
};

}  // namespace

Variable assert_that(const Operand& x, const Operand& condition, std::string message) {
  const Site site(x, "assert_that");
  return apply<Assertion>({x, cast(condition, DType::Bool)}, std::move(message));
}

Loaders assertion_loaders() {
  return {{"assert_that",
           [](const SavedNode& node) { return assert_that(node.inputs(2)[0], node.input(1), node.text("message")); }}};
}

}  // namespace kroton
