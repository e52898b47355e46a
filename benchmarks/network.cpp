// kroton-bench-network, under mpirun: the time of an all_reduce of one float, and of many.

#include <fmt/format.h>
#include <kroton/kroton.h>
#include <kroton/mpi.h>

#include <cstdio>

#include "timing.h"

namespace kroton::bench {
namespace {

/// Every rank makes the same number of calls.
double seconds_an_exchange(const mpi::Communicator& world, std::int64_t count, int calls) {
  const Variable x = fvector("x");
  const Function total = function({x}, mpi::all_reduce(x, world));
  const Tensor values = Tensor::ones({count}, DType::Float32);
  Outputs outputs = total(values);
  const auto start = Clock::now();
  for (int call = 0; call < calls; ++call) total.into(outputs, values);
  return seconds_since(start) / calls;
}

int measure(const mpi::Communicator& world) {
  constexpr std::int64_t count = 400'000;
  const double latency = seconds_an_exchange(world, 1, 10'000);
  const double seconds = seconds_an_exchange(world, count, 500);
  const double bytes_sent = 2.0 * (world.size() - 1) / world.size() * count * sizeof(float);
  if (world.rank() == 0) {
    fmt::print("one float {:.1f} us, {} floats {:.0f} us: {:.1f} GB/s\n", 1e6 * latency, count, 1e6 * seconds,
               1e-9 * bytes_sent / (seconds - latency));
  }
  return 0;
}

}  // namespace
}  // namespace kroton::bench

int main() try { return kroton::mpi::run(kroton::bench::measure); } catch (const std::exception& error) {
  std::fprintf(stderr, "kroton-bench-network: %s\n", error.what());
  return 1;
}
