// Collectives from several threads pair rightly or throw.

#include <future>
#include <mutex>

#include "mpi/two_threads.h"
#include "mpi/world.h"

namespace kroton::testing {
namespace {

using mpi::all_reduce;
using mpi::Communicator;

const std::string crossed = "have begun collectives in different orders";

double ranks() { return world().size(); }

Function sum_over(const Communicator& group) {
  const Variable x = dscalar("x");
  return function({x}, all_reduce(x, group));
}

Job summing(const Function& f, double value) {
  return [=] { return f(value)[0].item<double>(); };
}

/// Rank 0 runs the second job's thread first.
void check_refuses_opposite_orders(const Job& first, const Job& second) {
  if (ranks() == 1) return;
  for (const Answer& answer :
       in_two_threads(first, second, world().rank() == 0 ? Order::SecondFirst : Order::FirstFirst))
    CHECK_THAT(answer.error, ContainsSubstring(crossed));
}

TEST_CASE("threads that go in opposite orders get an error, in two functions, in one, and in its replicas") {
  IN_EVERY_MODE();
  const int kind = GENERATE(0, 1, 2);
  const Communicator group(MPI_COMM_WORLD);
  const Function f = sum_over(group), g = kind == 0 ? sum_over(group) : kind == 1 ? f : f.copy();
  check_refuses_opposite_orders(summing(f, 1), summing(g, 100));
  // The main thread has missed nothing, and can go on.
  CHECK(f(1.0)[0] == Tensor(ranks()));
}

TEST_CASE("states that threads broadcast in opposite orders stay as they were") {
  const Communicator group(MPI_COMM_WORLD);
  const Shared a = shared(world().rank() + 1.0), b = shared(world().rank() + 100.0);
  const auto broadcasting = [&](const Shared& state) {
    return [&] {
      mpi::broadcast_state(state, group);
      return 0.0;
    };
  };
  check_refuses_opposite_orders(broadcasting(a), broadcasting(b));
  CHECK(a.get_value() == Tensor(world().rank() + 1.0));
  CHECK(b.get_value() == Tensor(world().rank() + 100.0));
}

TEST_CASE("a thread that crosses with the main one ends the communicator for both") {
  if (ranks() == 1) return;
  const Function f = sum_over(Communicator(MPI_COMM_WORLD));
  const auto in_a_thread = [&] {
    CHECK_ERROR(std::async(std::launch::async, summing(f, 100)).get(), mpi::CommunicationError, crossed);
  };
  if (world().rank() == 0) in_a_thread();
  for (int call = 0; call < 2; ++call) CHECK_ERROR(f(1.0), mpi::CommunicationError, crossed);
  if (world().rank() != 0) in_a_thread();
}

TEST_CASE("one worker that is given two functions in opposite orders gets an error") {
  if (ranks() == 1) return;
  const Communicator group(MPI_COMM_WORLD);
  const Function f = sum_over(group), g = sum_over(group);
  CHECK_ERROR(std::async(std::launch::async, summing(world().rank() == 0 ? f : g, 1)).get(), mpi::CommunicationError,
              crossed);
}

TEST_CASE("threads that keep to one order share a communicator") {
  const Function f = sum_over(world());
  for (const Order order : {Order::FirstFirst, Order::SecondFirst}) {
    const auto [first, second] = in_two_threads(summing(f, 1), summing(f, 100), order);
    CHECK(first.value == ranks());
    CHECK(second.value == 100 * ranks());
    CHECK(f(2.0)[0] == Tensor(2 * ranks()));
  }
}

TEST_CASE("threads with a communicator each go in any order") {
  std::vector<Function> functions;
  for (int i = 0; i < 4; ++i) functions.push_back(sum_over(Communicator(MPI_COMM_WORLD)));
  for (int round = 0; round < 5; ++round) {
    std::vector<std::future<double>> sums;
    for (const Function& f : functions) sums.push_back(std::async(std::launch::async, summing(f, 1.0 * sums.size())));
    for (std::size_t i = 0; i < sums.size(); ++i) CHECK(sums[i].get() == i * ranks());
  }
}

TEST_CASE("threads that hold a variable in opposite orders, on a communicator each, get an error and do not hang") {
  if (ranks() == 1) return;
  const ScopedConfig restored;
  std::latch has_variable(1);
  std::once_flag first_print;
  config().print = [&](std::string_view) { std::call_once(first_print, [&] { has_variable.count_down(); }); };
  const Shared total = shared(0.0);
  const auto adding = [&](bool is_data_dependent) -> Job {
    const Variable x = dscalar("x"), sum = all_reduce(print(x, "x"), Communicator(MPI_COMM_WORLD));
    const Function f = function({x}, sum, {.updates = {{total, total + sum}}});
    return [&, f, is_data_dependent] {
      if (is_data_dependent) has_variable.wait();
      return f(1.0)[0].item<double>();
    };
  };
  const Job first = adding(world().rank() == 0), second = adding(world().rank() != 0);
  const auto [one, other] = in_two_threads(first, second, Order::Together);
  const bool has_seen_it = (one.error + other.error).find("needed one shared variable at once") != std::string::npos;
  CHECK(all_reduce(constant(has_seen_it), world()).eval().item<int>() > 0);
  CHECK_THAT(one.error + other.error, ContainsSubstring("has left") || ContainsSubstring("at once"));
  CHECK(total.get_value() == Tensor(one.value + other.value));
}

TEST_CASE("with any_thread, the ranks may take one step in different threads") {
  const Function f = sum_over(Communicator(MPI_COMM_WORLD, {.any_thread = true}));
  const bool is_swapped = world().rank() == 0;
  const auto answers = is_swapped ? in_two_threads(summing(f, 100), summing(f, 1), Order::SecondFirst)
                                  : in_two_threads(summing(f, 1), summing(f, 100), Order::FirstFirst);
  CHECK(answers[is_swapped ? 1 : 0].value == ranks());
  CHECK(answers[is_swapped ? 0 : 1].value == 100 * ranks());
}

}  // namespace
}  // namespace kroton::testing
