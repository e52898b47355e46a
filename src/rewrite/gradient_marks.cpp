#include "rewrite/gradient_marks.h"

#include <algorithm>
#include <array>

#include "ops/core/pass_through.h"
#include "ops/core/unique_op.h"

namespace kroton {
namespace {

constexpr std::string_view mark_name = "stabilized";

/// Inputs: the cotangent, which it passes on, then the skipped variables.
class Mark final : public PassThrough {
 public:
  std::string_view name() const override { return mark_name; }
  std::string format(std::span<const std::string> inputs) const override { return inputs[0]; }
  Use use_of(int input) const override { return input == 0 ? Use::Value : Use::Shape; }

  std::vector<Derivative> pull_back(const Pullback& pullback) const override {
    return {
        pullback.cotangent().with_value(mark_skipped(pullback.cotangent().value, skipped_by(pullback.node.output())))};
  }

  std::vector<Derivative> push_forward(const Pushforward& pushforward) const override {
    return {pushforward.tangent().with_value(pushforward.applied_to_first(pushforward.tangent().value))};
  }
};

}  // namespace

Variable mark_skipped(const Variable& cotangent, std::span<const Variable> skipped) {
  std::vector<Variable> inputs{cotangent};
  inputs.insert(inputs.end(), skipped.begin(), skipped.end());
  return apply<Mark>(std::move(inputs));
}

std::span<const Variable> skipped_by(const Variable& variable) {
  const Apply& node = variable.node();
  return is_op(node, mark_name) ? std::span(node.inputs()).subspan(1) : std::span<const Variable>();
}

void check_replaceable(std::span<const Variable> roots, const VariableMap<Variable>& replaced) {
  post_order(roots, [&](const Variable& variable) -> std::span<const Variable> {
    if (replaced.contains(variable)) return {};
    for (const Variable& skipped : skipped_by(variable)) {
      if (!replaced.contains(skipped)) continue;
      reject<GraphError>(
          "{} cannot be replaced, because a gradient was taken through a stable form that skips it; "
          "build the cost from the replacement before calling grad",
          skipped);
    }
    return variable.node().inputs();
  });
}

Variable unmarked(const Variable& variable) {
  const Apply& node = variable.node();
  constexpr std::array<std::string_view, 7> marks{mark_name, "stop_gradient", "custom_grad",      "replaced",
                                                  "draw",    "all_members",   "unmasked_gradient"};
  const bool is_mark = std::ranges::any_of(marks, [&](std::string_view name) { return is_op(node, name); });
  return is_mark ? node.inputs()[variable.index()] : Variable();
}

}  // namespace kroton
