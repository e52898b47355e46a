#pragma once

// Collects the data behind a function's `Profile`: the time of each compiler pass, the meters of each kernel, and the
// transfers to and from a GPU.

#include <kroton/profile.h>

#include <chrono>
#include <functional>
#include <map>
#include <mutex>
#include <span>

#include "compile/core_model.h"
#include "lower/lower.h"

namespace kroton {

/// Gathers a function's profile, from any number of threads.
class Profiler {
 public:
  explicit Profiler(std::string name) { totals_.name = std::move(name); }

  void add_pass(std::string_view name, double seconds);
  /// Adds the transfers that happened between two readings of the counters.
  void add_transfers(const Profile::Transfers& before, const Profile::Transfers& after);
  /// The variant must have meters, and must keep its address for as long as it is run.
  void add_variant(const LoweredVariant& variant, int variant_number);
  /// Calls `run`, which runs the variant's code with these symbols, and returns its status. On a CPU, the code runs its
  /// tasks through `model`.
  std::int32_t measure(const LoweredVariant& variant, std::span<std::int64_t> symbols,
                       const std::function<std::int32_t()>& run, CoreModel* model = nullptr);

  Profile profile() const;

 private:
  mutable std::mutex mutex_;
  /// The kernels are ordered by variant and then by number. Only `profile` fills in their `Profile::Kernel::share`.
  Profile totals_;
  CoreModel::Seconds modelled_{};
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
