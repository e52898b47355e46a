#pragma once

// References for the special functions. They come from Boost.Math and <cmath>, in `long double`, and add SciPy's values
// at the ends of each domain. Only one file includes Boost, which is slow to compile.

namespace kroton::reference {

double erfinv(double x);
double log_ndtr(double x);
double ndtri(double p);
double ndtri_exp(double log_p);

/// Derivative number `order` of the digamma function.
double polygamma(int order, double x);
/// digamma(x + step) - digamma(x)
double digamma_step(double x, double step);
double betaln(double a, double b);

double gammainc(double a, double x, bool is_upper);
double gammainc_by_a(double a, double x);
double gamma_density(double a, double x);
double betainc(double a, double b, double x);
double betainc_slope(double a, double b, double x, bool is_by_a);
double beta_density(double a, double b, double x);

/// Of order 0 or 1. The first is multiplied by e^-|x|.
double scaled_bessel_i(int order, double x);
double bessel_j(int order, double x);

}  // namespace kroton::reference
