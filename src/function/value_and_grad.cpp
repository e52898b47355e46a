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

ValueAndGrad value_and_grad(const Operand& cost, const Variables& parameters) {
  const Site site(cost, "value_and_grad");
  if (parameters.empty()) reject<ValueError>("there is no parameter");
  const Variable flat = input({DType::Float64, {unknown}}, "parameters");
  FunctionOptions options{.no_default_updates = true, .on_unused_input = Policy::Ignore, .name = "value_and_grad"};
  std::int64_t size = 0;
  for (const Variable& parameter : parameters) {
    const Shape shape = shape_of_parameter(parameter);
    const std::int64_t start = size;
    size += shape.element_count();
    options.givens.emplace_back(parameter, cast(reshape(flat[slice(start, size)], shape), parameter.dtype()));
  }
  Variables gradients = grad(cost, parameters);
  for (Variable& gradient : gradients) gradient = cast(flatten(gradient), DType::Float64);
  return {function({flat}, {cost, concatenate(gradients)}, options, cost.where()), static_cast<std::size_t>(size)};
}

double ValueAndGrad::operator()(std::span<const double> parameters, std::span<double> gradient) const {
  if (parameters.size() != size_ || gradient.size() != size_) {
    throw ShapeError(fmt::format("value_and_grad: there are {} parameters, but the spans have {} and {} elements",
                                 size_, parameters.size(), gradient.size()));
  }
  Outputs outputs;
  outputs.resize(2);
  outputs[1] = Tensor::view(gradient.data(), {std::ssize(gradient)});
  function_.into(outputs, parameters);
  return outputs[0].item<double>();
}

}  // namespace kroton
