#pragma once

// Works out where a node should run, given the branches and loops that need it. `NodeOrder` is built with this.

#include <kroton/graph.h>

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "analysis/branch_path.h"

namespace kroton {

/// A tree of regions, and of the blocks that they are laid out in.
///
/// A *region* is a situation that a call can be in: a condition holds, a condition does not hold, or a loop is at one
/// of its steps. Each `ifelse` and each loop opens two *blocks*. Blocks in the same region see each other's results, so
/// a branch's gradient can read what the branch computed.
class Regions {
 public:
  static constexpr int top = 0;

  /// Says that a block needs a node's shape and, if `value` is true, its value too.
  struct Demand {
    int block = top;
    bool value = false;
  };

  /// Orders the blocks within their parent.
  using Position = std::pair<int, int>;

  /// Adds two blocks: the first for when the condition holds, and the second for when it does not.
  std::array<int, 2> open_branch(int parent, Position position, const Variable& condition);
  /// Adds two blocks: the first runs once if there is any step, and the second is the body, inside the first.
  std::array<int, 2> open_loop(int parent, Position position, const Variable& runs, const Op& step);

  int block_count() const { return static_cast<int>(blocks_.size()); }
  int region_of(int block) const { return blocks_[block].region; }
  /// 1 at the top, and one more for each enclosing region.
  int depth_of(int block) const { return regions_[region_of(block)].depth; }
  /// The innermost body of the step's loop that holds `block`, if any does.
  std::optional<int> body_around(int block, const Op& step) const;
  /// The innermost block around `block` that is outside every loop whose steps the node does not depend on.
  int outside_other_loops(int block, const Apply& node) const;
  int parent_of(int block) const { return blocks_[block].parent; }

  /// Of two blocks in the same region, the block that runs first.
  int earlier(int a, int b) const;

  /// The branch sides that lead from the outer block `start` to some block inside it.
  struct Route {
    int start;
    BranchPath path;
  };
  /// The route to `block`. It starts as far out as the node could run, and crosses only conditions that `is_known`
  /// accepts, which are those computed before the node.
  Route route_to(int block, const Apply& node, const std::function<bool(const Variable&)>& is_known) const;

  /// Where a node is needed. Maps a region, and whether the value is needed there, to the earliest such block.
  using Places = std::map<std::pair<int, bool>, int>;

  /// Notes a place where a node is needed.
  void add(Places& places, Demand demand, const Apply& node) const;
  /// The fewest places that serve all of `places`, outermost first. Each comes no later than the places that it
  /// encloses.
  std::vector<Demand> fewest(const Places& places, const Apply& node) const;
  /// Whether running the node at `place` meets the demand.
  bool serves(const Demand& place, const Demand& demand, const Apply& node) const {
    return (place.value || !demand.value) && enclosing(demand.block, region_of(place.block), node);
  }
  /// The same for any of the places.
  bool serves(const Places& places, const Demand& demand, const Apply& node) const;

 private:
  struct Region {
    /// The op of the loop's step if the region is a loop's body, and null otherwise.
    const Op* loop = nullptr;
    int depth = 1;
    /// How many loops and branches enclose the region.
    int nesting = 0;
    /// The region in which the same condition has the other value, or -1 if this region has no condition.
    int opposite = -1;
    BranchSide side{};
  };

  struct Block {
    int region = top;
    int parent = top;
    Position position{};
  };

  int conditional_region(int parent_block, const Variable& condition);
  int add_block(int region, int parent, Position position);
  const Op* loop_of(int block) const { return regions_[region_of(block)].loop; }
  /// `block` and the blocks around it, as far out as the node could run.
  std::vector<int> blocks_around(int block, const Apply& node) const;
  /// The block of `region` that encloses `block`. There is none if a loop whose steps the node depends on lies between.
  std::optional<int> enclosing(int block, int region, const Apply& node) const;

  std::vector<Region> regions_{Region()};
  std::vector<Block> blocks_{Block()};
  /// Maps a parent region and a condition to the region in which the condition holds. The opposite region has the next
  /// number.
  std::map<std::tuple<int, const Apply*, int>, int> conditional_;
};

}  // namespace kroton
