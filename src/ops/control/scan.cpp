// Builds a loop from the `scan` that a user writes.

#include "ops/control/scan.h"

#include <kroton/elementwise.h>
#include <kroton/indexing.h>
#include <kroton/scan.h>
#include <kroton/shaping.h>

#include <algorithm>
#include <utility>

#include "graph/leaves.h"
#include "ops/control/loop.h"
#include "ops/core/axes.h"
#include "ops/shape/shape_ops.h"

namespace kroton {
namespace {

/// The limit on how far back a state looks. The loop has a copy of the state for each step that it looks back.
constexpr int earliest_tap = -1024;

thread_local std::span<const Variable> open_steps;

/// Records the step of the scan whose body is being built, so that random draws in the body belong to that step. The
/// body's ops count as the user's own calls.
class BodyScope {
 public:
  explicit BodyScope(const Variable& step) {
    steps_.push_back(step);
    open_steps = steps_;
  }
  BodyScope(const BodyScope&) = delete;
  BodyScope& operator=(const BodyScope&) = delete;
  ~BodyScope() { open_steps = outer_; }

 private:
  std::span<const Variable> outer_ = open_steps;
  std::vector<Variable> steps_{outer_.begin(), outer_.end()};
};

/// The rows that each tap of each sequence sees, in the order that the scan takes them.
std::vector<Variable> tapped_sequences(const ScanOptions& options) {
  std::vector<Variable> tapped;
  for (const auto& [values, taps] : options.sequences) {
    if (values.ndim() == 0) reject<TypeError>("the sequence {} has no axis to go along", values);
    if (taps.empty()) reject<ValueError>("the sequence {} has no tap", values);
    const std::int64_t first = std::min(std::ranges::min(taps), 0);
    const std::int64_t last = std::max(std::ranges::max(taps), 0);
    for (const int tap : taps) {
      const Variable rows = first == last ? values : values[slice(tap - first, tap == last ? none : tap - last)];
      tapped.push_back(options.go_backwards ? rows[slice(none, none, -1)] : rows);
    }
  }
  return tapped;
}

/// The user's `steps` as an extent. The check on it is part of the extent's graph, as in `checked_count`.
Variable checked_steps(const Variable& steps) {
  const Variable count = as_extent(steps);
  const Tensor* known = irreplaceable_value(count);
  const Variable bounded =
      known != nullptr ? Variable(std::min(known->item<std::int64_t>(), max_elements)) : minimum(count, max_elements);
  return shape(expect_rows(arange(bounded), bounded, "a scan takes at least {} steps, but `steps` is {}"), 0);
}

/// The number of steps. The checks on the sequences are part of its graph, so they run even if no step reads a row.
Variable checked_count(const std::vector<Variable>& sequences, const Variable& steps) {
  if (sequences.empty()) return steps.defined() ? steps : checked_steps(max_elements);
  Variable checked = sequences.front();
  for (const Variable& sequence : std::span(sequences).subspan(1))
    checked = expect_rows(sequence, shape(checked, 0), "the sequences have the lengths {} and {}");
  if (steps.defined())
    checked = expect_rows(checked[slice(none, steps)], steps, "the sequences give {} steps, but `steps` is {}");
  return shape(checked, 0);
}

class ScanBuilder {
 public:
  explicit ScanBuilder(const ScanOptions& options) : options_(options) {
    for (const auto& option : {options.truncate_gradient, options.checkpoint_every}) {
      if (option && *option < 1) reject<ValueError>("a gradient option is {} steps, and must be at least 1", *option);
    }
    const std::vector<Variable> sequences = tapped_sequences(options);
    const Variable steps = options.steps.defined() ? checked_steps(options.steps) : Variable();
    parts_.step = given_.number = new_step(checked_count(sequences, steps));
    parts_.options = {options.truncate_gradient, options.checkpoint_every};
    for (const Variable& rows : sequences) {
      given_.slices.push_back(row_at(steps.defined() ? rows[slice(none, steps)] : rows, parts_.step));
    }
    for (const ScanState& state : options.states) add_state(state);
  }

  const ScanStep& given() const { return given_; }

  ScanResults finish(const StepResults& step) {
    if (step.next.size() != options_.states.size()) {
      reject<TypeError>("the body gives {} next values for {} states", step.next.size(), options_.states.size());
    }
    // The step's number is stacked too, so that a loop always has a stack whose length counts its steps.
    parts_.collected = {parts_.step};
    for (std::size_t i = 0; i < newest_.size(); ++i) add_next(step.next[i], newest_[i]);
    for (const Variable& value : step.collect) parts_.collected.push_back(cast(value, value.dtype()));
    if (step.until.defined()) {
      if (step.until.ndim() != 0) reject<TypeError>("`until` is {}, which is not a scalar", step.until);
      parts_.stop = cast(step.until, DType::Bool);
    } else if (options_.sequences.empty() && !options_.steps.defined()) {
      reject<ValueError>("nothing ends the loop: it has no sequence, no `steps` and no `until`");
    }

    const auto loop = make_loop(parts_);
    const std::vector<Variable> outputs = loop->outputs();
    const auto stacks = outputs.begin() + std::ssize(parts_.states) + 1;
    ScanResults results;
    results.states.assign(stacks, stacks + std::ssize(newest_));
    results.collected.assign(stacks + std::ssize(newest_), outputs.end());
    results.steps = steps_taken(*loop);
    for (const std::size_t state : newest_) results.last.push_back(outputs[state]);
    return results;
  }

 private:
  void add_copy(const Variable& initial) {
    const Variable state = state_at(initial, parts_.step, static_cast<int>(parts_.states.size()));
    parts_.states.push_back(state.named(initial.name()));
  }

  void add_state(const ScanState& state) {
    if (state.taps.empty()) {
      add_copy(cast(state.initial, state.initial.dtype()));
      given_.states.push_back(parts_.states.back());
    } else {
      const auto [earliest, latest] = std::ranges::minmax(state.taps);
      if (earliest < earliest_tap || latest >= 0)
        reject<ValueError>("a state's taps must be from {} to -1, not {}", earliest_tap, list_text(state.taps));
      if (state.initial.ndim() == 0) reject<TypeError>("the history {} has no axis for its steps", state.initial);
      const Variable history = expect_rows(state.initial, -earliest, "a history has {} rows for taps that go back {}");
      for (int row = 0; row < -earliest; ++row) add_copy(history[row]);
      for (const int tap : state.taps) given_.states.push_back(parts_.states.end()[tap]);
    }
    newest_.push_back(parts_.states.size() - 1);
  }

  /// Gives a state its next value. Each older copy of the state takes the value of the copy that is one step newer.
  void add_next(const Variable& value, std::size_t newest) {
    while (parts_.next.size() < newest) parts_.next.push_back(parts_.states[parts_.next.size() + 1]);
    const Variable& state = parts_.states[newest];
    if (!is_literal(value) && value.dtype() != state.dtype() &&
        irreplaceable_value(state.node().inputs()[0]) != nullptr) {
      reject<TypeError>(
          "the next value of a state is {}, which has another dtype; begin with a {} in place of the literal {}", value,
          value.dtype(), state.node().inputs()[0]);
    }
    parts_.next.push_back(as_next(conform(value, state, "the next value of"), state));
    parts_.collected.push_back(parts_.next.back());
  }

  const ScanOptions& options_;
  LoopParts parts_;
  ScanStep given_;
  /// For each of the user's states, the loop's state that holds its latest value.
  std::vector<std::size_t> newest_;
};

void require_body(bool is_given, std::string_view operation, Location where) {
  const Site site(where, operation);
  if (!is_given) reject<ValueError>("the body is an empty function");
}

ScanResults scan_as(std::string_view operation, Location where, const ScanOptions& options,
                    const std::function<StepResults(const ScanStep&)>& body) {
  std::optional<Site> site(std::in_place, where, operation);
  if (std::ssize(open_steps) == max_nesting) reject<GraphError>("scans may lie at most {} deep", max_nesting);
  ScanBuilder builder(options);
  site.reset();
  const StepResults step = [&] {
    const BodyScope scope(builder.given().number);
    return body(builder.given());
  }();
  site.emplace(where, operation);
  return builder.finish(step);
}

Variable fold(std::string_view operation, const Folder& f, const Operand& sequence, const ScanOptions& options) {
  require_body(f != nullptr, operation, sequence.where());
  const auto body = [&](const ScanStep& step) { return StepResults{.next = f(step.states[0], step.slices[0])}; };
  return scan_as(operation, sequence.where(), options, body).last[0];
}

}  // namespace

const Variable& ScanValues::operator[](std::size_t index) const {
  if (index >= size()) reject<IndexError>("a scan has {} {}, so none has the index {}", size(), kind_, index);
  return at(index);
}

std::span<const Variable> steps_under_construction() { return open_steps; }

ScanResults scan(const ScanOptions& options, const std::function<StepResults(const ScanStep&)>& body, Location where) {
  require_body(body != nullptr, "scan", where);
  return scan_as("scan", where, options, body);
}

Variable map(const std::function<Variable(const Variable& row)>& f, const Operand& sequence) {
  require_body(f != nullptr, "map", sequence.where());
  const auto body = [&](const ScanStep& step) { return StepResults{.collect = f(step.slices[0])}; };
  return scan_as("map", sequence.where(), {.sequences = {ScanSequence(sequence)}}, body).collected[0];
}

Variable foldl(const Folder& f, const Operand& sequence, const Variable& initial) {
  return fold("foldl", f, sequence, {.sequences = {ScanSequence(sequence)}, .states = {initial}});
}

Variable foldr(const Folder& f, const Operand& sequence, const Variable& initial) {
  return fold("foldr", f, sequence, {.sequences = {ScanSequence(sequence)}, .states = {initial}, .go_backwards = true});
}

}  // namespace kroton
