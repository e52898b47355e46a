#include "ops/random/draw.h"

#include <kroton/elementwise.h>
#include <kroton/random.h>

#include "ops/control/scan.h"
#include "ops/core/pass_through.h"
#include "ops/core/unique_op.h"

namespace kroton {
namespace {

/// Inputs: the key, which it passes on, then the dependencies.
class Draw final : public PassThrough {
 public:
  std::string_view name() const override { return "draw"; }
  std::string format(std::span<const std::string> inputs) const override { return inputs[0]; }
  Use use_of(int input) const override { return input == 0 ? Use::Value : Use::Shape; }
};

}  // namespace

Variable mark_draw(const Variable& key, const Variables& dependencies) {
  std::vector<Variable> inputs{key};
  inputs.insert(inputs.end(), dependencies.begin(), dependencies.end());
  return apply<Draw>(std::move(inputs));
}

Variable key_of_draw(const Variable& key, Variables dependencies) {
  std::ranges::copy(steps_under_construction(), std::back_inserter(dependencies));
  Variable own = mark_draw(key, dependencies);
  // The xor hides the loop's counter from LLVM, which would take seconds to follow it through the rounds' additions.
  for (const Variable& step : steps_under_construction())
    own = threefry(own, bitwise_xor(own, cast(step, DType::UInt64)));
  return own;
}

bool is_draw(const Apply& node) { return is_op(node, "draw"); }

// The member's number is mixed in after the mark, so that an outer `vectorize` finds the original key.
Variable draw_for(const Apply& draw, const Variable& member) {
  return threefry(draw.with_inputs(draw.inputs())->output(), member);
}

}  // namespace kroton
