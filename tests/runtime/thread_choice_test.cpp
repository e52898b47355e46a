#include "runtime/cpu/thread_choice.h"

#include "support/catch.h"

namespace kroton {
namespace {

/// The mean of many calls' microseconds, on a machine where they take so long with threads and without.
double mean_time(ThreadChoice& choice, int with_threads, int alone, int calls = 100'000, int forks = 100) {
  double total = 0;
  for (int call = 0; call < calls; ++call) {
    const int taken = choice.wants_threads() ? with_threads : alone;
    total += taken;
    choice.count_call(std::chrono::microseconds(taken), forks);
  }
  return total / calls;
}

TEST_CASE("calls settle on what is faster, pay little for trying the other, and follow a change") {
  ThreadChoice choice;
  CHECK(mean_time(choice, 1'000, 8'000) < 1'010);
  CHECK(mean_time(choice, 3'000, 2'000) < 2'100);
  CHECK(mean_time(choice, 1'000, 2'000) < 1'020);
}

TEST_CASE("threads that slow a function down are given up within its first few calls") {
  ThreadChoice choice;
  CHECK(mean_time(choice, 9'000, 3'000, 12) <= 4'500);
}

TEST_CASE("a few long calls pay for no trial, and many still get one") {
  ThreadChoice choice;
  CHECK(mean_time(choice, 50'000, 100'000, 25, 1'000) == 50'000);
  CHECK(mean_time(choice, 50'000, 25'000, 200, 1'000) < 27'500);
}

TEST_CASE("threads are given up soon after the cores become busy") {
  ThreadChoice choice;
  CHECK(mean_time(choice, 2'000, 4'000, 50) < 2'200);
  CHECK(mean_time(choice, 8'000, 4'000, 100) < 4'400);
}

TEST_CASE("threads are given up when busy cores make their forks long") {
  ThreadChoice choice;
  CHECK(mean_time(choice, 500, 1'000, 1'000, 2) < 520);
  CHECK(mean_time(choice, 8'000, 1'000, 10'000, 2) < 1'100);
}

TEST_CASE("a trial of threads outlasts the time that they take to wake") {
  ThreadChoice choice;
  int awake = 0;
  int threaded_calls = 0;
  for (int call = 0; call < 10'000; ++call) {
    const int taken = !choice.wants_threads() ? 50 : awake < 8'000 ? 70 : 30;
    threaded_calls += choice.wants_threads() ? 1 : 0;
    awake = choice.wants_threads() ? awake + taken : 0;
    choice.count_call(std::chrono::microseconds(taken), 1);
  }
  CHECK(threaded_calls > 9'800);
}

TEST_CASE("calls of few long forks always have their threads") {
  ThreadChoice choice;
  CHECK(mean_time(choice, 5'000, 10'000, 1'000, 2) == 5'000);
}

}  // namespace
}  // namespace kroton
