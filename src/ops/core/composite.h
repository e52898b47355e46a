#pragma once

// The base class of a user's `ElementwiseOp`, through which the rewriter gets the op's formula.

#include "ops/core/primitive.h"
#include "ops/core/unique_op.h"

namespace kroton {

/// An elementwise op that stands for a formula. Printing, derivatives and a user's rules see it as one node.
/// `stabilize` then replaces it with the formula, so nothing ever has to compute the op itself.
class Composite : public Primitive, public UniqueOp {
 public:
  virtual Variable formula(std::span<const Variable> operands) const = 0;

  void evaluate(const Evaluation& /*evaluation*/) const final { refuse(); }
  std::vector<Array> lower(Lowering& /*lowering*/) const final { refuse(); }

 private:
  [[noreturn]] void refuse() const { reject<InternalError>("{} was not replaced by its formula", name()); }
};

}  // namespace kroton
