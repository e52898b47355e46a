#include "ops/core/primitive.h"

#include <kroton/shaping.h>

#include <algorithm>

#include "ops/core/unique_op.h"

namespace kroton {
namespace {

/// The context of type inference, which knows only the extents that are in the inputs' types.
class StaticShapes final : public ShapeContext {
 public:
  using ShapeContext::apply_rule;

 private:
  ExtentList shape_of(int input) override { return to_extents(inputs()[input].type().shape); }

  Extent value_of(int input) override {
    const Variable& variable = inputs()[input];
    if (const Tensor* value = constant_value(variable)) return value->item<std::int64_t>();
    const Apply* node = variable.owner();
    return node != nullptr ? primitive_of(*node).value_from_shapes(node->inputs()) : Extent();
  }
};

std::string value_text(const Field& value) {
  if (const auto* number = std::get_if<std::int64_t>(&value)) return std::to_string(*number);
  if (const auto* numbers = std::get_if<std::vector<int>>(&value)) return list_text(*numbers);
  return std::get<std::string>(value);
}

std::string text_of(const Attribute& attribute) {
  if (attribute.text) return *attribute.text;
  const bool* flag = std::get_if<bool>(&attribute.value);
  if (flag == nullptr) return fmt::format("{}={}", attribute.name, value_text(attribute.value));
  std::string words(*flag ? attribute.name : "");
  std::ranges::replace(words, '_', ' ');
  return words;
}

/// Appends the bytes of a scalar, or the length and the items of a range.
template <class T>
void append_to_key(std::string& key, const T& value) {
  if constexpr (std::is_scalar_v<T>) {
    key.append(reinterpret_cast<const char*>(&value), sizeof(T));
  } else {
    append_to_key(key, value.size());
    key.append(reinterpret_cast<const char*>(value.data()), std::span(value).size_bytes());
  }
}

}  // namespace

Variable repeated_for_batch(const Variable& value, const Variable& count) {
  Extents extents = shape(value);
  extents.insert(extents.begin(), count);
  return broadcast_to(value, extents);
}

Variable Batching::aligned(int input, int rank) const {
  Variable value = inputs[input];
  while (is_batched[input] && value.ndim() <= rank) value = expand_dims(value, 1);
  return value;
}

Variable Pushforward::applied_to(std::vector<Variable> inputs) const {
  return make_node(std::shared_ptr<const Op>(node.shared_from_this(), &node.op()), std::move(inputs));
}

Variable Pushforward::applied_to_first(const Variable& first) const {
  std::vector<Variable> inputs = node.inputs();
  inputs.front() = first;
  return applied_to(std::move(inputs));
}

std::vector<Derivative> Primitive::push_forward(const Pushforward& pushforward) const {
  const Masking masking = std::ranges::max(pushforward.tangents, {}, &Derivative::masking).masking;
  std::vector<Variable> inputs = pushforward.node.inputs();
  for (int i = 0; i < std::ssize(inputs); ++i) {
    const Derivative& tangent = pushforward.tangents[i];
    if (linearity(i) == Linearity::Term) {
      inputs[i] = (tangent.defined() ? masked(tangent, masking) : filler_like(inputs[i], masking)).value;
    } else if (tangent.defined()) {
      reject<InternalError>("{} has no forward rule", name());
    }
  }
  return {{pushforward.applied_to(std::move(inputs)), masking}};
}

std::string Primitive::attributes() const {
  std::vector<std::string> texts;
  for (const Attribute& attribute : attribute_list()) texts.push_back(text_of(attribute));
  std::erase(texts, not_shown);
  return join(texts);
}

std::vector<Type> Primitive::result_types(std::span<const Variable> inputs) const {
  const std::vector<DType> dtypes = result_dtypes(inputs);
  const std::vector<ExtentList> shapes = StaticShapes().apply_rule(*this, inputs);
  std::vector<Type> types;
  for (std::size_t i = 0; i < dtypes.size(); ++i) types.push_back({dtypes[i], to_shape(shapes[i])});
  return types;
}

const Primitive& primitive_of(const Apply& node) {
  const auto* primitive = dynamic_cast<const Primitive*>(&node.op());
  if (primitive == nullptr) reject<GraphError>("the op {} is not one that Kroton can compute", node.op().name());
  return *primitive;
}

std::string key_of_kind(const Primitive& op) {
  const Attributes attributes = op.attribute_list();
  std::string key;
  append_to_key(key, op.name());
  append_to_key(key, attributes.size());
  for (const Attribute& attribute : attributes) {
    append_to_key(key, attribute.name);
    std::visit([&](const auto& value) { append_to_key(key, value); }, attribute.value);
  }
  return key;
}

std::string key_of(const Op& op) {
  // An op that is not a primitive declares no attributes, so it is equal only to itself.
  const auto* primitive = dynamic_cast<const Primitive*>(&op);
  std::string key;
  append_to_key(key, primitive != nullptr ? identity_of(op) : &op);
  return primitive != nullptr ? key + key_of_kind(*primitive) : key;
}

}  // namespace kroton
