// Tiling for the cache. A softmax is three kernels over the same rows. Run one after another, each kernel would fetch
// the rows from memory again. In a region that is one nest, a block of rows goes through all three while it is in the
// first-level cache. Rows that are too long for that, or whose length is free, go in a region that is blocked by size.

#include <algorithm>
#include <deque>
#include <ranges>

#include "codegen/cpu/rows.h"
#include "codegen/schedule/cost.h"
#include "lower/analysis/overwriting.h"
#include "lower/passes/passes.h"
#include "lower/passes/region_builder.h"

namespace kroton {
namespace {

constexpr std::size_t max_kernels = 16;
/// How many other stages a region may put off while it looks for a further kernel.
constexpr std::size_t max_postponed = 16;
/// In second-level caches. Threads keep the rows of a smaller array in their own caches without a region.
constexpr std::int64_t min_size_for_long_rows = 8;
constexpr std::int64_t min_long_rows = 16;

using Blocking = TiledBlock::Blocking;

Scalar row_points(const Kernel& kernel) { return kernel.count(kernel.all_axes() & ~codegen::axis_bit(0)); }

/// On its own, such a map fills each vector from several rows. In one nest it would store each lane apart.
bool is_map_of_short_rows(const Stage& stage) {
  constexpr std::int64_t max_width = 8;
  const Kernel& kernel = *stage.kernel();
  return kernel.inner == 0 && kernel.rank() > 1 &&
         kernel.extents.back().as_integer().value_or(max_width + 1) <= max_width;
}

class CacheTiling {
 public:
  explicit CacheTiling(StagedVariant& variant) : variant_(variant), is_update_(variant.update_roots()) {}

  StageList tile(StageList run) {
    StageList tiled;
    std::deque<Stage> pending(std::make_move_iterator(run.begin()), std::make_move_iterator(run.end()));
    while (!pending.empty()) {
      const Blocking blocking = begins_long_rows(pending.front()) ? Blocking::BySize : Blocking::InOneNest;
      std::optional<RegionBuilder::Result> made =
          is_eligible(pending.front(), blocking) ? take_region(pending, blocking) : std::nullopt;
      if (!made) {
        tiled.push_back(std::move(pending.front()));
        pending.pop_front();
        continue;
      }
      append(tiled, std::move(made->before));
      append(tiled, finished(std::move(made->region)));
      std::ranges::move(std::views::reverse(made->after), std::front_inserter(pending));
    }
    return tiled;
  }

 private:
  std::int64_t estimate(Scalar extent) const { return variant_.symbols.estimate(extent); }
  /// Counts each point as a float32.
  std::int64_t points_in_cache() const { return variant_.options.target.l2_bytes / size_of(DType::Float32); }

  bool is_large(const Stage& stage) const {
    const Kernel& kernel = *stage.kernel();
    return estimate(kernel.count(kernel.all_axes())) >= min_size_for_long_rows * points_in_cache();
  }

  bool begins_long_rows(const Stage& stage) const {
    return is_eligible(stage, Blocking::BySize) && !is_eligible(stage, Blocking::InOneNest) && is_large(stage) &&
           estimate(stage.kernel()->extents[0]) >= min_long_rows;
  }

  /// The region, or only its kernels if no two of them would share their rows.
  StageList finished(Stage stage) const {
    TiledBlock& region = *stage.as<TiledBlock>();
    const auto counts = [&](const Stage& one) { return region.blocking == Blocking::InOneNest || is_large(one); };
    if (std::ranges::count_if(region.body, counts) < 2 || std::ranges::all_of(region.body, is_map_of_short_rows)) {
      for (Stage& kernel : region.body) kernel.row_axes.clear();
      return std::move(region.body);
    }
    if (region.blocking == Blocking::BySize) choose_blocks(region);
    StageList alone;
    alone.push_back(std::move(stage));
    return alone;
  }

  std::int64_t min_block_rows(const Stage& stage) const {
    return is_large(stage) ? codegen::min_block_rows(*stage.kernel(), 0, variant_.lowered.program, variant_.estimator())
                           : 1;
  }

  void choose_blocks(TiledBlock& region) const {
    const Kernel& first = *region.body.front().kernel();
    std::int64_t min_rows = 1;
    for (const Stage& stage : region.body) min_rows = std::max(min_rows, min_block_rows(stage));
    const Scalar fitting = max(points_in_cache() / 4 / max(row_points(first), 1), min_rows);
    region.block_rows = min(fitting, max(first.extents[0], 1));
    region.scratch_bytes = region.block_rows * row_points(first) * (size_of(DType::Float32) * std::ssize(region.body));
  }

  bool writes_update(const Stage& stage) const {
    return std::ranges::any_of(stage.writes(), [&](BufferId array) { return is_update_[variant_.root_of(array)]; });
  }

  /// An update stays on its own, where it can go in place.
  bool is_eligible(const Stage& stage, Blocking blocking) const {
    const Kernel* const kernel = stage.kernel();
    if (kernel == nullptr || writes_update(stage)) return false;
    // A plain copy is about to vanish.
    if (kernel->stores.size() == 1 && is_plain_copy(*kernel, kernel->stores.front())) return false;
    if (blocking == Blocking::InOneNest) return fits_one_nest(*kernel, variant_.options.target, variant_.estimator());
    return kernel->kind == Kernel::Kind::Loops && kernel->rank() > 0 && !has_dynamic_size(variant_, stage) &&
           estimate(row_points(*kernel)) * min_block_rows(stage) <= points_in_cache();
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
  std::optional<RegionBuilder::Result> take_region(std::deque<Stage>& pending, Blocking blocking) {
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
      const bool is_candidate = is_eligible(stage, blocking);
      if (is_candidate && builder.inside().size() < max_kernels && try_inside(stage)) continue;
      // An update stays late, and a kernel over other rows may start a region of its own.
      if (is_candidate || writes_update(stage)) {
        builder.put_after(std::move(stage));
      } else {
        builder.put_outside(std::move(stage));
      }
    }
    return builder.finish(blocking);
  }

  StagedVariant& variant_;
  std::vector<bool> is_update_;
};

}  // namespace

void tile_for_cache(StagedVariant& variant) {
  if (variant.options.target.has_gpu) return;
  CacheTiling tiling(variant);
  variant.rewrite_runs([&](StageList run, StagedVariant::Loops /*loops*/) { return tiling.tile(std::move(run)); });
}

}  // namespace kroton
