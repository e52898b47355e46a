#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdint>

namespace kroton::bench {

using Clock = std::chrono::steady_clock;

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// The clock is read only around the batch, since a reading takes as long as the shortest steps do.
template <class Call>
double batch_seconds(Call& step, std::int64_t calls) {
  const auto start = Clock::now();
  for (std::int64_t i = 0; i < calls; ++i) step();
  return seconds_since(start);
}

/// Calls `step` for 0.2 s, and returns how many calls take about 0.1 s.
template <class Call>
std::int64_t warm_up(Call& step) {
  double seconds = 0;
  std::int64_t calls = 0;
  while (seconds < 0.2) {
    const std::int64_t more = 1 + calls / 16;
    seconds += batch_seconds(step, more);
    calls += more;
  }
  return std::max<std::int64_t>(1, std::llround(0.1 * static_cast<double>(calls) / seconds));
}

/// The mean over at least one call and at least `duration` seconds.
template <class Call>
double mean_seconds_per_call(Call& step, double duration) {
  double seconds = 0;
  std::int64_t calls = 0;
  do {
    const std::int64_t more = 1 + calls / 16;
    seconds += batch_seconds(step, more);
    calls += more;
  } while (seconds < duration);
  return seconds / static_cast<double>(calls);
}

template <class Call>
double median_seconds_per_call(Call& step) {
  const std::int64_t calls = warm_up(step);
  std::array<double, 9> batches{};
  for (double& seconds : batches) seconds = batch_seconds(step, calls);
  std::ranges::sort(batches);
  return batches[batches.size() / 2] / static_cast<double>(calls);
}

}  // namespace kroton::bench
