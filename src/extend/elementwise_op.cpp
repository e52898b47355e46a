// A user's scalar op. Its formulas are traced once, on scalars, and copied onto the operands of each application.

#include <kroton/extend.h>
#include <kroton/grad.h>
#include <kroton/shaping.h>

#include <algorithm>

#include "autodiff/differentiation.h"
#include "extend/op_name.h"
#include "graph/leaves.h"
#include "graph/traversal.h"
#include "ops/core/composite.h"
#include "ops/core/promotion.h"
#include "ops/elementwise/scalar_op.h"

namespace kroton {
namespace {

/// The formulas in one dtype.
struct Trace {
  /// Placeholders for the operands, and then a placeholder for the result.
  std::vector<Variable> arguments;
  Variable value;
  /// The slope in each operand. It is undefined if the op has no gradient in that operand.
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

/// Whether one of the formulas has a `where`.
bool has_untaken_side(const Trace& trace) {
  std::vector<Variable> formulas{trace.value};
  std::ranges::copy_if(trace.slopes, std::back_inserter(formulas), &Variable::defined);
  return std::ranges::any_of(post_order(formulas), [](const Variable& variable) {
    return variable.owner() != nullptr && primitive_of(variable.node()).masking() != Masking::None;
  });
}

/// A copy of a traced formula on other arguments. Its nodes are all new, and have the current site as their origin.
Variable copied(const Variable& formula, std::span<const Variable> placeholders, std::span<const Variable> arguments) {
  VariableMap<Variable> copies;
  for (std::size_t i = 0; i < arguments.size(); ++i) copies.emplace(placeholders[i], arguments[i]);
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
  Masking masking() const override { return masks_ ? Masking::Lasting : Masking::None; }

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

  std::vector<Derivative> pull_back(const Pullback& pullback) const override {
    return pull_back_elementwise(pullback, slopes_of(pullback.node));
  }

  std::vector<Derivative> push_forward(const Pushforward& pushforward) const override {
    return push_forward_elementwise(pushforward, slopes_of(pushforward.node));
  }

  std::vector<Batched> batch(const Batching& batching) const override {
    std::vector<Variable> operands;
    for (int i = 0; i < std::ssize(batching.inputs); ++i)
      operands.push_back(batching.aligned(i, batching.node.output().ndim()));
    return {{batching.node.with_inputs(std::move(operands))->output()}};
  }

 private:
  const Trace& trace_for(const Variable& operand) const {
    return *detail::by_precision(operand.dtype(), &in_float32_, &in_float64_);
  }

  static Variable slope_in(const Trace& trace, int operand) {
    if (!trace.slopes.empty()) return trace.slopes[operand];
    return grad(trace.value, trace.arguments[operand], {.disconnected_inputs = Policy::Ignore});
  }

  /// The condition under which no `where` in the formulas leaves the operand out. Undefined means always.
  Variable where_it_takes_part(const Trace& trace, int operand) const {
    if (!trace.slopes.empty()) {
      // If the `where` chose between two integers, a cast to the op's dtype lies around it.
      const Apply& outermost = trace.slopes[operand].node();
      const Apply& slope = is_op(outermost, "cast") ? outermost.inputs()[0].node() : outermost;
      const auto is_zero = [&](int side) {
        const Tensor* value = constant_value(slope.inputs()[side]);
        return value != nullptr && value->item<double>() == 0;
      };
      if (!is_op(slope, "where") || is_zero(1) == is_zero(2)) return {};
      return is_zero(1) ? !slope.inputs()[0] : slope.inputs()[0];
    }
    if (!masks_) return {};
    const Variable& argument = trace.arguments[operand];
    const Seed seed{argument, {cast(1, argument.dtype()), Masking::Lasting}};
    const Derivative tangent = kroton::push_forward({&seed, 1}, trace.value, Policy::Ignore).front();
    return tangent.defined() && tangent.is_masked() ? !is_absent(tangent.value) : Variable();
  }

  SlopeRule slopes_of(const Apply& node) const {
    std::vector<Variable> arguments = node.inputs();
    arguments.push_back(node.output());
    return [this, arguments](int operand, const Derivative& derivative) {
      const Trace& trace = trace_for(arguments.front());
      const Variable formula = slope_in(trace, operand);
      if (!formula.defined())
        reject<GradientError>("{} has no gradient in its operand {}, {}", name_, operand, arguments[operand]);
      const Derivative product = chain(derivative, copied(formula, trace.arguments, arguments));
      const Variable takes_part = where_it_takes_part(trace, operand);
      return takes_part.defined() ? only_where(copied(takes_part, trace.arguments, arguments), product) : product;
    };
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
