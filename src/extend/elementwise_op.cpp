// A user's scalar op. Its formulas are traced once, on scalars, and copied onto the operands of each application.

#include <kroton/extend.h>
#include <kroton/grad.h>
#include <kroton/shaping.h>

#include <algorithm>

#include "extend/op_name.h"
#include "graph/leaves.h"
#include "graph/traversal.h"
#include "ops/composite.h"
#include "ops/promotion.h"
#include "ops/scalar_op.h"

namespace kroton {
namespace {

/// The formulas in one dtype.
struct Trace {
  /// Stand-ins for the operands, and last for the result.
  std::vector<Variable> arguments;
  Variable value;
  /// Undefined where the gradient is.
  std::vector<Variable> slopes;
};

/// Whether the node means the same for each element if its scalar inputs become tensors.
bool is_elementwise(const Variable& variable) {
  const Apply& node = variable.node();
  return scalar_op_of(node) != nullptr || is_op(node, "cast") || op_as<Composite>(variable) != nullptr;
}

Variable traced(const ScalarFormula& formula, std::span<const Variable> arguments) {
  const Variable result = promoted(formula.call(arguments), arguments.front().dtype());
  for (const Variable& variable : post_order({&result, 1})) {
    const bool is_argument = std::ranges::any_of(arguments, [&](const Variable& x) { return is(x, variable); });
    const bool is_number = constant_value(variable) != nullptr && variable.ndim() == 0;
    if (is_argument || is_number || is_elementwise(variable)) continue;
    if (variable.owner() == nullptr) reject<GraphError>("the formula uses {}; make that an operand", variable);
    reject<TypeError>("the formula uses {}, which is not elementwise", variable);
  }
  return result;
}

Trace trace(const ElementwiseOpDefinition& definition, DType dtype) {
  Trace result;
  while (result.arguments.size() <= definition.value.arity) result.arguments.push_back(input({dtype}));
  result.value = traced(definition.value, std::span(result.arguments).first(definition.value.arity));
  for (const ScalarFormula& slope : definition.slopes)
    result.slopes.push_back(slope.call ? traced(slope, result.arguments) : Variable());
  return result;
}

/// Whether one of the formulas has a `where`, whose zeros must stay zeros.
bool has_untaken_side(const Trace& trace) {
  std::vector<Variable> formulas{trace.value};
  std::ranges::copy_if(trace.slopes, std::back_inserter(formulas), &Variable::defined);
  return std::ranges::any_of(post_order(formulas), [](const Variable& variable) {
    return variable.owner() != nullptr && primitive_of(variable.node()).masks_cotangents();
  });
}

/// A copy of a traced formula on other arguments. Its nodes are all new, and have the current site as their origin.
Variable copied(const Variable& formula, std::span<const Variable> stand_ins, std::span<const Variable> arguments) {
  VariableMap<Variable> copies;
  for (std::size_t i = 0; i < arguments.size(); ++i) copies.emplace(stand_ins[i], arguments[i]);
  for (const Variable& variable : post_order({&formula, 1})) {
    const Apply& node = variable.node();
    std::vector<Variable> inputs;
    for (const Variable& input : node.inputs()) inputs.push_back(copies.at(input));
    const std::shared_ptr<const Op> op(node.shared_from_this(), &node.op());
    copies.emplace(variable, inputs.empty() ? variable : make_node(op, std::move(inputs)));
  }
  return copies.at(formula);
}

}  // namespace

class ElementwiseOp::Impl final : public Composite {
 public:
  explicit Impl(const ElementwiseOpDefinition& definition)
      : name_(lasting_op_name(definition.name)),
        in_float32_(trace(definition, DType::Float32)),
        in_float64_(trace(definition, DType::Float64)),
        masks_(has_untaken_side(in_float64_)) {}

  std::size_t arity() const { return in_float64_.arguments.size() - 1; }
  std::string_view name() const override { return name_; }
  bool masks_cotangents() const override { return masks_; }

  std::vector<ExtentList> result_shapes(ShapeContext& context) const override {
    ExtentList shape = context.shape(0);
    for (int i = 1; i < context.input_count(); ++i) shape = context.broadcast(shape, context.shape(i));
    return {shape};
  }

  Variable formula(std::span<const Variable> operands) const override {
    const Trace& trace = trace_for(operands.front());
    Variable result = copied(trace.value, trace.arguments, operands);
    VariableSet used;
    newly_reached({&trace.value, 1}, used);
    for (std::size_t i = 0; i < operands.size(); ++i) {
      // An operand that the formula ignores still broadcasts.
      if (!used.contains(trace.arguments[i])) result = result * ones_like(operands[i]);
    }
    const bool is_an_operand = std::ranges::any_of(operands, [&](const Variable& x) { return is(x, result); });
    return is_an_operand ? result : result.named(std::string(name_));
  }

  std::vector<Variable> pull_back(const Pullback& pullback) const override {
    std::vector<Variable> arguments = pullback.node.inputs();
    arguments.push_back(pullback.node.output());
    const Trace& trace = trace_for(arguments.front());
    const bool may_stretch = arity() > 1 && pullback.node.output().ndim() > 0;
    std::vector<Variable> gradients(arity());
    for (int i = 0; i < std::ssize(gradients); ++i) {
      if (!pullback.wanted[i]) continue;
      const Variable slope = slope_in(trace, i);
      if (!slope.defined())
        reject<GradientError>("{} has no gradient in its operand {}, {}", name_, i, pullback.input(i));
      gradients[i] = chain(pullback.cotangent(), copied(slope, trace.arguments, arguments), pullback.masked || masks_);
      if (may_stretch) gradients[i] = sum_to(gradients[i], shape(pullback.input(i)));
    }
    return gradients;
  }

  std::vector<Batched> batch(const Batching& batching) const override {
    std::vector<Variable> operands;
    for (int i = 0; i < std::ssize(batching.inputs); ++i)
      operands.push_back(batching.aligned(i, batching.node.output().ndim()));
    return {{batching.node.with_inputs(std::move(operands))->output()}};
  }

 private:
  const Trace& trace_for(const Variable& operand) const {
    return operand.dtype() == DType::Float32 ? in_float32_ : in_float64_;
  }

  static Variable slope_in(const Trace& trace, int operand) {
    if (!trace.slopes.empty()) return trace.slopes[operand];
    return grad(trace.value, trace.arguments[operand], {.disconnected_inputs = Policy::Ignore});
  }

  std::string_view name_;
  Trace in_float32_;
  Trace in_float64_;
  bool masks_;
};

ElementwiseOp::ElementwiseOp(const ElementwiseOpDefinition& definition, Location where) {
  const Site site(where, "ElementwiseOp");
  const std::size_t arity = definition.value.arity;
  if (!definition.value.call) reject<ValueError>("{} has no formula for its value", definition.name);
  if (!definition.slopes.empty() && definition.slopes.size() != arity)
    reject<TypeError>("{} has {} operands and {} slopes", definition.name, arity, definition.slopes.size());
  for (const ScalarFormula& slope : definition.slopes) {
    if (!slope.call || slope.arity == arity || slope.arity == arity + 1) continue;
    reject<TypeError>("a slope of {} takes {} arguments, and should take its {} operands and perhaps its result",
                      definition.name, slope.arity, arity);
  }
  impl_ = std::make_shared<const Impl>(definition);
}

Variable ElementwiseOp::call(const Variables& operands, Location where) const {
  const Site site(where, impl_->name());
  if (operands.size() != impl_->arity())
    reject<TypeError>("it takes {} operands, and is given {}", impl_->arity(), operands.size());
  const DType dtype = float_for(common_dtype(operands));
  std::vector<Variable> inputs;
  for (const Variable& operand : operands) inputs.push_back(promoted(operand, dtype));
  return make_node(impl_, std::move(inputs));
}

}  // namespace kroton
