#include "ops/core/failure.h"

#include "graph/diagnostics.h"

namespace kroton {
namespace {

constexpr std::size_t max_operands_named = 8;

}  // namespace

std::string text_of(const Failure& failure) {
  std::string text(failure.message);
  for (const Extent& value : failure.values) {
    const auto number = value.constant();
    const std::size_t gap = text.find("{}");
    if (gap != std::string::npos) text.replace(gap, 2, number ? std::to_string(*number) : "?");
  }
  return at_current_site(text);
}

void raise(const Failure& failure, std::span<const Variable> operands, std::span<const Shape> shapes) {
  std::vector<std::string> named;
  for (std::size_t i = 0; i < operands.size() && named.size() < max_operands_named; ++i) {
    // An unnamed int64 scalar is an extent or a position, and the message already gives its value.
    const bool is_bookkeeping = operands[i].type() == Type{DType::Int64} && operands[i].name().empty();
    if (!is_bookkeeping && failure.operand.value_or(i) == i) named.push_back(describe(operands[i], shapes[i]));
  }
  std::string message = text_of(failure);
  if (!named.empty()) message += fmt::format("; {}: {}", named.size() == 1 ? "operand" : "operands", join(named));

  if (failure.kind == Failure::Kind::Shape) throw ShapeError(message);
  if (failure.kind == Failure::Kind::Index) throw IndexError(message);
  throw ValueError(message);
}

}  // namespace kroton
