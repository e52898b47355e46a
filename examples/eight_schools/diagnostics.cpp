#include "eight_schools/diagnostics.h"

namespace kr = kroton;

namespace {

/// Of each row with itself, at each lag. The zeros keep a row's end from meeting its start.
kr::Variable autocovariance(const kr::Variable& rows) {
  const auto length = kr::shape(rows, 1);
  const auto spectrum = kr::rfft(kr::pad(rows - kr::mean(rows, {.axis = 1, .keepdims = true}), {{0, 0}, {0, length}}));
  return kr::irfft(kr::complex_mul(spectrum, kr::conj(spectrum)))(kr::slice(), kr::slice(0, length)) / length;
}

}  // namespace

Diagnostics diagnose(const kr::Variable& draws) {
  const auto usable = draws(kr::slice(), kr::slice(kr::shape(draws, 1) % 4, kr::none));
  const auto halves = kr::concatenate(kr::split(usable, 2, {.axis = 1}));
  const auto length = kr::shape(halves, 1);
  const auto covariances = kr::mean(autocovariance(halves), {0});
  const auto within = covariances[0] * length / (length - 1);
  const auto variance = covariances[0] + kr::var(kr::mean(halves, {1}), {.ddof = 1});
  const auto correlations = 1 - (covariances[0] - covariances) * (within / covariances[0]) / variance;

  // Sums of neighbouring correlations are positive and fall. Where the estimates stop doing so, they are noise.
  const auto pairs = kr::sum(kr::reshape(correlations, {-1, 2}), {1});
  const auto trusted = kr::relu(-kr::cummax(-pairs));
  return {kr::sqrt(variance / within), kr::size(usable) / (2 * kr::sum(trusted) - 1)};
}
