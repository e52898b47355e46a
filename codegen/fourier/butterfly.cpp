#include "codegen/fourier/butterfly.h"

#include <cmath>
#include <numbers>

namespace kroton::codegen::fourier {
namespace {

using Numbers = std::vector<Complex>;

long double angle_of(int turns, int whole) { return 2 * std::numbers::pi_v<long double> * turns / whole; }
double cosine(int turns, int whole) { return static_cast<double>(std::cos(angle_of(turns, whole))); }
double sine(int turns, int whole) { return static_cast<double>(std::sin(angle_of(turns, whole))); }

/// x e^(-2 pi i turns / whole). Quarters and eighths of a turn take fewer products.
Complex turned(const Complex& x, int turns, int whole) {
  if (turns == 0) return x;
  if (whole % 4 == 0 && 4 * turns >= whole) return turned(x.times_minus_i(), turns - whole / 4, whole);
  if (8 * turns == whole) return (x + x.times_minus_i()) * cosine(1, 8);
  return x * Complex{x.real.like(cosine(turns, whole)), x.real.like(-sine(turns, whole))};
}

Complex plus_multiple(const Complex& total, const Complex& x, double factor) {
  return {mul_add(x.real, factor, total.real), mul_add(x.imaginary, factor, total.imaginary)};
}

/// Terms k and n - k differ only in the sign of their sines, and so do the factors of inputs j and n - j.
Numbers of_odd_prime(const Numbers& x) {
  const auto n = static_cast<int>(x.size());
  Numbers y = x;
  for (int k = 1; 2 * k < n; ++k) {
    y[0] = y[0] + (x[k] + x[n - k]);
    Complex even = x[0];
    Complex odd = (x[1] - x[n - 1]) * sine(k, n);
    for (int j = 1; 2 * j < n; ++j) {
      even = plus_multiple(even, x[j] + x[n - j], cosine(j * k % n, n));
      if (j > 1) odd = plus_multiple(odd, x[j] - x[n - j], sine(j * k % n, n));
    }
    y[k] = even + odd.times_minus_i();
    y[n - k] = even - odd.times_minus_i();
  }
  return y;
}

}  // namespace

Numbers butterfly(const Numbers& x) {
  const auto n = static_cast<int>(x.size());
  if (n == 1) return x;
  if (n == 2) return {x[0] + x[1], x[0] - x[1]};
  int radix = n > 4 && n % 4 == 0 ? 4 : 2;
  while (n % radix != 0) ++radix;
  if (radix == n) return of_odd_prime(x);

  // Cooley and Tukey's step, by decimation in frequency.
  const int rest = n / radix;
  std::vector<Numbers> lines(radix);
  for (int p = 0; p < rest; ++p) {
    Numbers column;
    for (int j = 0; j < radix; ++j) column.push_back(x[p + rest * j]);
    for (int k = 0; const Complex& term : butterfly(column)) {
      lines[k].push_back(turned(term, p * k, n));
      ++k;
    }
  }
  Numbers y = x;
  for (int k = 0; k < radix; ++k) {
    for (int at = k; const Complex& term : butterfly(lines[k])) {
      y[at] = term;
      at += radix;
    }
  }
  return y;
}

}  // namespace kroton::codegen::fourier
