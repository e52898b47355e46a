#pragma once

#include "ops/core/primitive.h"
#include "ops/core/unique_op.h"

namespace kroton {

/// An elementwise op that stands for a formula. It is one node for printing, derivatives and a user's rules.
/// `stabilize` puts the formula in its place, so that nothing ever has to compute it.
class Composite : public Primitive, public UniqueOp {
 public:
  virtual Variable formula(std::span<const Variable> operands) const = 0;

  void evaluate(const Evaluation& /*evaluation*/) const final { refuse(); }
  std::vector<Array> lower(Lowering& /*lowering*/) const final { refuse(); }

 private:
  [[noreturn]] void refuse() const { reject<InternalError>("{} was not replaced by its formula", name()); }
};

}  // namespace kroton
