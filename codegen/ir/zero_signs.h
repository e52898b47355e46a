#pragma once

// Simplifies the arithmetic on masked derivatives, in which -0 marks an absent element. A value that is known not to be
// -0 needs no test, and a formula needs only one `+ 0` to turn -0 into +0, at its end. No result changes by a bit.
//
// `simplify` does not do this, because moving a `+ 0` outwards would lengthen the chain of a reduction's accumulator.

#include "codegen/ir/analysis.h"

namespace kroton::codegen {

class ZeroSigns {
 public:
  /// An equal expression. The operands of `x` must have been through this function.
  Scalar simplified(Scalar x);
  /// See `masked_mul`.
  Scalar masked_product(Scalar derivative, Scalar slope);
  /// x + 0
  Scalar with_positive_zeros(Scalar x);
  /// `x` without its last `+ 0`, for a use in which the sign of a zero makes no difference.
  static Scalar with_any_zeros(Scalar x);

 private:
  bool is_never_negative_zero(Scalar x);
  /// Whether an integer has the bits of -0, if that is known or is a simpler test. Otherwise it is undefined.
  Scalar has_absent_bits(Scalar bits);

  ScalarMap<bool> never_negative_zero_;
};

}  // namespace kroton::codegen
