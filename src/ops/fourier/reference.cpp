// The reference for the Fourier transforms, which is Eigen's FFT in `long double`.

#include <bit>
#include <complex>
#include <numbers>
#include <unsupported/Eigen/FFT>

#include "ops/core/reference_helpers.h"
#include "ops/fourier/fourier.h"

namespace kroton {
namespace {

using Complex = std::complex<long double>;
using Line = std::vector<Complex>;

/// Eigen takes n^2 time for a prime length, so a long line is written as a convolution whose length is a power of two.
Line forward(Eigen::FFT<long double>& eigen, const Line& x) {
  constexpr std::size_t max_direct_length = 1024;
  const std::size_t n = x.size();
  Line y = x;
  if (n == 1) return y;
  if (n <= max_direct_length || std::has_single_bit(n)) {
    eigen.fwd(y, x);
    return y;
  }
  const auto chirp = [n](std::size_t j) {
    return std::polar(1.0L, -std::numbers::pi_v<long double> * (j * j % (2 * n)) / n);
  };
  Line signal(std::bit_ceil(2 * n));
  Line filter(signal.size());
  for (std::size_t j = 0; j < n; ++j) {
    signal[j] = x[j] * chirp(j);
    filter[j] = filter[(filter.size() - j) % filter.size()] = std::conj(chirp(j));
  }
  Line product = forward(eigen, signal);
  std::ranges::transform(product, forward(eigen, filter), product.begin(), std::multiplies());
  eigen.inv(signal, product);
  for (std::size_t k = 0; k < n; ++k) y[k] = signal[k] * chirp(k);
  return y;
}

}  // namespace

void evaluate_fourier(FourierKind kind, const Tensor& input, Tensor& result) {
  using enum FourierKind;
  const auto line_size = [](const Tensor& x, bool is_real) {
    return is_real ? x.shape()[x.ndim() - 1] : 2 * x.shape()[x.ndim() - 2];
  };
  const std::int64_t input_size = line_size(input, kind == RealForward);
  const std::int64_t result_size = line_size(result, kind == RealBackward);
  const std::int64_t length = kind == RealForward ? input_size : result_size / (kind == RealBackward ? 1 : 2);
  // A backward transform is the conjugate of the forward transform of the conjugate.
  const int sign = kind == Backward || kind == RealBackward ? -1 : 1;

  Eigen::FFT<long double> eigen;
  const std::vector<double> all = input.to_vector<double>();
  std::vector<double> results;
  for (std::span<const double> rest = all; !rest.empty(); rest = rest.subspan(input_size)) {
    Line line(length);
    for (std::int64_t j = 0; j < length; ++j) {
      if (kind == RealForward) {
        line[j] = rest[j];
      } else if (kind == RealBackward && 2 * j > length) {
        line[j] = std::conj(line[length - j]);
      } else {
        const bool is_real = kind == RealBackward && (j == 0 || 2 * j == length);
        line[j] = Complex(rest[2 * j], is_real ? 0 : sign * rest[2 * j + 1]);
      }
    }
    line = forward(eigen, line);
    if (kind == RealForward) line.resize(result_size / 2);
    for (const Complex& term : line) {
      results.push_back(static_cast<double>(term.real()));
      if (kind != RealBackward) results.push_back(static_cast<double>(sign * term.imag()));
    }
  }
  store(results, result);
}

}  // namespace kroton
