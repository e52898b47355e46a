#pragma once

#include <unordered_set>

#include "analysis/graph_shapes.h"
#include "lower/build/build_stages.h"
#include "lower/build/shape_conditions.h"

namespace kroton {

class Loop;

/// What has been worked out at run time, by the region that did so, which is where it holds.
template <class Key, class Value>
using RegionMap = std::map<std::pair<int, Key>, Value>;

/// Shapes whose extents are expressions of a variant's symbols. What the call at hand decides (which extents are equal,
/// which stretch) becomes a guard; what values decide is left for the subclass to bind and check at run time.
class VariantShapes : public GraphShapes {
 public:
  VariantShapes(const VariantRequest& request, StagedVariant& variant, const ExtentIdentities& known);

  const ExtentIdentities& discovered() const { return discovered_; }
  Extent settle(const Extent& extent) final;

 protected:
  /// While one lives, stages are being added in this region.
  class RegionScope {
   public:
    RegionScope(VariantShapes& shapes, int region) : regions_(shapes.regions_) { regions_.push_back(region); }
    RegionScope(const RegionScope&) = delete;
    RegionScope& operator=(const RegionScope&) = delete;
    ~RegionScope() { regions_.pop_back(); }

   private:
    std::vector<int>& regions_;
  };

  /// `infer`, which also notes what the results' shapes rest on.
  void infer_with_conditions();
  /// Under which a variable of a block that may not run has its shape. It is true in all but the only variant.
  ShapeConditions::Condition shape_condition(int number) { return shape_conditions_.of(number); }

  const VariantRequest& request() const { return request_; }
  int region() const { return regions_.back(); }

  /// Looks in the present region and in those around it.
  template <class Key, class Value>
  const Value* find_in_scope(const RegionMap<Key, Value>& map, const Key& key) const {
    for (const int open : regions_) {
      if (const auto found = map.find({open, key}); found != map.end()) return &found->second;
    }
    return nullptr;
  }

  const ExtentList& leaf_shape(int leaf) const { return leaf_shapes_[leaf]; }
  bool is_held_at_one(Scalar extent) const { return extent.as_integer() == 1 || ones_.contains(extent.node()); }
  /// Makes the variant serve only calls in which an early extent has its present value. Nothing if it has none, or if
  /// no other variant could serve the rest.
  std::optional<std::int64_t> pin(const Extent& extent);

  virtual Scalar bind_at_run_time(Scalar value) = 0;
  /// Returns the number of the check.
  virtual int check_at_run_time(Scalar condition, const Failure& failure) = 0;
  /// The present node reads its inputs as if the condition held, which this or an earlier late check has made sure of.
  virtual void rely_on(int check, Scalar condition) = 0;
  virtual int add_report(const Failure& failure) = 0;

  /// Whether the call at hand is known to come to the present block.
  bool is_sure_to_run_ = true;

 private:
  void require_expression(Scalar condition, const Failure& failure) final;
  bool decide_expression(Scalar condition) final;
  bool prefer_expression(Scalar condition) final;
  void settle_results(std::vector<ExtentList>& shapes) final;
  bool expression_broadcasts(const Extent& from, const Extent& to) final;
  Extent in_this_call(const Extent& extent) final;

  void empty_unfit_rows(const Loop& loop, std::vector<ExtentList>& shapes);
  Scalar leaf_extent(int symbol, const ExtentIdentities& known);
  void guard(Scalar condition);
  /// With no call at hand, the condition is taken to hold.
  bool guard_present_answer(Scalar condition);
  /// Whether it says just that one of `sound_extents_` is not negative.
  bool asks_for_sound_extent(Scalar condition) const;
  /// The symbol, if the expression is a leaf's extent.
  std::optional<int> as_leaf_extent(Scalar expression) const;

  const VariantRequest& request_;
  StagedVariant& staged_;
  std::vector<ExtentList> leaf_shapes_;
  ExtentIdentities discovered_;
  std::unordered_set<const codegen::ScalarNode*> ones_;
  /// For the only variant: the extents that are not negative in any call that it serves, and what the present shape
  /// rule has required without a guard.
  std::unordered_set<const codegen::ScalarNode*> sound_extents_;
  std::vector<ShapeConditions::Condition> unguarded_;
  /// That one of the two extents which are about to be required equal is a 1, and would stretch in another variant.
  Scalar would_broadcast_;
  ShapeConditions shape_conditions_{order(), *this, staged_.pool()};
  std::vector<int> regions_{0};
  /// The conditions that are checked already, each with the number of its check.
  RegionMap<const codegen::ScalarNode*, int> checked_;
  RegionMap<const codegen::ScalarNode*, Scalar> settled_;
};

}  // namespace kroton
