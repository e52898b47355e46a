#pragma once

// Two threads that run a job each, in an order that the test chooses.

#include <kroton/mpi.h>

#include <array>
#include <functional>
#include <latch>
#include <string>
#include <thread>

namespace kroton::testing {

using Job = std::function<double()>;

struct Answer {
  double value = 0;
  /// The message of a CommunicationError.
  std::string error{};
};

enum class Order : std::uint8_t { FirstFirst, SecondFirst, Together };

/// The first job's thread always starts first.
inline std::array<Answer, 2> in_two_threads(const Job& first, const Job& second, Order order) {
  std::array<Answer, 2> answers;
  std::latch one_is_done(1);
  const auto run = [&](const Job& job, Answer& answer, bool waits, bool is_awaited) {
    if (waits) one_is_done.wait();
    try {
      answer.value = job();
    } catch (const mpi::CommunicationError& error) {
      answer.error = error.what();
    }
    if (is_awaited) one_is_done.count_down();
  };
  {
    const std::jthread one([&] { run(first, answers[0], order == Order::SecondFirst, order == Order::FirstFirst); });
    const std::jthread two([&] { run(second, answers[1], order == Order::FirstFirst, order == Order::SecondFirst); });
  }
  return answers;
}

}  // namespace kroton::testing
