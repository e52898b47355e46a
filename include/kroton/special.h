#pragma once

// Special functions, by the names that SciPy gives them. They are elementwise, and give NaN outside their domains.
// Their values and slopes keep their relative accuracy in the far tails.

#include <kroton/elementwise.h>

namespace kroton {

/// The distribution function of the standard normal, its logarithm, and the inverse of each.
inline Variable ndtr(const Operand& x) { return detail::elementwise("ndtr", {x}); }
inline Variable log_ndtr(const Operand& x) { return detail::elementwise("log_ndtr", {x}); }
inline Variable ndtri(const Operand& p) { return detail::elementwise("ndtri", {p}); }
inline Variable ndtri_exp(const Operand& log_p) { return detail::elementwise("ndtri_exp", {log_p}); }

/// log(p / (1 - p)), the inverse of `sigmoid`.
inline Variable logit(const Operand& p) { return detail::elementwise("logit", {p}); }
/// x * log1p(y), but 0 where x is 0 and y is not NaN.
Variable xlog1py(const Operand& x, const Operand& y);
/// sqrt(x^2 + y^2), with no overflow or underflow on the way. Its slopes are 0 at the origin.
inline Variable hypot(const Operand& x, const Operand& y) { return detail::elementwise("hypot", {x, y}); }

/// Derivative number `order` of `digamma`. An order below 0 or above 170 is a ValueError.
Variable polygamma(int order, const Operand& x);
/// The logarithm of the magnitude of the beta function.
inline Variable betaln(const Operand& a, const Operand& b) { return detail::elementwise("betaln", {a, b}); }

// The regularised incomplete functions. They have derivatives of every order in x. A derivative that is taken in the
// parameters more than once is a GradientError.

/// The distribution function of a gamma variable of shape `a`, and 1 minus that.
inline Variable gammainc(const Operand& a, const Operand& x) { return detail::elementwise("gammainc", {a, x}); }
inline Variable gammaincc(const Operand& a, const Operand& x) { return detail::elementwise("gammaincc", {a, x}); }
/// The distribution function of a beta variable.
inline Variable betainc(const Operand& a, const Operand& b, const Operand& x) {
  return detail::elementwise("betainc", {a, b, x});
}

/// The modified Bessel functions of orders 0 and 1, times e^-|x|.
inline Variable i0e(const Operand& x) { return detail::elementwise("i0e", {x}); }
inline Variable i1e(const Operand& x) { return detail::elementwise("i1e", {x}); }
/// The Bessel functions of the first kind, of orders 0 and 1.
inline Variable j0(const Operand& x) { return detail::elementwise("j0", {x}); }
inline Variable j1(const Operand& x) { return detail::elementwise("j1", {x}); }

}  // namespace kroton
