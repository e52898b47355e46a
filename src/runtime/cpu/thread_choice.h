#pragma once

#include <array>
#include <chrono>
#include <cstdint>

namespace kroton {

/// Finds out, by timing its calls, whether a variant does better on one thread than on all. Cores that are far apart or
/// busy can make it so, and either may change at any time. The results' bits are the same both ways.
class ThreadChoice {
 public:
  using Duration = std::chrono::steady_clock::duration;

  /// For the next call.
  bool wants_threads() const { return prefers_threads_ != is_trying_; }
  /// `forks` is how often the call had work for several threads.
  void count_call(Duration taken, std::int64_t forks);

 private:
  static constexpr std::int64_t calls_compared = 3;

  Duration recent_time() const;
  bool is_trial_due(std::int64_t forks) const;
  void decide();

  bool prefers_threads_ = true;
  bool is_trying_ = false;
  /// Since a trial began or ended.
  std::int64_t calls_ = 0;
  Duration elapsed_{};
  std::int64_t calls_between_trials_ = calls_compared;
  std::array<Duration, calls_compared> recent_{};
  /// What a call took when it last went the other way than now.
  Duration other_time_ = Duration::max();
};

}  // namespace kroton
