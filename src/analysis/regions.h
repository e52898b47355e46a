#pragma once

// Where a node runs, given where it is needed.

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
/// A *region* is a circumstance: that a condition holds, that it does not, or being at a step of one loop. Each
/// `ifelse` and loop opens two *blocks*. Blocks of one region see each other's results, so a branch's gradient
/// reads what the branch computed.
class Regions {
 public:
  static constexpr int top = 0;

  /// That a node's shape, or its value too, is needed in a block.
  struct Demand {
    int block = top;
    bool value = false;
  };

  /// Orders the blocks within their parent.
  using Position = std::pair<int, int>;

  /// The blocks for a condition that holds and one that does not.
  std::array<int, 2> open_branch(int parent, Position position, const Variable& condition);
  /// The block that runs once if there is any step, and the body within it.
  std::array<int, 2> open_loop(int parent, Position position, const Variable& runs, const Op& step);

  int block_count() const { return static_cast<int>(blocks_.size()); }
  int region_of(int block) const { return blocks_[block].region; }
  /// 1 at the top, and one more in each region.
  int depth_of(int block) const { return regions_[region_of(block)].depth; }
  /// The innermost body of the step's loop that holds `block`, if any does.
  std::optional<int> body_around(int block, const Op& step) const;
  /// The innermost block around `block` that is in no loop but the node's own.
  int outside_other_loops(int block, const Apply& node) const;
  int parent_of(int block) const { return blocks_[block].parent; }

  /// Of two blocks of one region.
  int earlier(int a, int b) const;

  /// The sides that lead from a block further out to `block`.
  struct Route {
    int start;
    BranchPath path;
  };
  /// The route goes as far out as the node could run, over conditions that are known before it.
  Route route_to(int block, const Apply& node, const std::function<bool(const Variable&)>& is_known) const;

  /// A block for each region, and for whether the value is needed there too.
  using Places = std::map<std::pair<int, bool>, int>;

  /// Notes a place where a node is needed.
  void add(Places& places, Demand demand, const Apply& node) const;
  /// The fewest places that serve them all, from the outermost in. Each is no later than the others that it encloses.
  std::vector<Demand> fewest(const Places& places, const Apply& node) const;
  /// Whether running the node at `place` meets the demand.
  bool serves(const Demand& place, const Demand& demand, const Apply& node) const {
    return (place.value || !demand.value) && enclosing(demand.block, region_of(place.block), node);
  }
  /// The same for any of the places.
  bool serves(const Places& places, const Demand& demand, const Apply& node) const;

 private:
  struct Region {
    /// The step, if it is a loop's body.
    const Op* loop = nullptr;
    int depth = 1;
    /// How many loops and branches it lies in.
    int nesting = 0;
    /// The region of the other side of its condition, if it has one.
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
  /// The block of `region` around `block`, unless one of the node's own loops lies between them.
  std::optional<int> enclosing(int block, int region, const Apply& node) const;

  std::vector<Region> regions_{Region()};
  std::vector<Block> blocks_{Block()};
  /// By the parent region and the condition, the region in which it holds. The opposite one comes next.
  std::map<std::tuple<int, const Apply*, int>, int> conditional_;
};

}  // namespace kroton
