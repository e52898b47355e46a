#pragma once

// Chooses between one thread and all threads for a variant's calls, by timing both.

#include <array>
#include <chrono>
#include <cstdint>

namespace kroton {

/// Times a variant's calls, and now and then runs a *trial*: a few calls the other way. One thread can be faster if the
/// cores are far apart or busy, and either may change at any time. The results have the same bits both ways.
class ThreadChoice {
 public:
  using Duration = std::chrono::steady_clock::duration;

  /// Whether the next call should use all threads.
  bool wants_threads() const { return prefers_threads_ != is_trying_; }
  /// `forks` is how many times the call had work for several threads.
  void count_call(Duration taken, std::int64_t forks);

 private:
  static constexpr std::int64_t calls_compared = 3;

  Duration recent_time() const;
  bool is_trial_due(std::int64_t forks) const;
  void decide();

  bool prefers_threads_ = true;
  bool is_trying_ = false;
  /// These two count from the last time that a trial began or ended.
  std::int64_t calls_ = 0;
  Duration elapsed_{};
  std::int64_t calls_between_trials_ = calls_compared;
  std::array<Duration, calls_compared> recent_{};
  /// The time of a call when calls last ran the other way.
  Duration other_time_ = Duration::max();
};

}  // namespace kroton
