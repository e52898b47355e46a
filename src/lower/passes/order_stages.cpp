#include <algorithm>
#include <map>
#include <queue>
#include <tuple>

#include "lower/passes/passes.h"

namespace kroton {
namespace {

/// A stage that reads nothing is ready from the start, and would hold its memory from then on. It goes just before the
/// first stage of its epoch that uses its array.
std::vector<Stage> with_fills_last(std::vector<Stage> stages) {
  std::vector<Stage> ordered;
  std::multimap<BufferId, Stage> waiting;
  const auto release = [&](auto first, auto end) {
    for (auto fill = first; fill != end; ++fill) ordered.push_back(std::move(fill->second));
    waiting.erase(first, end);
  };
  for (Stage& stage : stages) {
    if (stage.is_barrier || (!waiting.empty() && waiting.begin()->second.epoch != stage.epoch))
      release(waiting.begin(), waiting.end());
    std::vector<BufferId> used = stage.dependencies();
    if (used.empty() && stage.stores().size() == 1) {
      const BufferId array = stage.stores().front().buffer;
      waiting.emplace(array, std::move(stage));
      continue;
    }
    for (const codegen::Store& store : stage.stores()) used.push_back(store.buffer);
    for (const BufferId array : used) std::apply(release, waiting.equal_range(array));
    ordered.push_back(std::move(stage));
  }
  release(waiting.begin(), waiting.end());
  return ordered;
}

}  // namespace

void order_stages(StagedVariant& variant) {
  std::vector<Stage>& stages = variant.stages;
  const std::vector<bool> is_update = variant.update_roots();
  std::vector<int> writers_left(variant.arrays.size());
  std::vector<bool> is_continued(variant.arrays.size());
  for (const Stage& stage : stages) {
    for (const BufferId base : stage.continues) is_continued[base] = true;
    for (const codegen::Store& store : stage.stores()) ++writers_left[store.buffer];
  }

  // Of the stages that are ready, the one with the smallest of these goes next. No stage depends on a later epoch.
  using Rank = std::tuple<int, bool, std::int64_t, int>;
  std::priority_queue<Rank, std::vector<Rank>, std::greater<>> ready;
  const auto make_ready = [&](int number) {
    const Stage& stage = stages[number];
    // It can go in place only after every reader of what it replaces. That matters most to the largest.
    std::int64_t overwritten = -1;
    for (const codegen::Store& store : stage.stores()) {
      const codegen::Buffer& buffer = variant.buffer(store.buffer);
      if (is_update[buffer.root] || (is_continued[store.buffer] && store.value.accesses_buffer()))
        overwritten = std::max(overwritten, stage.loop < 0 ? 0 : variant.symbols.estimate(buffer.count));
    }
    ready.emplace(stage.epoch, stage.is_barrier, overwritten, number);
  };
  std::vector<std::vector<int>> waiting_for(variant.arrays.size());
  std::vector<int> waits(stages.size());
  for (int number = 0; number < std::ssize(stages); ++number) {
    for (const BufferId array : stages[number].dependencies()) {
      if (writers_left[array] == 0) continue;
      waiting_for[array].push_back(number);
      ++waits[number];
    }
    if (waits[number] == 0) make_ready(number);
  }

  std::vector<Stage> ordered;
  while (!ready.empty()) {
    const Stage& stage = ordered.emplace_back(std::move(stages[std::get<3>(ready.top())]));
    ready.pop();
    for (const codegen::Store& store : stage.stores()) {
      if (--writers_left[store.buffer] > 0) continue;
      for (const int waiter : waiting_for[store.buffer]) {
        if (--waits[waiter] == 0) make_ready(waiter);
      }
    }
  }
  if (ordered.size() != stages.size()) throw InternalError("fusion has made kernels that wait for each other");
  stages = with_fills_last(std::move(ordered));
}

}  // namespace kroton
