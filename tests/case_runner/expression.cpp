#include "expression.h"

#include <fmt/format.h>

#include <cstdint>
#include <utility>

namespace kroton::cases {
namespace {

/// A literal of the type that C++ would give these digits.
template <class Wide>
Variable integer_literal(Wide value) {
  if (std::in_range<int>(value)) return static_cast<int>(value);
  if (std::in_range<std::int64_t>(value)) return static_cast<std::int64_t>(value);
  return value;
}

}  // namespace

const Variable& Scope::lookup(const std::string& name) const {
  const auto found = names_.find(name);
  if (found == names_.end()) throw Failure(fmt::format("nothing is named \"{}\"", name));
  return found->second;
}

Variable Scope::build(const Json& expression) const {
  if (expression.is_string()) return lookup(expression.get<std::string>());
  if (expression.is_number_float()) return expression.get<double>();
  if (expression.is_number_unsigned()) return integer_literal(expression.get<std::uint64_t>());
  if (expression.is_number_integer()) return integer_literal(expression.get<std::int64_t>());
  if (expression.is_array() && !expression.empty()) return build_call(expression);
  throw Failure(fmt::format("{} is not an expression", expression.dump()));
}

Variable Scope::build_call(const Json& list) const {
  const auto name = list.front().get<std::string>();
  const auto found = op_builders().find(name);
  if (found == op_builders().end()) throw Failure(fmt::format("the op \"{}\" does not exist", name));
  const OpBuilder& op = found->second;

  const bool has_options = list.back().is_object();
  const int count = static_cast<int>(list.size()) - (has_options ? 2 : 1);
  if (op.operand_count != OpBuilder::any_count && count != op.operand_count) {
    throw Failure(fmt::format("\"{}\" has {} operands, and takes {}", name, count, op.operand_count));
  }

  Call call{.operands = {}, .options = has_options ? list.back() : Json::object(), .scope = this};
  for (int i = 1; i <= count; ++i) call.operands.push_back(build(list[i]));
  return op.build(call);
}

}  // namespace kroton::cases
