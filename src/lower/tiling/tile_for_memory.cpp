// Tiling for memory. Some intermediate arrays are far larger than the arrays that they come from and lead to: the
// scores of attention, say, or the distances between all pairs of points. This pass puts the kernel that computes such
// an array in one region with the kernels that read it, so that only a block of its rows exists at a time.
//
// If one row is itself too large, as one head's scores are, the region gets a second region inside it, along another
// axis. A reader that cannot join the region, such as a gradient that must wait for the whole loss, gets the array
// computed again in a region of its own.

#include <algorithm>
#include <cmath>
#include <utility>

#include "codegen/cpu/rows.h"
#include "codegen/schedule/cost.h"
#include "lower/passes/large_arrays.h"
#include "lower/passes/passes.h"
#include "lower/passes/region_builder.h"

namespace kroton {
namespace {

using codegen::AxisSet;

/// How far a region looks ahead for the readers of its arrays.
constexpr std::size_t max_lookahead = 256;

/// The divisor of `rows` that is nearest to `wanted`, if one is near, since equal blocks need less code.
std::int64_t even_block(std::int64_t rows, std::int64_t wanted) {
  for (std::int64_t distance = 0; distance <= wanted / 4; ++distance) {
    for (const std::int64_t block : {wanted + distance, wanted - distance}) {
      if (rows % block == 0) return block;
    }
  }
  return wanted;
}

class MemoryTiling {
 public:
  explicit MemoryTiling(StagedVariant& variant) : variant_(variant), large_(variant) {}

  void run() {
    if (large_.empty()) return;
    variant_.rewrite_runs([&](StageList run, StagedVariant::Loops /*loops*/) {
      return tile(large_.recompute_for(std::move(run), 0), {});
    });
    if (large_.has_dropped_any()) variant_.remove_dead_stores();
  }

 private:
  /// Where some stages lie.
  struct Level {
    /// How many regions are around them. Each of those has blocks of one row.
    std::size_t depth = 0;
    /// The large arrays that are needed after those regions.
    std::set<BufferId> escaping{};
  };

  /// A region that could be made from the first `length` of some stages.
  struct Candidate {
    RegionBuilder builder;
    std::size_t length = 0;
    /// How many of its kernels read a large array that it writes, recomputations aside.
    int readers = 0;
  };

  double block_bytes() const { return variant_.options.target.l2_bytes / 4.0; }

  /// The stage's first store to a large array; null if it has none.
  const codegen::Store* large_store(const Stage& stage) const {
    const auto found = std::ranges::find_if(stage.stores(),
                                            [&](const codegen::Store& store) { return large_.contains(store.buffer); });
    return found != stage.stores().end() ? &*found : nullptr;
  }

  StageList tile(StageList stages, const Level& level) {
    StageList tiled;
    for (std::size_t next = 0; next < stages.size();) {
      const std::span<Stage> rest = std::span(stages).subspan(next);
      std::optional<Candidate> best = large_store(rest.front()) != nullptr ? best_region(rest, level) : std::nullopt;
      if (!best) {
        tiled.push_back(std::move(stages[next++]));
        continue;
      }
      const std::vector<BufferId> own = large_arrays_of(*best);
      const std::set<BufferId> whole = stored_whole(*best, rest.subspan(best->length), level);
      RegionBuilder::Result made = best->builder.finish(TiledBlock::Blocking::BySize);
      choose_blocks(*made.region.as<TiledBlock>(), {level.depth, whole});
      // Only now, since the regions inside this one read the arrays themselves.
      for (const BufferId array : own) {
        if (!whole.contains(array)) large_.drop(array);
      }
      std::ranges::move(rest.subspan(best->length), std::back_inserter(made.after));
      stages = large_.recompute_for(std::move(made.after), level.depth);
      next = 0;
      append(tiled, std::move(made.before));
      tiled.push_back(std::move(made.region));
    }
    return tiled;
  }

  /// Tries each axis of the first stage as the row axis. On a tie the outermost axis wins.
  std::optional<Candidate> best_region(std::span<const Stage> stages, const Level& level) {
    std::optional<Candidate> best;
    const Stage& first = stages.front();
    for (const int axis : codegen::axes_in(large_store(first)->offset.axes() & first.kernel()->all_axes())) {
      Candidate tried = grow(stages.first(std::min(stages.size(), max_lookahead)), axis, level);
      if (tried.readers > (best ? best->readers : 0) && is_worthwhile(tried, stages.subspan(tried.length), level))
        best.emplace(std::move(tried));
    }
    return best;
  }

  /// First takes every kernel that could join, to learn which of them the large arrays need. Then takes only those.
  Candidate grow(std::span<const Stage> stages, int axis, const Level& level) {
    const Scalar rows = stages.front().kernel()->extents[axis];
    const auto try_inside = [&](RegionBuilder& builder, std::size_t i) {
      return stages[i].kernel() != nullptr && !has_dynamic_size(variant_, stages[i]) &&
             builder.try_inside(stages[i], i == 0 ? codegen::axis_bit(axis) : ~AxisSet{0});
    };
    const auto reads_large = [&](const RegionBuilder& builder, const Stage& stage) {
      return std::ranges::any_of(
          stage.reads(), [&](BufferId array) { return large_.contains(array) && builder.accesses().writes(array); });
    };

    RegionBuilder trial(variant_, rows, level.depth);
    std::vector<bool> joins(stages.size());
    std::vector<bool> is_needed(stages.size());
    for (std::size_t i = 0; i < stages.size(); ++i) {
      const bool is_reader = reads_large(trial, stages[i]);
      joins[i] = (large_store(stages[i]) != nullptr || !trial.can_go_before(stages[i])) && try_inside(trial, i);
      is_needed[i] = joins[i] && is_reader;
      if (!joins[0]) return {RegionBuilder(variant_, rows, level.depth)};
      if (!joins[i]) trial.put_outside(stages[i]);
    }
    const std::size_t length = mark_sources(stages, joins, is_needed);

    Candidate candidate{RegionBuilder(variant_, rows, level.depth), stages.size()};
    for (std::size_t i = 0; i < length; ++i) {
      const bool is_reader = reads_large(candidate.builder, stages[i]) && !large_.is_recomputation(stages[i]);
      if (is_needed[i] && try_inside(candidate.builder, i)) {
        candidate.readers += is_reader ? 1 : 0;
      } else {
        candidate.builder.put_outside(stages[i]);
      }
    }
    for (const Stage& later : stages.subspan(length)) {
      if (frees_memory(later)) {
        candidate.builder.put_outside(later);
      } else {
        candidate.builder.put_after(later);
      }
    }
    if (!is_needed[0]) candidate.readers = 0;
    return candidate;
  }

  /// Whether the stage reads far more than it writes, as a weight's gradient does. Memory is scarcest during a region,
  /// so such a stage should come before it, and let go of what it reads.
  bool frees_memory(const Stage& stage) {
    const auto bytes_of = [&](const std::set<BufferId>& roots) {
      double bytes = 0;
      for (const BufferId root : roots) bytes += bytes_if_large(variant_, root);
      return bytes;
    };
    return stage.kernel() != nullptr &&
           bytes_of(variant_.roots_read(stage)) >= 8 * bytes_of(variant_.roots_written(stage));
  }

  /// Marks as needed each stage that could join and that a needed stage reads. Returns where the needed stages end.
  std::size_t mark_sources(std::span<const Stage> stages, const std::vector<bool>& joins,
                           std::vector<bool>& is_needed) {
    std::size_t length = 0;
    std::set<BufferId> wanted;
    for (std::size_t i = stages.size(); i-- > 0;) {
      const auto is_wanted = [&](BufferId root) { return wanted.contains(root); };
      is_needed[i] = is_needed[i] || (joins[i] && std::ranges::any_of(variant_.roots_written(stages[i]), is_wanted));
      if (!is_needed[i]) continue;
      wanted.merge(variant_.roots_read(stages[i]));
      length = std::max(length, i + 1);
    }
    return length;
  }

  std::vector<BufferId> large_arrays_of(const Candidate& candidate) const {
    std::vector<BufferId> arrays = candidate.builder.accesses().roots();
    std::erase_if(arrays, [&](BufferId root) {
      return !large_.contains(root) || !candidate.builder.accesses().is_written_by_rows(root);
    });
    return arrays;
  }

  /// Those of the region's large arrays that a later stage reads.
  std::set<BufferId> read_later(const Candidate& candidate, std::span<const Stage> rest, const Level& level) {
    std::set<BufferId> read = level.escaping;
    for (const std::span<const Stage> stages : {std::span(candidate.builder.after()), rest}) {
      for (const Stage& stage : stages) read.merge(variant_.roots_read(stage));
    }
    std::set<BufferId> arrays;
    for (const BufferId array : large_arrays_of(candidate)) {
      if (read.contains(array) || (level.depth == 0 && large_.is_read_in_later_run(array))) arrays.insert(array);
    }
    return arrays;
  }

  bool can_drop(BufferId array, const Level& level) {
    return !level.escaping.contains(array) && large_.is_worth_recomputing(array);
  }

  bool is_worthwhile(const Candidate& candidate, std::span<const Stage> rest, const Level& level) {
    const StageList& inside = candidate.builder.inside();
    const Scalar rows = candidate.builder.rows();
    if (variant_.symbols.if_large(rows) < 2 * min_block_rows(inside, level.depth)) return false;
    const std::set<BufferId> later = read_later(candidate, rest, level);
    const bool drops = std::ranges::any_of(later, [&](BufferId array) { return can_drop(array, level); });
    // With nothing to recompute, one nest does better if the kernels allow it.
    const auto fits = [&](const Stage& stage) {
      return fits_one_nest(*stage.kernel(), variant_.options.target, variant_.estimator());
    };
    if (!drops && level.depth == 0 && std::ranges::all_of(inside, fits)) return false;
    return drops || large_arrays_of(candidate).size() > later.size();
  }

  /// The large arrays that are needed after the region, and cannot be computed again.
  std::set<BufferId> stored_whole(const Candidate& candidate, std::span<const Stage> rest, const Level& level) {
    std::set<BufferId> whole = level.escaping;
    for (const BufferId array : read_later(candidate, rest, level)) {
      if (!can_drop(array, level)) whole.insert(array);
    }
    return whole;
  }

  std::int64_t min_block_rows(const StageList& kernels, std::size_t depth) {
    std::int64_t rows = 1;
    for (const Stage& stage : kernels) {
      Kernel narrowed = *stage.kernel();
      for (const std::optional<int> axis : std::span(stage.row_axes).first(depth))
        narrowed.extents[axis.value()] = variant_.pool().integer(1);
      rows = std::max(rows, codegen::min_block_rows(narrowed, stage.row_axes[depth].value(), variant_.lowered.program,
                                                    variant_.estimator()));
    }
    return rows;
  }

  /// The elements in the widest row of the region's large arrays, within one block of each region around it.
  Scalar row_elements(const TiledBlock& region) const {
    Scalar widest;
    for (const Stage& stage : region.body) {
      const codegen::Store* store = large_store(stage);
      if (store == nullptr) continue;
      AxisSet axes = store->offset.axes() & stage.kernel()->all_axes();
      for (const std::optional<int> axis : stage.row_axes) axes &= ~codegen::axis_bit(axis.value());
      const Scalar row = stage.kernel()->count(axes);
      widest = widest.defined() && !widest.is(row) ? variant_.symbols.named(max(widest, row)) : row;
    }
    return widest;
  }

  void choose_blocks(TiledBlock& region, const Level& level) {
    for (const Stage& stage : region.body) large_.update_producer(stage);
    const int element_bytes = size_of(large_store(region.body.front())->value.dtype());
    const auto block_elements = static_cast<std::int64_t>(block_bytes()) / element_bytes;
    const Scalar row = row_elements(region);
    const std::int64_t min_rows = min_block_rows(region.body, level.depth);
    region.block_rows = max(block_elements / max(row, 1), min_rows);
    const Scalar rows = rows_of(region, level.depth);
    if (rows.is_constant() && region.block_rows.is_constant())
      region.block_rows = row.like(even_block(rows.as_integer().value(), region.block_rows.as_integer().value()));
    // Otherwise narrow rows in one array could make the blocks of another array larger than that whole array.
    if (!region.block_rows.is_constant()) region.block_rows = min(region.block_rows, max(rows, 1));
    const Scalar scratch = scratch_bytes(region, level.depth);

    if (min_rows == 1 && variant_.symbols.if_large(row) > 2 * block_elements) {
      region.block_rows = row.like(1);
      region.body = tile(std::move(region.body), {level.depth + 1, level.escaping});
    }
    Scalar inner_scratch;
    for (Stage& stage : region.body) {
      auto* inner = stage.as<TiledBlock>();
      if (inner == nullptr) continue;
      inner_scratch = inner_scratch.defined() ? inner_scratch + inner->scratch_bytes : inner->scratch_bytes;
      inner->scratch_bytes = {};
    }
    region.scratch_bytes = inner_scratch.defined() ? inner_scratch : scratch;
  }

  /// A block of each large array, a packed copy of each operand that every block multiplies by, and the partial sums.
  Scalar scratch_bytes(const TiledBlock& region, std::size_t depth) {
    Scalar bytes = variant_.pool().integer(0);
    for (const Stage& stage : region.body) {
      const Kernel& kernel = *stage.kernel();
      const int row_axis = stage.row_axes[depth].value();
      AxisSet axes = kernel.all_axes();
      for (const std::optional<int> axis : stage.row_axes) axes &= ~codegen::axis_bit(axis.value());
      const auto row_bytes = [&](Scalar x, AxisSet along) { return kernel.count(along & axes) * size_of(x.dtype()); };
      for (const codegen::Store& store : kernel.stores) {
        const Scalar row = row_bytes(store.value, store.offset.axes());
        if (large_.contains(store.buffer)) bytes = bytes + row * region.block_rows;
        if (!codegen::contains(store.offset.axes(), row_axis)) bytes = bytes + row;
      }
      for (const Scalar load : kernel.kind == Kernel::Kind::Product ? stage.accesses() : std::vector<Scalar>()) {
        if (!codegen::contains(load.axes(), row_axis)) bytes = bytes + row_bytes(load, load.axes());
      }
      bytes = variant_.symbols.named(bytes);
    }
    return bytes;
  }

  StagedVariant& variant_;
  LargeArrays large_;
};

}  // namespace

void tile_for_memory(StagedVariant& variant) {
  if (!variant.options.target.has_gpu) MemoryTiling(variant).run();
}

}  // namespace kroton
