#pragma once

// Shape inference for one variant. It turns the requirements of shape rules into the variant's guards and run-time
// checks.

#include <unordered_set>

#include "analysis/graph_shapes.h"
#include "lower/build/build_stages.h"
#include "lower/build/shape_conditions.h"

namespace kroton {

class Loop;

/// Values that are computed at run time, keyed first by the region that computes them. A value is valid only within
/// that region.
template <class Key, class Value>
using RegionMap = std::map<std::pair<int, Key>, Value>;

/// Shapes whose extents are expressions of a variant's symbols. What the current call's extents decide, such as which
/// extents are equal and which are broadcast, becomes a guard. The subclass binds and checks what is data-dependent at
/// run time.
class VariantShapes : public GraphShapes {
 public:
  VariantShapes(const VariantRequest& request, StagedVariant& variant, const ExtentIdentities& known);

  const ExtentIdentities& discovered() const { return *discovered_; }
  Extent settle(const Extent& extent) final;

 protected:
  /// For a subgraph that `caller` calls with arguments of these shapes.
  VariantShapes(const VariantShapes& caller, const NodeOrder& order, std::vector<ExtentList> leaf_shapes);

  /// For as long as the scope lives, stages are added in this region.
  class RegionScope {
   public:
    RegionScope(VariantShapes& shapes, int region) : regions_(shapes.regions_) { regions_.push_back(region); }
    RegionScope(const RegionScope&) = delete;
    RegionScope& operator=(const RegionScope&) = delete;
    ~RegionScope() { regions_.pop_back(); }

   private:
    std::vector<int>& regions_;
  };

  /// Like `infer`, but also records the conditions on which the results' shapes depend.
  void infer_with_conditions();
  /// The condition under which a variable has its shape, in a block that may not run. The condition is simply true
  /// unless this is the only variant (see `VariantRequest::is_the_only_one`).
  ShapeConditions::Condition shape_condition(int number) { return shape_conditions_.of(number); }

  const VariantRequest& request() const { return request_; }
  int region() const { return regions_.back(); }

  /// Looks in the current region and in the regions around it.
  template <class Key, class Value>
  const Value* find_in_scope(const RegionMap<Key, Value>& map, const Key& key) const {
    for (const int open : regions_) {
      if (const auto found = map.find({open, key}); found != map.end()) return &found->second;
    }
    return nullptr;
  }

  template <class Key, class Value>
  static void erase_region(RegionMap<Key, Value>& map, int region) {
    map.erase(map.lower_bound({region, Key()}), map.lower_bound({region + 1, Key()}));
  }
  /// Forgets the checks and the symbols that were made in a region.
  void forget_region(int region) {
    erase_region(checked_, region);
    erase_region(settled_, region);
  }

  const ExtentList& leaf_shape(int leaf) const { return leaf_shapes_[leaf]; }
  bool is_held_at_one(Scalar extent) const { return extent.as_integer() == 1 || ones_.contains(extent.node()); }
  /// Restricts the variant to the calls in which a shape-derived extent has its current value, and returns that value.
  /// Returns nothing if the extent has no current value, or if no other variant could serve the remaining calls.
  std::optional<std::int64_t> pin(const Extent& extent);

  virtual Scalar bind_at_run_time(Scalar value) = 0;
  /// Returns the number of the check.
  virtual int check_at_run_time(Scalar condition, const Failure& failure) = 0;
  /// Records that the current node's reads of its inputs assume the condition, which the run-time check with this
  /// number tests. The check may have been added for an earlier node.
  virtual void rely_on(int check, Scalar condition) = 0;
  virtual int add_report(const Failure& failure) = 0;

  /// Whether the current call is known to reach the current block.
  bool is_sure_to_run_ = true;

 private:
  void require_expression(Scalar condition, const Failure& failure) final;
  bool decide_expression(Scalar condition) final;
  bool prefer_expression(Scalar condition, Gain gain) final;
  bool may_guard_for_speed() const final;
  void settle_results(std::vector<ExtentList>& shapes) final;
  bool expression_broadcasts(const Extent& from, const Extent& to) final;
  Extent in_this_call(const Extent& extent) final;

  void empty_unfit_rows(const Loop& loop, std::vector<ExtentList>& shapes);
  Scalar leaf_extent(int symbol, const ExtentIdentities& known);
  void guard(Scalar condition);
  /// Returns whether the condition holds in the current call, and makes that answer a guard. If there is no current
  /// call, the condition is taken to hold.
  bool guard_present_answer(Scalar condition);
  /// Whether the condition says only that one of `sound_extents_` is not negative.
  bool asks_for_sound_extent(Scalar condition) const;
  /// The symbol, if the expression is a leaf's extent.
  std::optional<int> as_leaf_extent(Scalar expression) const;

  const VariantRequest& request_;
  StagedVariant& staged_;
  std::vector<ExtentList> leaf_shapes_;
  /// A subgraph adds to those of its caller.
  std::shared_ptr<ExtentIdentities> discovered_ = std::make_shared<ExtentIdentities>();
  bool is_subgraph_ = false;
  std::unordered_set<const codegen::ScalarNode*> ones_;
  /// For the only variant: the extents that cannot be negative in any call that the variant serves.
  std::unordered_set<const codegen::ScalarNode*> sound_extents_;
  /// For the only variant: the conditions that the current shape rule has required, and that no guard covers.
  std::vector<ShapeConditions::Condition> unguarded_;
  /// Set when two extents are about to be required equal. It is the condition that one of them is 1, in which case
  /// another variant would broadcast it.
  Scalar would_broadcast_;
  ShapeConditions shape_conditions_{order(), *this, staged_.pool()};
  std::vector<int> regions_{0};
  /// The conditions that are checked already, each with the number of its check.
  RegionMap<const codegen::ScalarNode*, int> checked_;
  RegionMap<const codegen::ScalarNode*, Scalar> settled_;
};

}  // namespace kroton
