// `value_and_grad`, which compiles a cost and its gradient as a function of one flat array. That is the form that
// optimisers and samplers outside Kroton expect.

#include <kroton/derivatives.h>
#include <kroton/elementwise.h>
#include <kroton/indexing.h>
#include <kroton/numeric.h>
#include <kroton/shaping.h>

#include <algorithm>

#include "graph/diagnostics.h"
#include "graph/site.h"

namespace kroton {
namespace {

Shape shape_of_parameter(const Variable& parameter) {
  const Shape shape = is_shared(parameter) ? Shared(parameter).get_shape() : parameter.type().shape;
  if (std::ranges::count(shape, unknown) != 0) {
    reject<ShapeError>("the parameter {} has an unknown extent; make it shared, or give input() its shape", parameter);
  }
  return shape;
}

}  // namespace

FlatParameters flat_parameters(const Variables& parameters, Location where) {
  const Site site(where, "flat_parameters");
  if (parameters.empty()) reject<ValueError>("there is no parameter");
  FlatParameters flat;
  std::int64_t size = 0;
  for (const Variable& parameter : parameters)
    size += flat.shapes.emplace_back(shape_of_parameter(parameter)).element_count();
  flat.vector = input({DType::Float64, {size}}, "parameters");
  for (std::int64_t start = 0; const Shape& shape : flat.shapes) {
    const Variable& parameter = parameters[flat.givens.size()];
    const Variable part = flat.vector[slice(start, start + shape.element_count())];
    flat.givens.emplace_back(parameter, cast(reshape(part, shape), parameter.dtype()));
    start += shape.element_count();
  }
  return flat;
}

ValueAndGrad value_and_grad(const Operand& cost, const Variables& parameters, const List<In>& data) {
  const Site site(cost, "value_and_grad");
  const FlatParameters flat = flat_parameters(parameters);
  List<In> inputs{flat.vector};
  inputs.insert(inputs.end(), data.begin(), data.end());
  Variables gradients = grad(cost, parameters);
  for (Variable& gradient : gradients) gradient = cast(flatten(gradient), DType::Float64);
  const FunctionOptions options{
      .givens = flat.givens, .no_default_updates = true, .on_unused_input = Policy::Ignore, .name = "value_and_grad"};
  return {function(inputs, {cost, concatenate(gradients)}, options, cost.where()),
          static_cast<std::size_t>(flat.vector.type().shape[0])};
}

Outputs ValueAndGrad::outputs_for(std::span<const double> parameters, std::span<double> gradient) const {
  if (parameters.size() != size_ || gradient.size() != size_) {
    throw ShapeError(fmt::format("value_and_grad: there are {} parameters, but the spans have {} and {} elements",
                                 size_, parameters.size(), gradient.size()));
  }
  Outputs outputs;
  outputs.resize(2);
  outputs[1] = Tensor::view(gradient.data(), {std::ssize(gradient)});
  return outputs;
}

}  // namespace kroton
