#pragma once

// The special functions of statistics and physics, on the terms of math.h. Each keeps its relative accuracy in the far
// tails, where its error grows with the magnitude of its logarithm unless noted.

#include "codegen/ir/arithmetic.h"

namespace kroton::codegen::math {

/// The density and the distribution function of the standard normal. Their errors do not grow in the tails.
Scalar normal_density(Scalar x);
Scalar ndtr(Scalar x);
Scalar log_ndtr(Scalar x);
/// The inverses of `ndtr` and of `log_ndtr`.
Scalar ndtri(Scalar p);
Scalar ndtri_exp(Scalar log_p);

Scalar i0e(Scalar x);
Scalar i1e(Scalar x);
/// Past their first roots, these two have a small error only beside their amplitude.
Scalar j0(Scalar x);
Scalar j1(Scalar x);

Scalar betaln(Scalar a, Scalar b);
/// digamma(x + step) - digamma(x), without the cancellation.
Scalar digamma_step(Scalar x, Scalar step);

/// log(x^a e^-x / gamma(a + 1)) in float64, which is the logarithm of a Poisson probability.
Scalar log_gamma_factor(Scalar a, Scalar x);
/// log(x^a (1 - x)^b / (a B(a, b))) in float64.
Scalar log_beta_factor(Scalar a, Scalar b, Scalar x);

/// The regularised incomplete functions, and their derivatives in each operand.
Scalar gammainc(Scalar a, Scalar x);
Scalar gammaincc(Scalar a, Scalar x);
Scalar gammainc_by_a(Scalar a, Scalar x);
Scalar gamma_density(Scalar a, Scalar x);
Scalar betainc(Scalar a, Scalar b, Scalar x);
Scalar betainc_by_a(Scalar a, Scalar b, Scalar x);
Scalar betainc_by_b(Scalar a, Scalar b, Scalar x);
Scalar beta_density(Scalar a, Scalar b, Scalar x);

}  // namespace kroton::codegen::math
