#pragma once

#include <chrono>
#include <ctime>
#include <thread>

#include "timing.h"

namespace kroton::bench {

/// Sleeps, and returns the CPU time that the process's other threads used meanwhile.
inline double cpu_seconds_asleep(double seconds) {
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
  return static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC;
}

/// Waits, for a second at most, until no thread spins, so that one thread pool takes no time from the next.
inline void wait_for_quiet() {
  constexpr double nap = 0.012;  // A running thread's time is counted only at each scheduler tick, of up to 10 ms.
  const auto start = Clock::now();
  while (cpu_seconds_asleep(nap) > nap / 20 && seconds_since(start) < 1) {
  }
}

}  // namespace kroton::bench
