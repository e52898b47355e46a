// Ordering. Fusion leaves the kernels of a run in a preferred order, but not always after their inputs. This pass sorts
// them topologically, and departs from that preference only to let updates and fills come late.

#include <algorithm>
#include <map>
#include <queue>
#include <unordered_map>

#include "lower/passes/passes.h"

namespace kroton {
namespace {

/// A stage that reads nothing is ready from the start, and would hold its memory from then on. It goes just before the
/// first stage that uses its array.
StageList with_fills_last(StageList stages) {
  StageList ordered;
  std::multimap<BufferId, Stage> waiting;
  const auto release = [&](auto first, auto end) {
    for (auto fill = first; fill != end; ++fill) ordered.push_back(std::move(fill->second));
    waiting.erase(first, end);
  };
  for (Stage& stage : stages) {
    std::vector<BufferId> used = stage.reads();
    const std::vector<BufferId> written = stage.writes();
    if (used.empty() && written.size() == 1) {
      waiting.emplace(written.front(), std::move(stage));
      continue;
    }
    used.insert(used.end(), written.begin(), written.end());
    for (const BufferId array : used) std::apply(release, waiting.equal_range(array));
    ordered.push_back(std::move(stage));
  }
  release(waiting.begin(), waiting.end());
  return ordered;
}

class Ordering {
 public:
  explicit Ordering(StagedVariant& variant)
      : variant_(variant), is_update_(variant.update_roots()), is_continued_(variant.arrays.size()) {
    variant.for_each_stage([&](const Stage& stage) {
      for (const BufferId base : stage.continues) is_continued_[base] = true;
    });
  }

  StageList sorted(StageList stages, bool is_in_loop) {
    std::unordered_map<BufferId, int> writers_left;
    for (const Stage& stage : stages) {
      for (const BufferId array : stage.writes()) ++writers_left[array];
    }
    // Of the stages that are ready, the one with the least delay goes next, and on a tie the earliest.
    using Rank = std::pair<std::int64_t, int>;
    std::priority_queue<Rank, std::vector<Rank>, std::greater<>> ready;
    std::unordered_map<BufferId, std::vector<int>> waiting_for;
    std::vector<int> waits(stages.size());
    for (int number = 0; number < std::ssize(stages); ++number) {
      for (const BufferId array : stages[number].reads()) {
        if (!writers_left.contains(array)) continue;
        waiting_for[array].push_back(number);
        ++waits[number];
      }
      if (waits[number] == 0) ready.emplace(delay_of(stages[number], is_in_loop), number);
    }

    StageList ordered;
    while (!ready.empty()) {
      const Stage& stage = ordered.emplace_back(std::move(stages[ready.top().second]));
      ready.pop();
      for (const BufferId array : stage.writes()) {
        if (--writers_left[array] > 0) continue;
        for (const int waiter : waiting_for[array]) {
          if (--waits[waiter] == 0) ready.emplace(delay_of(stages[waiter], is_in_loop), waiter);
        }
      }
    }
    if (ordered.size() != stages.size()) throw InternalError("fusion has made kernels that wait for each other");
    return with_fills_last(std::move(ordered));
  }

 private:
  /// An update can go in place only after every reader of the value that it replaces, so it should come late. In a loop
  /// that matters most to the largest update. Any other stage gets -1.
  std::int64_t delay_of(const Stage& stage, bool is_in_loop) const {
    std::int64_t delay = -1;
    for (const codegen::Store& store : stage.stores()) {
      const codegen::Buffer& buffer = variant_.buffer(store.buffer);
      const bool copies_for_scatter = is_continued_[store.buffer] && store.value.accesses_buffer();
      if (is_update_[buffer.root] || copies_for_scatter)
        delay = std::max(delay, is_in_loop ? variant_.symbols.estimate(buffer.count) : 0);
    }
    return delay;
  }

  StagedVariant& variant_;
  std::vector<bool> is_update_;
  std::vector<bool> is_continued_;
};

}  // namespace

void order_stages(StagedVariant& variant) {
  Ordering ordering(variant);
  variant.rewrite_runs(
      [&](StageList run, StagedVariant::Loops loops) { return ordering.sorted(std::move(run), !loops.empty()); });
  variant.form = StagedVariant::Form::Ordered;
}

}  // namespace kroton
