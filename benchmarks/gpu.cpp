// kroton-bench-gpu WORKLOAD: times one workload on a GPU, with its data there, and prints a line of JSON.
// "formula" is at 100 times its size. Every call ends with the GPU idle.

#include <fmt/format.h>

#include <cstdio>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "step.h"
#include "timing.h"

namespace kroton::bench {
namespace {

void measure(const std::string& name) {
  config().device = Device::Cuda;
  Workload workload = make_workload(name);
  std::int64_t bytes = 0;
  for (auto& [own_name, value] : workload.data) {
    if (name == "formula") value = tile(constant(value), {100}).eval();
    bytes += std::ssize(value.bytes());
    value = value.to(Device::Cuda);
  }
  const auto start = Clock::now();
  Step step(workload);
  step();
  const double first_seconds = seconds_since(start);
  step();
  step();
  nlohmann::ordered_json result{
      {"first_ms", 1e3 * first_seconds}, {"check", step.check()}, {"moved", step.moved()}, {"data_bytes", bytes}};
  result["step_us"] = 1e6 * median_seconds_per_call(step);
  fmt::print("{}\n", result.dump());
}

}  // namespace
}  // namespace kroton::bench

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument("usage: kroton-bench-gpu WORKLOAD");
  kroton::bench::measure(argv[1]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "kroton-bench-gpu: %s\n", error.what());
  return 1;
}
