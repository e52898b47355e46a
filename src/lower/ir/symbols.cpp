#include "lower/ir/symbols.h"

#include <algorithm>

namespace kroton {
namespace {

/// A free extent is taken to be at least this, since code for long loops is fair on short ones and not the reverse.
constexpr std::int64_t min_estimate = 256;
constexpr std::int64_t large_extent = 4096;

}  // namespace

Symbols::Symbols(codegen::Program& program, std::span<const LeafExtent> extents)
    : program_(program),
      hints_([this](int slot) { return entries_[slot].hint; }),
      estimates_([this](int slot) { return entries_[slot].estimate; }),
      large_values_([this](int slot) { return entries_[slot].if_large; }),
      zero_tile_counters_(
          [this](Scalar x) {
            return x.opcode() == codegen::Opcode::Symbol && entries_[x.payload()].is_tile_counter ? x.like(0) : x;
          },
          [](Scalar x) { return !x.is_constant(); }) {
  for (const LeafExtent& extent : extents) {
    const std::int64_t known = extent.value.value_or(0);
    add({extent.value, std::max(known, min_estimate), std::max(known, large_extent)});
  }
}

int Symbols::add(const Entry& entry) {
  entries_.push_back(entry);
  return program_.symbol_count++;
}

int Symbols::derive(Scalar value, std::optional<std::int64_t> estimate) {
  const int symbol = add({hint(value), estimate.value_or(estimates_(value).value()), large_values_(value).value()});
  program_.derived.push_back({symbol, value});
  return symbol;
}

Scalar Symbols::named(Scalar value, std::optional<std::int64_t> estimate) {
  return value.operands().empty() ? value : value.pool().symbol(derive(value, estimate));
}

int Symbols::add_data_dependent() { return add({std::nullopt, min_estimate, min_estimate, true}); }

int Symbols::add_tile_counter() {
  has_tile_counters_ = true;
  return add({.hint = std::nullopt, .estimate = 0, .if_large = 0, .is_data_dependent = true, .is_tile_counter = true});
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
