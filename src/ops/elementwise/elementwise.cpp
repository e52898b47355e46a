// The primitive that applies a scalar op to broadcast operands.

#include <kroton/shaping.h>

#include <algorithm>

#include "graph/leaves.h"
#include "ops/core/loaders.h"
#include "ops/core/primitive.h"
#include "ops/core/promotion.h"
#include "ops/core/reference_helpers.h"
#include "ops/elementwise/scalar_op.h"

namespace kroton {
namespace {

template <class Wide>
const Formula<Wide>& formula_for(const Reference& reference) {
  return std::get<const Formula<Wide>&>(std::tie(reference.on_floats, reference.on_signed, reference.on_unsigned));
}

/// Whether, as far as the types tell, another operand may make this operand broadcast.
bool may_broadcast(const Variable& operand, const Apply& node) {
  const Shape& own = operand.type().shape;
  if (own.ndim() < node.output().ndim()) return true;
  return std::ranges::any_of(node.inputs(), [&](const Variable& other) {
    const Shape& theirs = other.type().shape;
    for (int back = 1; back <= theirs.ndim() && !is(other, operand); ++back) {
      const std::int64_t extent = own[own.ndim() - back];
      if ((extent == 1 || extent == unknown) && theirs[theirs.ndim() - back] != 1) return true;
    }
    return false;
  });
}

class Elementwise final : public Primitive {
 public:
  explicit Elementwise(const ScalarOp& op) : op_(op) {}

  const ScalarOp& scalar_op() const { return op_; }
  std::string_view name() const override { return op_.name; }
  Masking masking() const override { return op_.masking; }
  Linearity linearity(int input) const override { return op_.linearity[input]; }
  bool always_pulls_back_to(int input) const override { return static_cast<bool>(op_.slopes[input]); }

  std::string format(std::span<const std::string> inputs) const override {
    if (op_.symbol.empty()) return Op::format(inputs);
    if (inputs.size() == 1) return fmt::format("({}{})", op_.symbol, inputs[0]);
    return fmt::format("({} {} {})", inputs[0], op_.symbol, inputs[1]);
  }

  std::vector<DType> result_dtypes(std::span<const Variable> inputs) const override {
    return {op_.gives_bool ? DType::Bool : inputs.back().dtype()};
  }

  std::vector<ExtentList> result_shapes(ShapeContext& context) const override {
    ExtentList shape = context.shape(0);
    for (int i = 1; i < context.input_count(); ++i) shape = context.broadcast(shape, context.shape(i));
    return {shape};
  }

  void evaluate(const Evaluation& evaluation) const override {
    with_wide_type(evaluation.inputs.back()->dtype(), [&]<class Wide>(Wide) {
      std::vector<std::vector<Wide>> operands;
      for (const Tensor* input : evaluation.inputs) {
        operands.push_back(broadcast_as<Wide>(*input, evaluation.result().shape()));
      }
      if constexpr (std::is_integral_v<Wide>) check_reference(operands.back(), evaluation.shapes);

      const Formula<Wide>& formula = formula_for<Wide>(op_.reference);
      std::vector<Wide>& results = operands.front();
      std::array<Wide, 3> arguments{};
      for (std::size_t i = 0; i < results.size(); ++i) {
        for (std::size_t k = 0; k < operands.size(); ++k) arguments[k] = operands[k][i];
        results[i] = formula(arguments);
      }
      store(results, evaluation.result());
    });
  }

  std::vector<Array> lower(Lowering& lowering) const override {
    const Scalars shape = lowering.result_shape();
    const int count = lowering.shapes().input_count();
    const Array& last = lowering.input(count - 1);
    if (op_.invalid.when != InvalidOperand::When::Never && !is_float(last.dtype)) {
      const auto violation = [&](const Scalars& position) {
        const Scalar value = lowering.read_broadcast(last, position);
        return Lowering::Violation{op_.invalid.when == InvalidOperand::When::Zero ? value == 0 : value < 0,
                                   cast(value, DType::Int64)};
      };
      lowering.check(shape, violation, {Failure::Kind::Value, op_.invalid.message, {0}});
    }
    // Arithmetic on bools treats them as 0 and 1, and any result other than 0 is true.
    const bool widens = last.dtype == DType::Bool && op_.domain != Domain::Bits && !op_.has_condition;
    return {lowering.define(shape, [&](const Scalars& position) {
      Scalars operands;
      for (int i = 0; i < count; ++i) {
        const Scalar operand = lowering.read_broadcast(lowering.input(i), position);
        operands.push_back(widens ? cast(operand, DType::UInt8) : operand);
      }
      return widens ? cast(op_.value(operands), DType::Bool) : op_.value(operands);
    })};
  }

  std::vector<Derivative> pull_back(const Pullback& pullback) const override {
    return pull_back_elementwise(pullback, slopes_of(pullback.node));
  }

  std::vector<Derivative> push_forward(const Pushforward& pushforward) const override {
    // A choice between two tangents leaves nothing out.
    if (op_.has_condition && pushforward.tangents[1].defined() && pushforward.tangents[2].defined())
      return Primitive::push_forward(pushforward);
    return push_forward_elementwise(pushforward, slopes_of(pushforward.node));
  }

  std::vector<Batched> batch(const Batching& batching) const override {
    std::vector<Variable> operands;
    for (int i = 0; i < std::ssize(batching.inputs); ++i)
      operands.push_back(batching.aligned(i, batching.node.output().ndim()));
    return {{apply<Elementwise>(std::move(operands), op_)}};
  }

 private:
  SlopeRule slopes_of(const Apply& node) const {
    std::vector<Variable> arguments = node.inputs();
    arguments.push_back(node.output());
    return [this, arguments](int operand, const Derivative& derivative) {
      if (!op_.slopes[operand]) return Derivative();
      const Derivative product = chain(derivative, op_.slopes[operand](arguments));
      return op_.takes_part[operand] ? only_where(op_.takes_part[operand](arguments), product, op_.masking) : product;
    };
  }

  template <class Integer>
  void check_reference(const std::vector<Integer>& last, ShapeContext& context) const {
    if (op_.invalid.when == InvalidOperand::When::Never) return;
    const auto violation = std::ranges::find_if(
        last, [&](Integer x) { return op_.invalid.when == InvalidOperand::When::Zero ? x == 0 : std::cmp_less(x, 0); });
    if (violation == last.end()) return;
    context.fail({Failure::Kind::Value, op_.invalid.message, {static_cast<std::int64_t>(*violation)}});
  }

  const ScalarOp& op_;
};

DType working_dtype(const ScalarOp& op, std::span<const Variable> operands) {
  const DType common = common_dtype(operands);
  switch (op.domain) {
    case Domain::NoBools:
      if (common == DType::Bool) reject<TypeError>("{} is a bool; use a logical op, or cast it", operands.front());
      return common;
    case Domain::BoolsAsInt8:
      return common == DType::Bool ? DType::Int8 : common;
    case Domain::Floats:
      return float_for(common);
    case Domain::Quotients:
      return is_float(common) ? common : DType::Float64;
    case Domain::Bits:
    case Domain::Integers:
      if (is_float(common)) {
        reject<TypeError>("{} and {} meet as {}, which has no bit operations", operands.front(), operands.back(),
                          common);
      }
      return op.domain == Domain::Integers && common == DType::Bool ? DType::Int8 : common;
    default:
      return common;
  }
}

auto families() { return std::array{arithmetic_ops(), logic_ops(), transcendental_ops(), special_ops()}; }

}  // namespace

Variable apply(const ScalarOp& op, std::initializer_list<Operand> operands) {
  const Site site(*operands.begin(), op.name);
  return apply(op, std::vector<Variable>(operands.begin(), operands.end()));
}

Variable apply(const ScalarOp& op, std::vector<Variable> operands) {
  const std::span<Variable> values = std::span(operands).subspan(op.has_condition ? 1 : 0);
  const DType dtype = working_dtype(op, values);
  for (Variable& value : values) value = promoted(value, dtype);
  if (op.has_condition) operands.front() = cast(operands.front(), DType::Bool);
  return apply<Elementwise>(std::move(operands), op);
}

Variable detail::elementwise(std::string_view name, std::initializer_list<Operand> operands) {
  for (const std::span<const ScalarOp> family : families()) {
    if (const auto op = std::ranges::find(family, name, &ScalarOp::name); op != family.end())
      return apply(*op, operands);
  }
  throw InternalError(fmt::format("there is no scalar op called {}", name));
}

Loaders loaders_for(const std::vector<const ScalarOp*>& ops) {
  Loaders loaders;
  for (const ScalarOp* op : ops)
    loaders[op->name] = [op](const SavedNode& node) { return kroton::apply(*op, node.inputs(op->value.arity())); };
  return loaders;
}

Loaders elementwise_loaders() {
  // `~` sends a bool to another op, because the op `invert` is not for bools.
  Loaders loaders{{"invert", [](const SavedNode& node) { return ~node.only_input(); }}};
  for (const std::span<const ScalarOp> family : families()) {
    for (const ScalarOp& op : family) loaders.merge(loaders_for({&op}));
  }
  return loaders;
}

const ScalarOp* scalar_op_of(const Apply& node) {
  const auto* elementwise = dynamic_cast<const Elementwise*>(&node.op());
  return elementwise != nullptr ? &elementwise->scalar_op() : nullptr;
}

std::vector<Derivative> pull_back_elementwise(const Pullback& pullback, const SlopeRule& times_slope) {
  std::vector<Derivative> gradients(pullback.wanted.size());
  for (int i = 0; i < std::ssize(gradients); ++i) {
    const Variable& operand = pullback.input(i);
    Derivative& gradient = gradients[i];
    if (pullback.wanted[i]) gradient = times_slope(i, pullback.cotangent());
    if (!gradient.defined() || !may_broadcast(operand, pullback.node)) continue;
    gradient = sum_to(pullback.meets_slope[i] ? gradient : unmasked(gradient), shape(operand));
  }
  return gradients;
}

std::vector<Derivative> push_forward_elementwise(const Pushforward& pushforward, const SlopeRule& times_slope) {
  Derivative total;
  bool has_whole_shape = false;
  for (int i = 0; i < std::ssize(pushforward.tangents); ++i) {
    if (!pushforward.tangents[i].defined()) continue;
    total = total + times_slope(i, pushforward.tangents[i]);
    has_whole_shape = has_whole_shape || !may_broadcast(pushforward.input(i), pushforward.node);
  }
  return {has_whole_shape ? total : total.with_value(broadcast_to(total.value, shape(pushforward.node.output())))};
}

}  // namespace kroton
