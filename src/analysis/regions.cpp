#include "analysis/regions.h"

#include <kroton/errors.h>
#include <kroton/scan.h>

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "graph/diagnostics.h"

namespace kroton {
namespace {

bool is_open_in(const Apply& node, const Op* loop) { return std::ranges::count(node.open_loops(), loop) != 0; }

}  // namespace

int Regions::add_block(int region, int parent, Position position) {
  blocks_.push_back({region, parent, position});
  return block_count() - 1;
}

int Regions::conditional_region(int parent_block, const Variable& condition) {
  const Region parent = regions_[region_of(parent_block)];
  if (parent.nesting == max_nesting)
    reject<GraphError>("loops and branches, with those of derivatives, may lie at most {} deep", max_nesting);
  const auto number = static_cast<int>(regions_.size());
  const auto [entry, is_new] =
      conditional_.try_emplace({region_of(parent_block), &condition.node(), condition.index()}, number);
  if (is_new) {
    regions_.push_back({nullptr, parent.depth + 1, parent.nesting + 1, /*opposite=*/number + 1, {condition, true}});
    regions_.push_back({nullptr, parent.depth + 1, parent.nesting + 1, /*opposite=*/number, {condition, false}});
  }
  return entry->second;
}

std::array<int, 2> Regions::open_branch(int parent, Position position, const Variable& condition) {
  const int holds = conditional_region(parent, condition);
  return {add_block(holds, parent, position), add_block(holds + 1, parent, position)};
}

std::array<int, 2> Regions::open_loop(int parent, Position position, const Variable& runs, const Op& step) {
  const int prelude = add_block(conditional_region(parent, runs), parent, position);
  const Region outer = regions_[region_of(prelude)];
  regions_.push_back({&step, outer.depth + 1, outer.nesting});
  return {prelude, add_block(static_cast<int>(regions_.size()) - 1, prelude, position)};
}

int Regions::outside_other_loops(int block, const Apply& node) const {
  int outside = block;
  for (; block != top; block = parent_of(block)) {
    if (loop_of(block) == nullptr) continue;
    if (std::ranges::count(node.open_loops(), loop_of(block)) != 0) break;
    outside = parent_of(parent_of(block));
  }
  return outside;
}

std::optional<int> Regions::body_around(int block, const Op& step) const {
  while (block != top && loop_of(block) != &step) block = parent_of(block);
  return block != top ? std::optional(block) : std::nullopt;
}

std::optional<int> Regions::enclosing(int block, int region, const Apply& node) const {
  for (; depth_of(block) > regions_[region].depth; block = parent_of(block)) {
    if (is_open_in(node, loop_of(block))) return std::nullopt;
  }
  return region_of(block) == region ? std::optional(block) : std::nullopt;
}

int Regions::earlier(int a, int b) const {
  int around_a = a;
  int around_b = b;
  while (parent_of(around_a) != parent_of(around_b)) {
    around_a = parent_of(around_a);
    around_b = parent_of(around_b);
  }
  return blocks_[around_a].position <= blocks_[around_b].position ? a : b;
}

Regions::Route Regions::route_to(int block, const Apply& node,
                                 const std::function<bool(const Variable&)>& is_known) const {
  BranchPath path;
  for (; block != top; block = parent_of(block)) {
    const Region& region = regions_[region_of(block)];
    if (region.loop == nullptr) {
      if (!is_known(region.side.condition)) break;
      path.insert(path.begin(), region.side);
      continue;
    }
    const auto varies = [&](const BranchSide& side) { return is_open_in(side.condition.node(), region.loop); };
    if (is_open_in(node, region.loop) || std::ranges::any_of(path, varies)) break;
  }
  return {block, std::move(path)};
}

std::vector<int> Regions::blocks_around(int block, const Apply& node) const {
  std::vector<int> blocks{block};
  while (block != top && !is_open_in(node, loop_of(block))) {
    block = parent_of(block);
    blocks.push_back(block);
  }
  return blocks;
}

void Regions::add(Places& places, Demand demand, const Apply& node) const {
  while (loop_of(demand.block) != nullptr && !is_open_in(node, loop_of(demand.block)))
    demand.block = parent_of(demand.block);
  int& block = places.try_emplace({region_of(demand.block), demand.value}, demand.block).first->second;
  block = earlier(block, demand.block);

  // A node that both sides of a condition need is needed whatever the condition is, so it moves out of the branch.
  for (const bool value : {true, false}) {
    const auto other = places.find({regions_[region_of(block)].opposite, value});
    if (other != places.end())
      return add(places, {earlier(parent_of(block), parent_of(other->second)), demand.value && value}, node);
  }
}

std::vector<Regions::Demand> Regions::fewest(const Places& places, const Apply& node) const {
  std::vector<Demand> all;
  for (const auto& [key, block] : std::views::reverse(places)) all.push_back({block, key.second});
  if (all.size() <= 1) return all;
  std::ranges::stable_sort(all, {}, [&](const Demand& place) { return depth_of(place.block); });

  std::vector<Demand> kept;
  std::unordered_map<int, std::size_t> by_region;
  for (const Demand& place : all) {
    bool is_served = false;
    for (const int around : blocks_around(place.block, node)) {
      const auto found = by_region.find(region_of(around));
      if (found == by_region.end()) continue;
      Demand& outer = kept[found->second];
      outer.block = earlier(outer.block, around);
      is_served = is_served || outer.value || !place.value;
    }
    if (is_served) continue;
    by_region.emplace(region_of(place.block), kept.size());
    kept.push_back(place);
  }
  return kept;
}

bool Regions::serves(const Places& places, const Demand& demand, const Apply& node) const {
  return std::ranges::any_of(blocks_around(demand.block, node), [&](int block) {
    return places.contains({region_of(block), true}) || places.contains({region_of(block), demand.value});
  });
}

}  // namespace kroton
