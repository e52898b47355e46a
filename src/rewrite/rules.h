#pragma once

#include "rewrite/rule.h"

namespace kroton {

/// Formulas that overflow, underflow or cancel, and the forms that give their true values.
const RuleSet& stabilizing_rules();

/// Cheaper forms that change no result beyond rounding.
const RuleSet& algebraic_rules();

}  // namespace kroton
