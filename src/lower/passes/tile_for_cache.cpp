// Tiling for the cache. A softmax is three kernels over the same rows. Run one after another, each kernel would fetch
// the rows from memory again. In a region that is one nest, a block of rows goes through all three while it is in the
// first-level cache.

#include <algorithm>
#include <deque>
#include <ranges>

#include "codegen/cpu/rows.h"
#include "lower/passes/passes.h"
#include "lower/passes/region_builder.h"

namespace kroton {
namespace {

constexpr std::size_t max_kernels = 16;
/// How many other stages a region may put off while it looks for a further kernel.
constexpr std::size_t max_postponed = 16;

class CacheTiling {
 public:
  explicit CacheTiling(StagedVariant& variant) : variant_(variant), is_update_(variant.update_roots()) {}

  StageList tile(StageList run) {
    StageList tiled;
    std::deque<Stage> pending(std::make_move_iterator(run.begin()), std::make_move_iterator(run.end()));
    while (!pending.empty()) {
      std::optional<RegionBuilder::Result> made = is_eligible(pending.front()) ? take_region(pending) : std::nullopt;
      if (!made) {
        tiled.push_back(std::move(pending.front()));
        pending.pop_front();
        continue;
      }
      append(tiled, std::move(made->before));
      tiled.push_back(without_region_if_alone(std::move(made->region)));
      std::ranges::move(std::views::reverse(made->after), std::front_inserter(pending));
    }
    return tiled;
  }

 private:
  static Stage without_region_if_alone(Stage stage) {
    StageList& body = stage.as<TiledBlock>()->body;
    if (body.size() > 1) return stage;
    body.front().row_axes.clear();
    return std::move(body.front());
  }

  bool writes_update(const Stage& stage) const {
    return std::ranges::any_of(stage.writes(), [&](BufferId array) { return is_update_[variant_.root_of(array)]; });
  }

  /// An update stays on its own, where it can go in place.
  bool is_eligible(const Stage& stage) const {
    return stage.kernel() != nullptr && !writes_update(stage) &&
           fits_one_nest(*stage.kernel(), variant_.options.target, variant_.estimator());
  }

  /// The arrays of which the stage reads a different part for each row.
  static std::vector<BufferId> read_by_rows(const Stage& stage) {
    std::vector<BufferId> arrays;
    for (const Scalar load : stage.accesses()) {
      if (codegen::contains(load.axes(), 0)) arrays.push_back(load.buffer());
    }
    return arrays;
  }

  /// Takes the first stage, and as many of those behind it as make a region with it.
  std::optional<RegionBuilder::Result> take_region(std::deque<Stage>& pending) {
    RegionBuilder builder(variant_, pending.front().kernel()->extents[0]);
    // A further kernel gains only if it reads rows that the region has brought into the cache.
    std::set<BufferId> in_cache;
    const auto try_inside = [&](const Stage& stage) {
      const std::vector<BufferId> rows = read_by_rows(stage);
      const bool gains = std::ranges::any_of(rows, [&](BufferId array) { return in_cache.contains(array); });
      if (!(gains || builder.inside().empty()) || !builder.try_inside(stage, codegen::axis_bit(0))) return false;
      in_cache.insert(rows.begin(), rows.end());
      for (const BufferId array : stage.writes()) in_cache.insert(array);
      return true;
    };
    if (!try_inside(pending.front())) return std::nullopt;
    pending.pop_front();

    for (; !pending.empty() && builder.after().size() < max_postponed; pending.pop_front()) {
      Stage& stage = pending.front();
      const bool is_candidate = is_eligible(stage);
      if (is_candidate && builder.inside().size() < max_kernels && try_inside(stage)) continue;
      // An update stays late, and a kernel over other rows may start a region of its own.
      if (is_candidate || writes_update(stage)) {
        builder.put_after(std::move(stage));
      } else {
        builder.put_outside(std::move(stage));
      }
    }
    return builder.finish(TiledBlock::Blocking::InOneNest);
  }

  StagedVariant& variant_;
  std::vector<bool> is_update_;
};

}  // namespace

void tile_for_cache(StagedVariant& variant) {
  if (variant.options.target.has_gpu) return;
  CacheTiling tiling(variant);
  variant.rewrite_runs([&](StageList run, bool /*is_in_loop*/) { return tiling.tile(std::move(run)); });
}

}  // namespace kroton
