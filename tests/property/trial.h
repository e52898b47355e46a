#pragma once

// One random program of a property test. It runs between guard pages, at every vector width, on 1, 2 and 5 threads,
// with exact or free extents, and in an export.

#include "export_driver/exported_function.h"
#include "support/guarded_memory.h"
#include "support/listings.h"
#include "support/random_data.h"
#include "support/targets.h"

namespace kroton::testing {

/// The inputs of a program, and their values.
class Trial {
 public:
  explicit Trial(std::uint64_t seed) : random(seed), seed_(seed), is_free_(random.percent(35)) {}

  /// Only axes longer than 8 can be free, so that the short axes stay known.
  Variable argument(const Tensor& value) {
    Shape known = value.shape();
    std::vector<int> free_axes;
    for (int axis = 0; axis < value.ndim(); ++axis) {
      if (!is_free_ || known[axis] <= 8) continue;
      known[axis] = unknown;
      free_axes.push_back(axis);
    }
    const Variable variable = input({value.dtype(), known});
    inputs_.emplace_back(variable, InOptions{.free_axes = free_axes});
    arguments_.push_back(value);
    return variable;
  }
  Variable whole_numbers(const Shape& shape, DType dtype) { return argument(random.whole_numbers(shape, dtype)); }

  /// The results must equal the reference's exactly. Returns the schedules that the kernels got.
  std::string check(const Variables& outputs, bool compares_bits = false) {
    TargetSettings target = every_target[seed_ % every_target.size()];
    CAPTURE(target, is_free_, pp(outputs.front()));
    const Function reference = reference_function(inputs_, outputs);
    const Outputs want = reference.call(arguments_);
    const auto check_equal = [&](const auto& got) {
      for (std::size_t i = 0; i < want.size(); ++i) {
        CAPTURE(i, want[i].shape());
        const bool is_equal = compares_bits ? std::ranges::equal(got[i].bytes(), want[i].bytes()) : got[i] == want[i];
        CHECK(is_equal);
      }
    };
    for (const int threads : {1, 2, 5}) {
      target.threads = threads;
      GuardedMemory memory(threads == 2 ? Edge::First : Edge::Last);
      check_equal(memory.call(target.compile(inputs_, outputs), arguments_, {want.begin(), want.size()}));
    }
    if (seed_ % 3 == 0 && config().device == Device::Cpu) check_equal(ExportedFunction(reference, {}).call(arguments_));

    const Function profiled =
        function(inputs_, outputs, {.on_unused_input = Policy::Ignore, .mode = Mode::FastRun, .profile = true});
    profiled.call(arguments_);
    return to_string(profiled.profile());
  }

  Random random;

 private:
  std::uint64_t seed_;
  bool is_free_;
  List<In> inputs_;
  std::vector<Tensor> arguments_;
};

/// Runs a trial for each seed. Some trial must have got the schedule that is named for the device.
inline void check_trials(int count, const std::string& schedule, const std::string& on_gpu,
                         const std::function<std::string(Trial&)>& run) {
  std::string schedules;
  for (const std::uint64_t seed : seeds(count)) {
    CAPTURE(seed);
    Trial trial(seed);
    schedules += run(trial);
  }
  const std::string& wanted = config().device == Device::Cpu ? schedule : on_gpu;
  CHECK((schedules.find(wanted) != std::string::npos));
}

}  // namespace kroton::testing
