#include "graph/leaves.h"

#include <kroton/inputs.h>

#include "graph/diagnostics.h"
#include "graph/site.h"
#include "tensor/convert.h"

namespace kroton {
namespace {

class Input final : public Op {
 public:
  explicit Input(const Type& type) : type_(type) {}

  std::string_view name() const override { return "input"; }
  std::vector<Type> result_types(std::span<const Variable> /*inputs*/) const override { return {type_}; }

 private:
  Type type_;
};

enum class Source : std::uint8_t { Tensor, Literal, ConvertedLiteral };

class Constant final : public Op {
 public:
  Constant(const Tensor& value, Source source) : value_(value.copy()), source_(source) {}

  std::string_view name() const override { return "constant"; }
  std::vector<Type> result_types(std::span<const Variable> /*inputs*/) const override {
    return {{value_.dtype(), value_.shape()}};
  }

  const Tensor& value() const { return value_; }
  Source source() const { return source_; }

 private:
  Tensor value_;
  Source source_;
};

Variable with_name(const Variable& variable, std::string name) {
  return name.empty() ? variable : variable.named(std::move(name));
}

}  // namespace

Variable::Variable(const Tensor& value) : Variable(make_node(std::make_shared<Constant>(value, Source::Tensor), {})) {}

Variable Variable::make_literal(const Tensor& value) {
  DType dtype = value.dtype();
  if (is_float(dtype)) dtype = DType::Float64;
  if (is_integer(dtype) && fits(value, DType::Int64)) dtype = DType::Int64;
  return make_node(std::make_shared<Constant>(value.astype(dtype), Source::Literal), {});
}

Variable constant(const Tensor& value, std::string name) { return with_name(value, std::move(name)); }

Variable input(const Type& type, std::string name, Location where) {
  const Site site(where, "input");
  checked_dtype(type.dtype);
  if (std::ranges::any_of(type.shape, [](std::int64_t extent) { return extent < unknown; })) {
    reject<ShapeError>("the shape {} has a negative extent", type.shape);
  }
  return with_name(make_node(std::make_shared<Input>(type), {}), std::move(name));
}

Variable InputMaker::operator()(std::string name, Location where) const {
  return (*this)(std::move(name), dtype_ ? *dtype_ : config().floatX, where);
}

Variable InputMaker::operator()(std::string name, DType dtype, Location where) const {
  Type type{dtype};
  for (const char axis : std::string_view(pattern_)) type.shape.push_back(axis == '1' ? 1 : unknown);
  return input(type, std::move(name), where);
}

const Tensor* constant_value(const Variable& variable) {
  const auto* op = variable.owner() == nullptr ? op_as<Constant>(variable) : nullptr;
  return op != nullptr ? &op->value() : nullptr;
}

bool is_literal(const Variable& variable) {
  return constant_value(variable) != nullptr && op_as<Constant>(variable)->source() == Source::Literal;
}

Variable converted_literal(const Tensor& value) {
  return make_node(std::make_shared<Constant>(value, Source::ConvertedLiteral), {});
}

const Tensor* irreplaceable_value(const Variable& variable) {
  const Tensor* value = constant_value(variable);
  return value != nullptr && op_as<Constant>(variable)->source() != Source::Tensor ? value : nullptr;
}

bool is_input(const Variable& variable) { return op_as<Input>(variable) != nullptr; }

std::optional<Tensor> convert_literal(const Tensor& number, DType dtype) {
  if (is_float(number.dtype()) && !is_float(dtype)) return std::nullopt;
  if (is_integer(number.dtype()) && !is_float(dtype) && !fits(number, dtype)) {
    reject<ValueError>("{} does not fit in {}", to_string(number), dtype);
  }
  return number.astype(dtype);
}

Variable conform(const Variable& value, const Variable& target, std::string_view role) {
  if (is_literal(value) && target.ndim() == 0) {
    if (const auto converted = convert_literal(*constant_value(value), target.dtype())) return *converted;
  }
  if (value.ndim() != target.ndim()) reject<TypeError>("{} {} is {}, which has another rank", role, target, value);
  if (value.dtype() != target.dtype()) {
    reject<TypeError>("{} {} is {}, which has another dtype; cast it, or what widened it", role, target, value);
  }
  return value;
}

}  // namespace kroton
