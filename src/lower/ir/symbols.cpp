#include "lower/ir/symbols.h"

#include <algorithm>

namespace kroton {
namespace {

/// A free extent is taken to be at least this, since code for long loops is fair on short ones and not the reverse.
constexpr std::int64_t min_estimate = 256;

}  // namespace

Symbols::Symbols(codegen::Program& program, std::span<const LeafExtent> extents)
    : program_(program),
      hints_([this](int slot) { return entries_[slot].hint; }),
      estimates_([this](int slot) { return entries_[slot].estimate; }) {
  for (const LeafExtent& extent : extents) add({extent.value, std::max(extent.value.value_or(0), min_estimate), false});
}

int Symbols::add(const Entry& entry) {
  entries_.push_back(entry);
  return program_.symbol_count++;
}

int Symbols::derive(Scalar value) {
  const int symbol = add({hint(value), estimates_(value).value(), false});
  program_.derived.push_back({symbol, value});
  return symbol;
}

int Symbols::add_data_dependent(std::optional<std::int64_t> estimate) {
  return add({std::nullopt, estimate.value_or(min_estimate), true});
}

void Symbols::guard(Scalar condition) {
  if (condition.as_integer() != 1 && guarded_.insert(condition.node()).second) program_.guards.push_back(condition);
}

std::optional<std::int64_t> Symbols::likely(Scalar expression) {
  const std::optional<std::int64_t> known = hint(expression);
  return known || is_data_dependent(expression) ? known : estimates_(expression);
}

bool Symbols::is_data_dependent(Scalar expression) {
  if (expression.opcode() == codegen::Opcode::Symbol) return entries_[expression.payload()].is_data_dependent;
  if (expression.operands().empty() || expression.reads_memory()) return expression.reads_memory();
  if (const auto known = data_dependence_.find(expression.node()); known != data_dependence_.end())
    return known->second;
  const bool late =
      std::ranges::any_of(expression.operands(), [&](Scalar operand) { return is_data_dependent(operand); });
  return data_dependence_[expression.node()] = late;
}

}  // namespace kroton
