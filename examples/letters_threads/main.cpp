// A parent and two workers each hold a copy of the letter classifier. The workers add up gradients over their own
// letters, and all three copies take the same step. Each function is compiled once, and the workers call replicas.

#include <fmt/format.h>
#include <kroton/kroton.h>

#include <algorithm>
#include <array>
#include <barrier>
#include <iostream>
#include <thread>

#include "letters/classifier.h"

namespace kr = kroton;
namespace nn = kroton::nn;

namespace {

constexpr int steps = 500;
constexpr int worker_count = 2;

struct Copy {
  kr::NamedList state() const {
    kr::NamedList all = model.state();
    all.insert(all.end(), adam.state().begin(), adam.state().end());
    return all;
  }

  nn::Sequential model;
  nn::Adam adam{model.parameters(), {.rate = 0.01}};
};

/// A function of the parent's, for the variables of another copy.
kr::Function replica(const kr::Function& function, const kr::NamedList& parents, const kr::NamedList& own) {
  kr::Swaps swaps;
  for (std::size_t i = 0; i < own.size(); ++i) swaps.emplace_back(parents[i].variable, own[i].variable);
  return function.copy({.swap = swaps});
}

/// From some letters and their languages to the gradients of their summed loss.
kr::Function gradients_of(const nn::Sequential& model) {
  const auto x = kr::fmatrix("x"), y = kr::fmatrix("y");
  return kr::function({x, y}, kr::grad(kr::sum(kr::square(model(x) - y)), model.parameters()));
}

/// Takes one step, given the gradients of one worker after another.
kr::Function step_of(const Copy& copy) {
  kr::List<kr::In> inputs;
  kr::Variables totals;
  for (int worker = 0; worker < worker_count; ++worker) {
    for (std::size_t i = 0; const kr::Named& parameter : copy.model.parameters()) {
      const kr::Variable part = inputs.emplace_back(kr::input(parameter.variable.type())).variable;
      if (worker == 0) totals.push_back(part);
      if (worker > 0) totals[i++] += part;
    }
  }
  return kr::function(inputs, {}, {.updates = copy.adam.updates(totals)});
}

int count_right(const nn::Sequential& model) {
  const kr::Variable guesses = model(kr::constant(letters::to_signs(letters::all_letters())));
  const kr::Variable answers = kr::constant(letters::to_signs(letters::their_languages()));
  return kr::sum(kr::all(guesses * answers > 0, {.axis = 1})).eval().item<int>();
}

}  // namespace

int main() try {
  nn::Initializer init(1);
  const Copy parent{letters::make_classifier(init)};
  const std::array<Copy, worker_count> copies{Copy{nn::clone(parent.model)}, Copy{nn::clone(parent.model)}};
  const kr::Function gradients = gradients_of(parent.model);
  const kr::Function step = step_of(parent);

  // The workers fill this between two meetings, and everyone reads it between the next two.
  const std::size_t parameter_count = parent.model.parameters().size();
  std::vector<kr::Tensor> all_gradients(worker_count * parameter_count);
  std::barrier meeting(1 + worker_count);
  const auto train = [&](const kr::Function& own_step, const std::function<void()>& contribute) {
    for (int i = 0; i < steps; ++i) {
      contribute();
      meeting.arrive_and_wait();
      own_step.call(all_gradients);
      meeting.arrive_and_wait();
    }
  };
  const auto work = [&](std::size_t worker) {
    const Copy& copy = copies.at(worker);
    const std::size_t share = letters::all_letters().size() / worker_count;
    const kr::Tensor x = letters::to_signs(letters::all_letters().substr(worker * share, share));
    const kr::Tensor y = letters::to_signs(letters::their_languages().substr(worker * share, share));
    const kr::Function own_gradients = replica(gradients, parent.model.state(), copy.model.state());
    train(replica(step, parent.state(), copy.state()),
          [&] { std::ranges::copy(own_gradients(x, y), &all_gradients[worker * parameter_count]); });
  };
  {
    const std::jthread first(work, 0), second(work, 1);
    train(step, [] {});
  }

  const auto value_of = [](const kr::Named& named) { return named.variable.get_value(); };
  const bool are_equal = std::ranges::all_of(copies, [&](const Copy& copy) {
    return std::ranges::equal(copy.state(), parent.state(), {}, value_of, value_of);
  });
  const int right = count_right(parent.model);
  fmt::print("The three copies are {}, and took {} compilations.\n", are_equal ? "equal bit for bit" : "DIFFERENT",
             gradients.stats().compilations + step.stats().compilations);
  fmt::print("{} of {} letters are right.\n", right, letters::all_letters().size());
  return are_equal && right == std::ssize(letters::all_letters()) ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "letters_threads: " << error.what() << '\n';
  return 2;
}
