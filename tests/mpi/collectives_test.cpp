#include <kroton/export.h>
#include <kroton/io.h>
#include <sched.h>
#include <unistd.h>

#include "mpi/world.h"

namespace kroton::testing {
namespace {

using mpi::all_gather;
using mpi::all_reduce;
using mpi::Reduction;

double rank() { return world().rank(); }
double ranks() { return world().size(); }
/// 0 + 1 + ... over the ranks.
double rank_total() { return ranks() * (ranks() - 1) / 2; }

TEST_CASE("collectives combine every rank's value") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), narrow = bvector("narrow"), empty = dmatrix("empty");
  const int last = world().size() - 1;
  std::vector<double> stacked;
  for (int i = 0; i <= last; ++i) stacked.insert(stacked.end(), {1.0 * i, -1.0 * i});
  const Variable nan_on_last = world().rank() == last ? x * not_a_number : x;
  check_values(
      {{x, doubles({rank(), -rank()})}, {narrow, integers({100, -100}).astype(DType::Int8)}, {empty, counting({0, 3})}},
      {{all_reduce(x, world()), doubles({rank_total(), -rank_total()})},
       {all_reduce(x, world(), Reduction::Mean), doubles({last / 2.0, -last / 2.0})},
       {all_reduce(x, world(), Reduction::Max), doubles({1.0 * last, 0})},
       {all_reduce(x, world(), Reduction::Min), doubles({0, -1.0 * last})},
       {all_reduce(nan_on_last, world(), Reduction::Min), doubles({not_a_number, not_a_number})},
       {all_reduce(narrow, world()), integers({100 * (last + 1), -100 * (last + 1)})},
       {all_reduce(narrow, world(), Reduction::Mean), doubles({100, -100})},
       {all_reduce(x > 0, world()), integers({last, 0})},
       {all_reduce(x == 0, world(), Reduction::Max), bools({1, 1})},
       {mpi::broadcast(x, world(), last), doubles({1.0 * last, -1.0 * last})},
       {all_gather(x, world()), doubles(stacked).reshape({-1, 2})},
       {all_gather(empty, world()), counting({last + 1, 0, 3})},
       {all_reduce(constant(1.0), world()), ranks()}});
}

TEST_CASE("gradients are those of the sum of the ranks' costs") {
  IN_EVERY_MODE();
  const Variable x = dscalar("x");
  const double own = rank() + 1, total = rank_total() + ranks();
  const auto slope = [&](const Variable& y) { return grad(own * sum(y), x); };
  const Variable cube = pow(all_reduce(x, world()), 3);
  check_values({{x, own}}, {{slope(all_reduce(x, world())), total},
                            {slope(all_reduce(x, world(), Reduction::Mean)), total / ranks()},
                            {slope(all_reduce(x, world(), Reduction::Max)), own == ranks() ? total : 0},
                            {slope(all_reduce(x * 0 + x - own, world(), Reduction::Min)), total / ranks()},
                            {slope(mpi::broadcast(x, world())), rank() == 0 ? total : 0},
                            {slope(all_gather(x, world()) * arange(world().size())), rank() * total},
                            {grad(mpi::broadcast(x, world()) + x * x, x), (rank() == 0 ? ranks() : 0) + 2 * own},
                            {Rop(mpi::broadcast(x, world()), x, constant(own + 4)), 5.0},
                            {Rop(all_reduce(x, world(), Reduction::Max), x, constant(2 * own)), 2 * ranks()},
                            {Rop(all_gather(x, world()), x, constant(2 * own))[-1], 2 * ranks()},
                            {grad(mpi::broadcast(sqrt(2 - x), world()), x), rank() == 0 ? -0.5 * ranks() : 0},
                            {jacobian(stack({all_reduce(own * x, world())}), x), doubles({ranks() * own})},
                            {grad(grad(cube, x), x), 6 * total * ranks() * ranks()},
                            {Rop(cube, x, constant(1.0)), 3 * total * total * ranks()}});
}

TEST_CASE("collectives work in a scan, under its gradient, and for a batch") {
  IN_EVERY_MODE();
  const Variable x = dscalar("x"), rows = dmatrix("rows");
  const Variable last = scan({.states = {x}, .steps = 3}, [&](const ScanStep& at) {
                          return StepResults{.next = all_reduce(square(at.states[0]), world(), Reduction::Mean)};
                        }).last[0];
  const Variable row = dvector("row");
  const Variable gathered = vectorize(all_gather(row, world()), {{row, rows}});
  check_values(
      {{x, 2.0}, {rows, counting({2, 3})}},
      {{last, 256.0}, {grad(last, x), 1024.0}, {Rop(last, x, 1.0), 1024.0}, {gathered(slice(), -1), counting({2, 3})}});
}

TEST_CASE("collectives run in the order in which they were built, and are not merged, dropped or hoisted") {
  const ScopedConfig mode(world().rank() % 2 == 0 ? "mode=FAST_RUN" : "mode=FAST_COMPILE");
  const Variable x = dvector("x"), steps = lscalar("steps");
  const auto sum_of = [&](int count) { return all_reduce(x[slice(0, count)], world()); };
  const Variable slow = all_reduce(cumsum(sort(x))[slice(0, 1)], world());
  const Variable twin = sum_of(2), other_twin = sum_of(2);
  const Variable only_measured = shape(sum_of(3), 0);
  const ScanResults loop = scan({.states = {0.0, 0.0}, .steps = steps}, [&](const ScanStep& at) {
    return StepResults{.next = {at.states[0] + 1, at.states[1] + sum(sum_of(4))}};
  });
  const Variable sometimes = ifelse(steps > 1, sum(sum_of(5)), 0.0);
  const Variable constant_sum = all_reduce(ones({6}), world());

  Variables outputs{constant_sum, sometimes, loop.last[0], only_measured, twin + other_twin, slow};
  if (world().rank() == 1) std::ranges::reverse(outputs);
  const Function f =
      function({In(x, {.free_axes = world().rank() == 0 ? std::vector<int>{} : std::vector{0}}), steps}, outputs);
  sums_since_last_look();
  f(counting({6 + world().rank()}), 3);
  CHECK(sums_since_last_look() == std::vector{1, 2, 2, 3, 4, 4, 4, 5, 6});
  f(counting({6 + world().rank()}), 0);
  CHECK(sums_since_last_look() == std::vector{1, 2, 2, 3, 6});
}

TEST_CASE("a collective that is built before a scan runs even on a rank whose scan has no step") {
  IN_EVERY_MODE();
  const Variable x = dscalar("x"), steps = lscalar("steps");
  const Variable total = all_reduce(x, world());
  const Variable last = scan({.states = {0.0}, .steps = steps}, [&](const ScanStep& at) {
                          return StepResults{.next = at.states[0] + total};
                        }).last[0];
  check_values({{x, 1.0}, {steps, std::int64_t{world().rank()}}},
               {{last, rank() * ranks()}, {grad(last, x), rank_total()}});
}

TEST_CASE("ranks that disagree all get an error, change nothing, and can go on") {
  if (ranks() == 1) return;
  IN_EVERY_MODE();
  const Variable x = dvector("x");
  const Shared calls = shared(0);
  const Function f = function({x}, all_reduce(x, world()), {.updates = {{calls, calls + 1}}});
  CHECK_ERROR(f(counting({rank() == 0 ? 2 : 3})), mpi::CommunicationError, "collectives_test.cpp", "float64[2]",
              "float64[3]");
  CHECK_ERROR(mpi::broadcast(constant(1), world(), rank() == 0 ? 0 : 1).eval(), mpi::CommunicationError, "from rank 0",
              "from rank 1");
  CHECK(calls.get_value().item<int>() == 0);
  check_close(f(doubles({1}))[0], doubles({ranks()}));
}

TEST_CASE("nan_guard finds a NaN that only one rank has, or that has come from another") {
  const Variable x = dscalar("x");
  const double own = rank() == 0 ? -1 : 1;
  const Function before = function({x}, all_reduce(log(x), world()), {.nan_guard = true});
  CHECK_ERROR(before(own), NonFiniteError, rank() == 0 ? "log" : "all_reduce");
  const Function after = function({x}, sqrt(x * all_reduce(x * x, world())), {.nan_guard = true});
  if (rank() == 0) {
    CHECK_ERROR(after(own), NonFiniteError, "sqrt");
  } else {
    check_close(after(own)[0], std::sqrt(ranks()));
  }
  check_close(before(1.0)[0], 0.0);
}

TEST_CASE("a communicator may hold only some of the ranks, and outlive the user's") {
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, world().rank() % 2, 0, &half);
  const Variable count = all_reduce(constant(1.0), mpi::Communicator(half));
  MPI_Comm_free(&half);
  CHECK(count.eval().item<int>() == (world().size() + 1 - world().rank() % 2) / 2);
}

TEST_CASE("the ranks on a machine share its cores") {
  cpu_set_t own{};
  sched_getaffinity(0, sizeof own, &own);
  CHECK(config().threads <= CPU_COUNT(&own));
  CHECK(all_reduce(constant(config().threads), world()).eval().item<double>() <=
        std::max<double>(ranks(), static_cast<double>(sysconf(_SC_NPROCESSORS_ONLN))));
}

TEST_CASE("what cannot be done with collectives is refused") {
  const Variable x = dvector("x");
  CHECK_ERROR_HERE(mpi::broadcast(x, world(), world().size()), ValueError, "the root is");
  CHECK_ERROR(mpi::Communicator(MPI_COMM_NULL), ValueError, "MPI_COMM_NULL");
  CHECK_ERROR(mpi::run([](const mpi::Communicator&) { return 0; }), mpi::CommunicationError, "already");
  CHECK_ERROR(mpi::run({}), ValueError, "the body is an empty function");
  const Function f = function({x}, all_reduce(x, world()));
  CHECK_ERROR(save_function("never.safetensors", f), GraphError, "all_reduce", "cannot be saved");
  CHECK_ERROR(export_function("never.o", f), ExportError, "all_reduce");
  CHECK(pp(all_reduce(x, world(), Reduction::Max)) == "all_reduce(x, max)");
}

}  // namespace
}  // namespace kroton::testing
