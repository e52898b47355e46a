#include "ops/effects/effect.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <utility>

#include "ops/effects/side_effects.h"

namespace kroton {
namespace {

std::atomic<std::int64_t> next_turn = 0;
thread_local Recording* open_recording = nullptr;

/// The sum of absolute differences, over the elements that are finite in both tensors.
double distance(const Tensor& a, const Tensor& b) {
  const std::vector<double> from = a.to_vector<double>();
  const std::vector<double> to = b.to_vector<double>();
  double total = 0;
  for (std::size_t i = 0; i < from.size(); ++i) total += std::isfinite(from[i] - to[i]) ? std::abs(from[i] - to[i]) : 0;
  return total;
}

}  // namespace

Effect::Effect() : turn_(next_turn++) {}

Recording::Recording() : outer_(std::exchange(open_recording, this)) {}

Recording::~Recording() { open_recording = outer_; }

bool Recording::is_on() { return open_recording != nullptr; }

Tensor Recording::once(const Effect& op, const Tensor& input, const std::function<Tensor()>& ask) {
  if (!is_on()) return ask();
  std::vector<Answer>& answers = open_recording->answers_;
  const std::vector steps(StepNote::current().begin(), StepNote::current().end());
  if (!Silence::is_on()) return answers.emplace_back(Answer{&op, steps, input.copy(), ask()}).value;

  // Givens can put one op in several nodes.
  const Answer* nearest = nullptr;
  for (const Answer& answer : answers) {
    const bool fits = answer.op == &op && answer.steps == steps && answer.input.shape() == input.shape();
    if (fits && (nearest == nullptr || distance(answer.input, input) < distance(nearest->input, input)))
      nearest = &answer;
  }
  if (nearest == nullptr) reject<ValueError>("the call itself did not get as far as this {}", op.name());
  return nearest->value;
}

}  // namespace kroton
