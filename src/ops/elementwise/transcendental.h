#pragma once

// Scalar ops that only stable forms build.

#include <kroton/variable.h>

namespace kroton {

/// log(cosh(x)), which neither cancels near 0 nor overflows.
Variable log_cosh(const Operand& x);
/// log(erfc(x)), which neither cancels near 0 nor underflows.
Variable log_erfc(const Operand& x);

}  // namespace kroton
