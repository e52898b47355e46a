#include <algorithm>
#include <queue>
#include <tuple>

#include "lower/passes.h"

namespace kroton {

void order_stages(StagedVariant& variant) {
  std::vector<Stage>& stages = variant.stages;
  const std::vector<bool> is_update = variant.update_homes();
  std::vector<int> writers_left(variant.arrays.size());
  std::vector<bool> is_continued(variant.arrays.size());
  for (const Stage& stage : stages) {
    if (stage.continues) is_continued[*stage.continues] = true;
    for (const codegen::Store& store : stage.stores()) ++writers_left[store.buffer];
  }

  // Of the stages that are ready, the one with the smallest of these goes next. No stage depends on a later epoch.
  using Rank = std::tuple<int, bool, bool, int>;
  std::priority_queue<Rank, std::vector<Rank>, std::greater<>> ready;
  const auto make_ready = [&](int number) {
    const Stage& stage = stages[number];
    // It can go in place only after every reader of what it replaces.
    const auto overwrites = [&](const codegen::Store& store) {
      return is_update[variant.buffer(store.buffer).home] ||
             (is_continued[store.buffer] && store.value.accesses_buffer());
    };
    ready.emplace(stage.epoch, stage.is_barrier, std::ranges::any_of(stage.stores(), overwrites), number);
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
  stages = std::move(ordered);
}

}  // namespace kroton
