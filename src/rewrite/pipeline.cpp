#include "rewrite/pipeline.h"

#include "rewrite/gradient_marks.h"
#include "rewrite/rewriter.h"
#include "rewrite/rules.h"

namespace kroton {

std::vector<Variable> stabilize(std::span<const Variable> results) {
  return Rewriter({.rules = {&unmarking_rules(), &stabilizing_rules()}})(results);
}

std::vector<Variable> optimize(std::span<const Variable> results) {
  return Rewriter({.rules = {&algebraic_rules()}, .folds_constants = true})(results);
}

}  // namespace kroton
