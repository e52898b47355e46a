#include "support/unrolling.h"

#include <algorithm>
#include <limits>

#include "interpreter/evaluator.h"

namespace kroton::testing {
namespace {

int rows_before(const std::vector<int>& taps) { return -std::min(std::ranges::min(taps), 0); }
int rows_after(const std::vector<int>& taps) { return std::max(std::ranges::max(taps), 0); }

Variable stacked(const Variables& rows, const Variable& like) {
  return rows.empty() ? expand_dims(zeros_like(like), 0)[slice(0, 0)] : stack(rows);
}

/// Every value that a state has had, oldest first.
class History {
 public:
  explicit History(const ScanState& state) : taps_(state.taps.empty() ? std::vector{-1} : state.taps) {
    for (int row = 0; row < rows_before(taps_); ++row) add(state.taps.empty() ? state.initial : state.initial[row]);
  }

  void add(const Variable& value) { values_.push_back(value); }
  void stop_gradients() { std::ranges::transform(values_, values_.begin(), stop_gradient); }
  void give_taps(Variables& states) const {
    for (const int tap : taps_) states.push_back(values_.end()[tap]);
  }
  const Variable& last() const { return values_.back(); }

 private:
  std::vector<int> taps_;
  Variables values_;
};

}  // namespace

std::int64_t Unrolling::value_of(const Variable& integer) const {
  const auto given = [&](const Variable& leaf) {
    const auto found = std::ranges::find_if(leaves_, [&](const Variable& one) { return is(one, leaf); });
    const Tensor& value = values_.at(found - leaves_.begin());
    return LeafValue{value.shape(), &value};
  };
  return evaluate(NodeOrder({integer}), given).front().item<std::int64_t>();
}

ScanResults Unrolling::loop(const ScanOptions& options, const Variables& like_rows, const ScanBody& body) const {
  const ScanResults whole = take_steps(options, like_rows, body, 0);
  const std::int64_t cut = options.truncate_gradient ? value_of(whole.steps) - *options.truncate_gradient : 0;
  return cut > 0 ? take_steps(options, like_rows, body, cut) : whole;
}

ScanResults Unrolling::take_steps(const ScanOptions& options, const Variables& like_rows, const ScanBody& body,
                                  std::int64_t first_with_gradient) const {
  std::int64_t length = std::numeric_limits<std::int64_t>::max();
  for (const auto& [values, taps] : options.sequences)
    length = value_of(shape(values, 0)) - rows_before(taps) - rows_after(taps);
  const std::int64_t count = options.steps.defined() ? value_of(options.steps) : length;

  std::vector<History> histories(options.states.begin(), options.states.end());
  std::vector<Variables> states(histories.size());
  std::vector<Variables> collected(like_rows.size());
  std::int64_t taken = 0;
  for (bool has_ended = false; taken < count && !has_ended; ++taken) {
    ScanStep at{.number = constant(Tensor(taken))};
    const std::int64_t row = options.go_backwards ? length - 1 - taken : taken;
    for (const auto& [values, taps] : options.sequences) {
      for (const int tap : taps) at.slices.push_back(values[rows_before(taps) + row + tap]);
    }
    for (const History& history : histories) history.give_taps(at.states);

    const StepResults step = body(at);
    const bool is_cut_off = taken < first_with_gradient;
    for (std::size_t i = 0; i < histories.size(); ++i) {
      histories[i].add(step.next[i]);
      if (is_cut_off) histories[i].stop_gradients();
      states[i].push_back(histories[i].last());
    }
    for (std::size_t i = 0; i < collected.size(); ++i)
      collected[i].push_back(is_cut_off ? stop_gradient(step.collect[i]) : step.collect[i]);
    has_ended = step.until.defined() && value_of(step.until) != 0;
  }

  ScanResults results{.steps = constant(Tensor(taken))};
  for (std::size_t i = 0; i < histories.size(); ++i) {
    results.states.push_back(stacked(states[i], histories[i].last()));
    results.last.push_back(histories[i].last());
  }
  for (std::size_t i = 0; i < collected.size(); ++i) results.collected.push_back(stacked(collected[i], like_rows[i]));
  return results;
}

}  // namespace kroton::testing
