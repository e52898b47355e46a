#include "ops/effects/after.h"

#include <algorithm>

#include "ops/core/loaders.h"
#include "ops/core/pass_through.h"

namespace kroton {
namespace {

class After final : public PassThrough {
 public:
  std::string_view name() const override { return "after"; }
  std::string format(std::span<const std::string> inputs) const override { return inputs[0]; }
  bool pushes_forward_from(int /*input*/) const override { return true; }

  /// The tangents of the other inputs must be kept out of branches, just as those inputs are.
  std::vector<Derivative> push_forward(const Pushforward& pushforward) const override {
    Variables others = std::span(pushforward.node.inputs()).subspan(1);
    Masking masking = Masking::None;
    for (const Derivative& other : pushforward.tangents.subspan(1)) {
      if (other.defined()) others.push_back(other.value);
      masking = std::max(masking, other.masking);
    }
    const Derivative own =
        pushforward.tangent().defined() ? pushforward.tangent() : filler_like(pushforward.input(0), masking);
    return {own.with_value(after(own.value, others))};
  }
};

}  // namespace

Variable after(const Variable& value, const Variables& others) {
  if (others.empty()) return value;
  std::vector<Variable> inputs{value};
  inputs.insert(inputs.end(), others.begin(), others.end());
  return apply<After>(std::move(inputs));
}

Loaders after_loaders() {
  return {{"after", [](const SavedNode& node) { return after(node.input(0), node.inputs_from(1)); }}};
}

}  // namespace kroton
