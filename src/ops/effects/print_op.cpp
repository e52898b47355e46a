#include "ops/effects/print_op.h"

#include <fmt/format.h>
#include <kroton/assertion.h>

#include <algorithm>
#include <utility>

#include "graph/shared/lock_set.h"
#include "ops/control/loop.h"
#include "ops/control/scan.h"
#include "ops/core/loaders.h"
#include "ops/core/pass_through.h"
#include "ops/core/unique_op.h"
#include "ops/effects/side_effects.h"

namespace kroton {
namespace {

/// Inputs: the value, then the steps of the scans that the print is built in. The steps keep it inside those scans.
class Print final : public PassThrough, public UniqueOp {
 public:
  explicit Print(std::string label) : label_(std::move(label)) {}

  std::string_view name() const override { return "print"; }
  Attributes attribute_list() const override { return {{"label", label_, fmt::format("{:?}", label_)}}; }
  std::string format(std::span<const std::string> inputs) const override { return Op::format(inputs.first(1)); }
  /// Even a constant must be printed by each call, and not once by the compiler.
  bool always_depends_on_values() const override { return true; }

  void evaluate(const Evaluation& evaluation) const override {
    const Tensor& value = evaluation.input(0);
    PassThrough::evaluate(evaluation);
    if (Silence::is_on() || !config().print) return;
    const std::string line = fmt::format("{}: {}", label_, to_string(value));
    try {
      const LockSet::Pause pause;
      config().print(line);
    } catch (...) {
      throw CallbackFailure();
    }
  }

  std::vector<Array> lower(Lowering& lowering) const override { return lowering.call_out(); }

 private:
  std::string label_;
};

}  // namespace

Variable print(const Operand& x, std::string label) {
  const Site site(x, "print");
  std::vector<Variable> inputs{x};
  std::ranges::copy(steps_under_construction(), std::back_inserter(inputs));
  return apply<Print>(std::move(inputs), std::move(label));
}

VariableSet prints_in(const Apply& loop) {
  const Variable& step = loop.inputs()[Loop::step];
  VariableSet prints;
  post_order(loop.inputs(), [&](const Variable& variable) -> std::span<const Variable> {
    if (!varies_with(variable, step)) return {};
    if (op_as<Print>(variable) != nullptr) prints.insert(variable);
    return variable.node().inputs();
  });
  return prints;
}

Loaders print_loaders() {
  const auto load = [](const SavedNode& node) {
    Variables inputs = node.inputs_from(1);
    inputs.insert(inputs.begin(), node.input(0));
    return apply<Print>(std::move(inputs), node.text("label"));
  };
  return {{"print", load}};
}

}  // namespace kroton
