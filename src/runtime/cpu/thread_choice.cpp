#include "runtime/cpu/thread_choice.h"

#include <algorithm>

namespace kroton {
namespace {

constexpr std::int64_t min_calls_between = 16;
/// This much work per fork hides the cost of the fork, and of moving its data between cores.
constexpr std::chrono::microseconds long_fork{400};
/// A worker that has just woken may share the caller's core for several of the scheduler's ticks.
constexpr std::chrono::milliseconds time_to_settle{20};
/// Few programs make many calls that are longer than this, and a trial may double the time of its calls. So the first
/// trial waits until it costs only a small share of the time so far.
constexpr std::chrono::milliseconds long_call{20};
constexpr std::int64_t long_calls_before_trial = 30;

}  // namespace

void ThreadChoice::count_call(Duration taken, std::int64_t forks) {
  recent_[calls_ % calls_compared] = taken;
  ++calls_;
  elapsed_ += taken;
  if (wants_threads() && elapsed_ < time_to_settle) return;
  const bool is_time_to_switch = is_trying_ ? calls_ >= calls_compared : is_trial_due(forks);
  if (!is_time_to_switch) return;
  if (is_trying_) {
    decide();
  } else {
    other_time_ = recent_time();
  }
  is_trying_ = !is_trying_;
  calls_ = 0;
  elapsed_ = {};
}

/// The median, since the first call after a change finds its data in the wrong caches.
ThreadChoice::Duration ThreadChoice::recent_time() const {
  const auto& [a, b, c] = recent_;
  return std::clamp(a, std::min(b, c), std::max(b, c));
}

bool ThreadChoice::is_trial_due(std::int64_t forks) const {
  const Duration time = recent_time();
  if (prefers_threads_ && time > forks * long_fork && time < other_time_) return false;
  if (other_time_ == Duration::max() && time > long_call) return calls_ >= long_calls_before_trial;
  return calls_ >= calls_between_trials_ || (calls_ >= min_calls_between && time * 7 / 8 > other_time_);
}

void ThreadChoice::decide() {
  const Duration tried = recent_time();
  const double slowdown = static_cast<double>(tried.count()) / static_cast<double>(other_time_.count() + 1);
  if (slowdown < 0.97) {
    prefers_threads_ = !prefers_threads_;
  } else {
    other_time_ = tried;
  }
  // Space the trials so that they lose about 1/200 of the total time.
  const double calls_lost = static_cast<double>(calls_) * std::clamp(slowdown - 1, 0.0, 100.0);
  calls_between_trials_ = std::max(min_calls_between, static_cast<std::int64_t>(200 * calls_lost));
}

}  // namespace kroton
