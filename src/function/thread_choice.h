#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

namespace kroton {

/// Finds out, by timing its calls, whether a variant does better on one thread than on all. Cores that are far apart or
/// busy can make it so, and either may change at any time. The results' bits are the same both ways.
class ThreadChoice {
 public:
  using Duration = std::chrono::steady_clock::duration;

  /// For the next call.
  bool wants_threads() const { return prefers_threads_ != is_trying(); }
  /// Whether that call should be timed. Only the last few before a trial are, and the trial's own.
  bool wants_time() const { return calls_left_ <= calls_a_trial; }

  void count_call() { --calls_left_; }
  void count_call(Duration taken) {
    Duration& best = is_trying() ? best_tried_ : best_usual_;
    best = std::min(best, taken);
    --calls_left_;
    // Such a call is long enough to hide the cost of any fork.
    if (calls_left_ == 0 && prefers_threads_ && best_usual_ > std::chrono::milliseconds(50)) wait(fewest_calls_between);
    if (calls_left_ == -calls_a_trial) decide();
  }

 private:
  /// The first call after a change finds its data in the wrong caches.
  static constexpr std::int64_t calls_a_trial = 3;
  static constexpr std::int64_t fewest_calls_between = 16;

  bool is_trying() const { return calls_left_ <= 0; }

  void decide() {
    const double slowdown = static_cast<double>(best_tried_.count()) / static_cast<double>(best_usual_.count() + 1);
    if (slowdown < 0.97) prefers_threads_ = !prefers_threads_;
    // Trials then take about a two-hundredth of the time.
    wait(std::max(fewest_calls_between,
                  static_cast<std::int64_t>(200 * calls_a_trial * std::clamp(slowdown - 1, 0.0, 100.0))));
  }

  void wait(std::int64_t calls) {
    calls_left_ = calls;
    best_usual_ = best_tried_ = Duration::max();
  }

  bool prefers_threads_ = true;
  /// Until the next trial, during which it goes below 0.
  std::int64_t calls_left_ = fewest_calls_between;
  Duration best_usual_ = Duration::max();
  Duration best_tried_ = Duration::max();
};

}  // namespace kroton
