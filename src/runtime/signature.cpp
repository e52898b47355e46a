#include "runtime/signature.h"

#include <algorithm>

#include "graph/diagnostics.h"
#include "ops/core/axes.h"
#include "tensor/convert.h"

namespace kroton {

Signature::Signature(const List<In>& inputs, const FunctionGraph& graph, bool allows_downcast, bool reads_on_the_host)
    : allows_downcast_(allows_downcast), reads_on_the_host_(reads_on_the_host) {
  for (int i = 0; i < graph.input_count; ++i) {
    const Variable& variable = graph.leaves[i];
    const InOptions& options = inputs[i].options;
    parameters_.push_back({variable, variable.type(), std::nullopt, checked_axes(options.free_axes, variable)});
    if (options.value) {
      check_shape(i, options.value->shape());
      convert(i, *options.value, options.value->ndim() == 0, parameters_.back().default_value.emplace());
    } else {
      if (std::cmp_less(required_, i))
        reject<TypeError>("the input {} has no default, but follows one that has", variable);
      ++required_;
    }
  }
}

std::vector<bool> Signature::free_extents() const {
  std::vector<bool> is_free;
  for (const Parameter& parameter : parameters_) {
    for (int axis = 0; axis < parameter.type.ndim(); ++axis)
      is_free.push_back(parameter.type.shape[axis] == unknown && std::ranges::count(parameter.free_axes, axis) != 0);
  }
  return is_free;
}

void Signature::reject_count(std::size_t count) const {
  std::vector<std::string> names;
  for (const Parameter& parameter : parameters_) names.push_back(brief(parameter.variable));
  const std::string least = required_ < parameters_.size() ? fmt::format("{} to ", required_) : "";
  reject<TypeError>("expected {}{} argument{} ({}), but got {}", least, parameters_.size(),
                    parameters_.size() == 1 ? "" : "s", join(names), count);
}

void Signature::reject_shape(int input, const Shape& shape) const {
  const Parameter& parameter = parameters_[input];
  if (shape.ndim() != parameter.type.ndim()) {
    reject<TypeError>("argument {}, for {}, has the shape {}, which is of rank {} and not {}", input + 1,
                      parameter.variable, shape, shape.ndim(), parameter.type.ndim());
  }
  reject<ShapeError>("argument {}, for {}, has the shape {}, which that type does not allow", input + 1,
                     parameter.variable, shape);
}

inline void Signature::check_shape(int input, const Shape& shape) const {
  const auto agrees = [](std::int64_t declared, std::int64_t given) {
    return declared == unknown || declared == given;
  };
  if (!std::ranges::equal(parameters_[input].type.shape, shape, agrees)) reject_shape(input, shape);
}

void Signature::convert(int input, const Tensor& given, bool is_literal, Tensor& converted) const {
  if (given.device() != Device::Cpu) return convert(input, given.copy(), is_literal, converted);
  const Parameter& parameter = parameters_[input];
  const DType dtype = parameter.type.dtype;
  const bool keeps_its_kind = is_float(dtype) || !is_float(given.dtype());
  if (!converts_safely(given.dtype(), dtype)) {
    if (!allows_downcast_ && !(is_literal && keeps_its_kind)) {
      reject<TypeError>(
          "argument {}, for {}, is {} and would lose precision; convert it, or give the function allow_input_downcast",
          input + 1, parameter.variable, given.dtype());
    }
    if (is_integer(given.dtype()) && !is_float(dtype) && !fits(given, dtype)) {
      reject<ValueError>(
          "argument {}, for {}, {} not fit in {}", input + 1, parameter.variable,
          given.ndim() == 0 ? fmt::format("is {}, which does", to_string(given)) : "has elements that do", dtype);
    }
  }
  try {
    converted.resize(given.shape(), dtype);
  } catch (const MemoryError& error) {
    reject<MemoryError>("argument {}, for {}, cannot be converted: {}", input + 1, parameter.variable, error.what());
  }
  convert_elements(given, converted);
}

void Signature::bind_argument(int input, const Argument& argument, CallState& state) const {
  const Tensor& given = argument.tensor();
  check_shape(input, given.shape());
  state.leaves[input] = &given;
  if (given.dtype() != parameters_[input].type.dtype || (given.device() != Device::Cpu && reads_on_the_host_))
    convert(input, given, argument.is_literal(), state.stage(input));
}

std::vector<Shape> Signature::complete(std::vector<Shape> shapes) const {
  check_count(shapes.size());
  for (int i = 0; i < std::ssize(parameters_); ++i) {
    if (i == std::ssize(shapes)) shapes.push_back(parameters_[i].default_value.value().shape());
    check_shape(i, shapes[i]);
    if (std::ranges::any_of(shapes[i], [](std::int64_t extent) { return extent < 0; })) {
      reject<ShapeError>("the shape {} of argument {} has a negative extent", shapes[i], i + 1);
    }
    shapes[i].element_count();  // Throws if the shape is too large.
  }
  return shapes;
}

}  // namespace kroton
