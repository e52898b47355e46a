#pragma once

// Builds one tiling region from consecutive stages. Each stage goes inside the region, before it or after it. The
// builder keeps every choice legal, and the passes that use it decide which choices pay.

#include <set>

#include "lower/analysis/row_access.h"

namespace kroton {

class RegionBuilder {
 public:
  /// The region's kernels will have a row axis of this extent. It lies within `depth` other regions.
  RegionBuilder(StagedVariant& variant, Scalar rows, std::size_t depth = 0)
      : variant_(variant), rows_(rows), depth_(depth), accesses_(variant) {}

  /// Takes a kernel, with the first of `axes` that can be its row axis; or a region that is one nest; or a loop of
  /// such stages. If that cannot be done, it returns false and changes nothing.
  bool try_inside(const Stage& stage, codegen::AxisSet axes = ~codegen::AxisSet{0});
  /// Like `try_inside`, but it never splits a product. `accepts`, if given, sees the stage with its row axes, and may
  /// still refuse it.
  bool try_whole(Stage stage, codegen::AxisSet axes, const std::function<bool(const Stage&)>& accepts = {});
  /// Whether the stage can run before the region, and so ahead of all the stages that have been put after it.
  bool can_go_before(const Stage& stage) const;
  void put_before(Stage stage) { before_.push_back(std::move(stage)); }
  void put_after(Stage stage);
  /// Puts it before the region if it can go there, and otherwise after.
  void put_outside(Stage stage);

  Scalar rows() const { return rows_; }
  const RowAccesses& accesses() const { return accesses_; }
  const StageList& inside() const { return inside_; }
  const StageList& after() const { return after_; }
  std::size_t stage_count() const { return before_.size() + inside_.size() + after_.size(); }

  struct Result {
    StageList before;
    /// A `TiledBlock`.
    Stage region;
    StageList after;
  };
  Result finish(TiledBlock::Blocking blocking, Scalar parts = {});

 private:
  bool can_overtake(const Stage& stage) const;
  std::optional<int> find_row_axis(const Stage& stage, codegen::AxisSet axes, RowAccesses& accesses) const;
  bool give_row_axes(Stage& stage, codegen::AxisSet axes, RowAccesses& accesses) const;
  bool give_row_axes_in(LoopBlock& loop, RowAccesses& accesses) const;
  void set_row_axis(Stage& stage, std::optional<int> axis) const;
  bool try_sum_alone(const Stage& stage, codegen::AxisSet axes);

  StagedVariant& variant_;
  Scalar rows_;
  std::size_t depth_;
  RowAccesses accesses_;
  StageList before_;
  StageList inside_;
  StageList after_;
  /// The roots that the stages after the region use.
  std::set<BufferId> read_after_;
  std::set<BufferId> written_after_;
};

/// Whether the stage uses an array, or has an extent, whose size is data-dependent. The parts and the blocks of a
/// region cannot ask for such memory.
bool has_dynamic_size(StagedVariant& variant, const Stage& stage);

}  // namespace kroton
