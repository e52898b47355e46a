#include "graph/shared/spawns.h"

#include <functional>
#include <utility>

#include "graph/shared/shared_leaf.h"

namespace kroton {
namespace {

/// Applies `action` to the count, after resetting the count if the state has changed.
std::uint64_t with_count(const Shared& state, const std::function<std::uint64_t(std::uint64_t& count)>& action) {
  const std::vector<std::uint64_t> now = state.get_value().to_vector<std::uint64_t>();
  const SharedLeaf& leaf = leaf_of(state);
  const auto lock = lock_annotations();
  if (leaf.state_at_last_spawn != now) leaf.spawn_count = 0;
  leaf.state_at_last_spawn = now;
  return action(leaf.spawn_count);
}

bool has_ever_spawned(const Shared& state) {
  const auto lock = lock_annotations();
  return !leaf_of(state).state_at_last_spawn.empty();
}

}  // namespace

std::uint64_t spawn_count(const Shared& state) {
  return has_ever_spawned(state) ? with_count(state, std::identity()) : 0;
}

void set_spawn_count(const Shared& state, std::uint64_t count) {
  with_count(state, [&](std::uint64_t& stored) { return stored = count; });
}

std::uint64_t count_spawn(const Shared& state) {
  return with_count(state, [](std::uint64_t& count) { return count++; });
}

}  // namespace kroton
