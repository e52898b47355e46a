#include "function/thread_choice.h"

#include "support/catch.h"

namespace kroton {
namespace {

/// The mean of many calls' microseconds, on a machine where they take so long with threads and without.
double mean_time(ThreadChoice& choice, int with_threads, int alone) {
  constexpr int calls = 100'000;
  double total = 0;
  for (int call = 0; call < calls; ++call) {
    const int taken = choice.wants_threads() ? with_threads : alone;
    total += taken;
    choice.wants_time() ? choice.count_call(std::chrono::microseconds(taken)) : choice.count_call();
  }
  return total / calls;
}

TEST_CASE("calls settle on what is faster, pay little for trying the other, and follow a change") {
  ThreadChoice choice;
  CHECK(mean_time(choice, 100, 800) < 101);
  CHECK(mean_time(choice, 300, 200) < 210);
  CHECK(mean_time(choice, 100, 200) < 102);
}

TEST_CASE("long calls always have their threads") {
  ThreadChoice choice;
  CHECK(mean_time(choice, 60'000, 120'000) == 60'000);
}

}  // namespace
}  // namespace kroton
