// The primitive that applies a scalar op to broadcast operands.

#include <kroton/shaping.h>

#include <algorithm>

#include "graph/leaves.h"
#include "ops/loaders.h"
#include "ops/primitive.h"
#include "ops/promotion.h"
#include "ops/reference.h"
#include "ops/scalar_op.h"

namespace kroton {
namespace {

template <class Wide>
const Formula<Wide>& formula_for(const Reference& reference) {
  return std::get<const Formula<Wide>&>(std::tie(reference.on_floats, reference.on_signed, reference.on_unsigned));
}

/// Whether the types leave room for another operand to stretch this one.
bool may_stretch(const Variable& operand, const Apply& node) {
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
  bool masks_cotangents() const override { return op_.masks; }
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
    if (op_.refuses.when != Refusal::When::Never && !is_float(last.dtype)) {
      const auto offence = [&](const Scalars& position) {
        const Scalar value = lowering.read_broadcast(last, position);
        return Lowering::Offence{op_.refuses.when == Refusal::When::Zero ? value == 0 : value < 0,
                                 cast(value, DType::Int64)};
      };
      lowering.check(shape, offence, {Failure::Kind::Value, op_.refuses.message, {0}});
    }
    // Arithmetic on bools is that of 0 and 1, with any other result true.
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

  std::vector<Variable> pull_back(const Pullback& pullback) const override {
    std::vector<Variable> arguments = pullback.node.inputs();
    arguments.push_back(pullback.node.output());
    std::vector<Variable> gradients(pullback.wanted.size());
    for (int i = 0; i < std::ssize(gradients); ++i) {
      if (!pullback.wanted[i] || !op_.slopes[i]) continue;
      gradients[i] = chain(pullback.cotangent(), op_.slopes[i](arguments), pullback.masked || op_.masks);
      const Variable& operand = pullback.input(i);
      if (may_stretch(operand, pullback.node)) gradients[i] = sum_to(gradients[i], shape(operand));
    }
    return gradients;
  }

  std::vector<Batched> batch(const Batching& batching) const override {
    std::vector<Variable> operands;
    for (int i = 0; i < std::ssize(batching.inputs); ++i)
      operands.push_back(batching.aligned(i, batching.node.output().ndim()));
    return {{apply<Elementwise>(std::move(operands), op_)}};
  }

 private:
  template <class Integer>
  void check_reference(const std::vector<Integer>& last, ShapeContext& context) const {
    if (op_.refuses.when == Refusal::When::Never) return;
    const auto offence = std::ranges::find_if(
        last, [&](Integer x) { return op_.refuses.when == Refusal::When::Zero ? x == 0 : std::cmp_less(x, 0); });
    if (offence == last.end()) return;
    context.fail({Failure::Kind::Value, op_.refuses.message, {static_cast<std::int64_t>(*offence)}});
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
      if (is_float(common)) {
        reject<TypeError>("{} and {} meet as {}, which has no bit operations", operands.front(), operands.back(),
                          common);
      }
      return common;
    default:
      return common;
  }
}

auto families() { return std::array{arithmetic_ops(), logic_ops(), transcendental_ops()}; }

bool is_literal_equal_to(const Variable& variable, double value) {
  return is_literal(variable) && constant_value(variable)->item<double>() == value;
}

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

Loaders loader_for(const ScalarOp& op) {
  return {{op.name, [&op](const SavedNode& node) { return kroton::apply(op, node.inputs(op.value.arity())); }}};
}

Loaders elementwise_loaders() {
  // The op `invert` is not for bools.
  Loaders loaders{{"invert", [](const SavedNode& node) { return ~node.only_input(); }}};
  for (const std::span<const ScalarOp> family : families()) {
    for (const ScalarOp& op : family) loaders.merge(loader_for(op));
  }
  return loaders;
}

const ScalarOp* scalar_op_of(const Apply& node) {
  const auto* elementwise = dynamic_cast<const Elementwise*>(&node.op());
  return elementwise != nullptr ? &elementwise->scalar_op() : nullptr;
}

Variable chain(const Variable& cotangent, const Variable& slope, bool masked) {
  if (is_literal_equal_to(slope, 1)) return cotangent;
  if (is_literal_equal_to(slope, -1)) return -cotangent;
  if (slope.dtype() == DType::Bool) return masked ? where(slope, cotangent, 0) : select(slope, cotangent, 0);
  return masked ? absorbing_mul(cotangent, slope) : cotangent * slope;
}

}  // namespace kroton
