#include "ops/after.h"

#include "ops/loaders.h"
#include "ops/pass_through.h"

namespace kroton {
namespace {

class After final : public PassThrough {
 public:
  std::string_view name() const override { return "after"; }
  std::string format(std::span<const std::string> inputs) const override { return inputs[0]; }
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
