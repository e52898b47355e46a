#pragma once

// The base class of the ops that make up loops and branches.

#include <kroton/errors.h>

#include "ops/core/primitive.h"

namespace kroton {

/// A control op decides which other nodes run. So the evaluator, the lowering and the reverse sweep each handle it
/// directly, and do not use its `evaluate`, `lower` or `pull_back`.
class Control : public Primitive {
 public:
  bool always_depends_on_values() const final { return true; }
  bool always_pulls_back_to(int /*input*/) const final { return false; }
  void evaluate(const Evaluation& /*evaluation*/) const final {
    throw InternalError("a control op is evaluated alone");
  }
  std::vector<Array> lower(Lowering& /*lowering*/) const final { throw InternalError("a control op is lowered alone"); }
  std::vector<Derivative> pull_back(const Pullback& /*pullback*/) const final { return {}; }
};

}  // namespace kroton
