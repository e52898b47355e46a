#pragma once

#include <kroton/profile.h>

#include <chrono>
#include <functional>
#include <map>
#include <mutex>
#include <span>

#include "lower/lower.h"

namespace kroton {

/// Gathers a function's profile, from any number of threads.
class Profiler {
 public:
  explicit Profiler(std::string name) { totals_.name = std::move(name); }

  void add_pass(std::string_view name, double seconds);
  /// Those between two readings.
  void add_transfers(const Profile::Transfers& before, const Profile::Transfers& after);
  /// It must have meters, and stay where it is for as long as it runs.
  void add_variant(const LoweredVariant& variant, int variant_number);
  /// Calls `run`, which runs the variant's code with these symbols, and returns its status.
  std::int32_t measure(const LoweredVariant& variant, std::span<std::int64_t> symbols,
                       const std::function<std::int32_t()>& run);

  Profile profile() const;

 private:
  mutable std::mutex mutex_;
  /// The kernels are in the order of their variants and numbers, and their shares are not worked out.
  Profile totals_;
  std::map<const LoweredVariant*, std::size_t> first_kernels_;
};

/// Does `work`, and counts its time towards a pass unless the profiler is null.
template <class Work>
auto timed(Profiler* profiler, std::string_view pass, Work work) {
  using Clock = std::chrono::steady_clock;
  struct Timer {
    Profiler* profiler;
    std::string_view pass;
    Clock::time_point start = Clock::now();

    ~Timer() {
      if (profiler != nullptr) profiler->add_pass(pass, std::chrono::duration<double>(Clock::now() - start).count());
    }
  };
  const Timer timer{profiler, pass};
  return work();
}

}  // namespace kroton
