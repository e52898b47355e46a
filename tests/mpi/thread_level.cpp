// Two ranks start MPI with less than MPI_THREAD_MULTIPLE: "single", "funneled" or "serialized". Each prints what its
// threads come to.

#include <kroton/kroton.h>

#include <iostream>

#include "mpi/two_threads.h"

namespace kr = kroton;
using kr::testing::Job;
using kr::testing::Order;

namespace {

/// Sums 1 over the ranks, on a communicator of its own.
Job counting_ranks() {
  const auto x = kr::dscalar("x");
  const auto f = kr::function({x}, kr::mpi::all_reduce(x, kr::mpi::Communicator(MPI_COMM_WORLD)));
  f.compile({{}});
  return [f] { return f(1.0)[0].item<double>(); };
}

Job after_a_pause(const Job& job) {
  return [job] {
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
    return job();
  };
}

void report(const std::string& title, const Job& first, const Job& second, Order order) {
  for (const auto& [value, error] : kr::testing::in_two_threads(first, second, order))
    std::cout << title + ": " + (error.empty() ? std::to_string(value) : error) + "\n" << std::flush;
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const std::string_view name = argv[1];
  const int level = name == "single"     ? MPI_THREAD_SINGLE
                    : name == "funneled" ? MPI_THREAD_FUNNELED
                                         : MPI_THREAD_SERIALIZED;
  int provided = 0;
  int rank = 0;
  MPI_Init_thread(nullptr, nullptr, level, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const Job first = counting_ranks();
  const Job second = counting_ranks();
  report("in turn", first, second, Order::FirstFirst);
  std::cout << "main thread: " + std::to_string(first()) + "\n" << std::flush;
  if (level == MPI_THREAD_SERIALIZED) {
    // Each rank waits for the other on one communicator when its other thread comes.
    report("at once", rank == 0 ? after_a_pause(first) : first, rank == 0 ? second : after_a_pause(second),
           Order::Together);
  } else {
    const auto making = [] { return kr::mpi::Communicator(MPI_COMM_WORLD).size(); };
    report("making", making, making, Order::Together);
    // The last handle goes in a thread that may not tell the other ranks.
    std::jthread([job = counting_ranks()] {}).join();
  }
  MPI_Finalize();
}
