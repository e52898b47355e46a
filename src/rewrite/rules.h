#pragma once

// Kroton's own tables of rules, which stabilize.cpp and algebra.cpp define.

#include "rewrite/rule.h"

namespace kroton {

/// Formulas that overflow, underflow or cancel, and the forms that give their true values.
const RuleSet& stabilizing_rules();

/// Where a node may stand in a formula that has a stable form.
enum class FormRole : std::uint8_t {
  None,
  Innermost,  ///< A function whose value loses digits, such as `exp`.
  Between,    ///< Arithmetic, a sum or a move.
  Outermost,  ///< A logarithm or a quotient.
  PlusOne,    ///< Adds or subtracts the number 1. It may stand anywhere.
};

FormRole role_in_stable_forms(const Apply& node);

/// Cheaper forms that change no result beyond rounding.
const RuleSet& algebraic_rules();

/// Every table. The list of rewrite names reads this, and so does the test that each rule must pass.
inline std::vector<const RuleSet*> rule_tables() { return {&stabilizing_rules(), &algebraic_rules()}; }

}  // namespace kroton
