// kroton-bench-probe WORKLOAD SIZE: holds one workload ready, and times it on request, for peers/probe.py.
//
// It takes three steps and prints a line of JSON. Then it answers each line of its input with a number:
//   time SECONDS   warms up, steps for that long, and gives the seconds a step
//   idle SECONDS   steps once, sleeps for that long, and gives the CPU seconds used while asleep

#include <fmt/format.h>

#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "idle.h"
#include "step.h"

namespace kroton::bench {
namespace {

Size parse_size(const std::string& text) {
  if (text == "default") return Size::Default;
  if (text == "awkward") return Size::Awkward;
  if (text == "tenfold") return Size::Tenfold;
  if (text == "free") return Size::Free;
  throw std::invalid_argument(fmt::format("there is no size \"{}\"; there are default, awkward, tenfold, free", text));
}

/// Not from getrusage, whose figure starts at the parent process's.
std::int64_t peak_bytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (std::int64_t kilobytes = 0; word == "VmHWM:" && status >> kilobytes) return kilobytes * 1024;
  }
  throw std::runtime_error("/proc/self/status does not give the peak memory");
}

/// Of the arguments, or of the parameters if there are none.
std::size_t data_bytes(const Workload& workload) {
  std::size_t total = 0;
  for (const auto& [name, value] : workload.data.empty() ? workload.params : workload.data) {
    total += value.bytes().size();
  }
  return total;
}

double answer(Step& step, const std::string& request, double seconds) {
  if (request == "time") {
    const double cold = mean_seconds_per_call(step, seconds / 4);
    return cold > seconds ? cold : mean_seconds_per_call(step, seconds);  // A long step needs no warm-up.
  }
  if (request != "idle") throw std::invalid_argument(fmt::format("\"{}\" is neither time nor idle", request));
  step();
  return cpu_seconds_asleep(seconds);
}

void serve(const std::string& name, Size size) {
  const Workload trivial = trivial_workload();
  Step set_up(trivial);
  set_up();
  const std::int64_t baseline = peak_bytes();

  const Workload workload = make_workload(name, size);
  Step step(workload, size == Size::Free);
  for (int i = 0; i < 3; ++i) step();
  const std::int64_t peak = peak_bytes() - baseline;  // Before `check`, which makes copies.
  const nlohmann::json facts{{"check", step.check()},
                             {"moved", step.moved()},
                             {"work", workload.work},
                             {"has_batch", !workload.batch_axes.empty()},
                             {"data_bytes", data_bytes(workload)},
                             {"peak_bytes", peak}};
  std::cout << facts.dump() << std::endl;

  std::string request;
  for (double seconds = 0; std::cin >> request >> seconds;) {
    const double figure = answer(step, request, seconds);
    wait_for_quiet();
    std::cout << figure << std::endl;
  }
}

}  // namespace
}  // namespace kroton::bench

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("usage: kroton-bench-probe WORKLOAD default|awkward|tenfold|free");
  kroton::bench::serve(argv[1], kroton::bench::parse_size(argv[2]));
  return 0;
} catch (const std::exception& error) {
  std::cerr << "kroton-bench-probe: " << error.what() << '\n';
  return 1;
}
