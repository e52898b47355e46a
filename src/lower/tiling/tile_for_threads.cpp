// Tiling for threads. A kernel of a few microseconds gains nothing from threads, but a sequence or a loop of such
// kernels does, if the threads divide its rows once for all. That saves a fork and a join for each kernel, and keeps
// each thread's rows in its own cache. The number of parts follows from the extents and never from the number of
// threads, so the results have the same bits on any number of threads.

#include <algorithm>
#include <utility>

#include "codegen/schedule/cost.h"
#include "lower/passes/passes.h"
#include "lower/passes/region_builder.h"

namespace kroton {
namespace {

/// Up to this many parts are made readily. More help only where there are more cores, so they must cost very little.
constexpr std::int64_t few_parts = 8;
constexpr std::int64_t max_parts = 64;
constexpr std::int64_t max_scratch_bytes = 32 << 20;
constexpr std::size_t max_stages = 96;
/// A kernel that takes longer than this in each part would do better with all the threads to itself.
constexpr double max_cycles_per_kernel = 64'000;
constexpr std::int64_t min_rows_per_part = codegen::min_product_rows;

double cycles_of(StagedVariant& variant, const Kernel& kernel) {
  return codegen::likely_cycles(kernel, variant.options.target, variant.estimator());
}

/// A region of small kernels, and what it would gain.
class SmallKernels {
 public:
  SmallKernels(StagedVariant& variant, Scalar rows) : variant_(variant), builder_(variant, rows) {}

  /// Returns false if the region must end before this stage.
  bool take(const Stage& stage) {
    const auto* loop = stage.as<LoopBlock>();
    if (loop != nullptr ? loop->body.size() + loop->commit.size() >= max_stages : !is_movable(stage)) return false;
    if (builder_.stage_count() >= max_stages) return false;
    if (!has_dynamic_size(variant_, stage) && builder_.try_inside(stage)) {
      count_cycles(builder_.inside().back(), loop != nullptr ? estimate(loop->steps.count) : 1);
      return true;
    }
    if (loop != nullptr || builder_.inside().empty()) return false;
    builder_.put_outside(stage);
    return true;
  }

  /// A shape-derived expression, or undefined if dividing does not pay.
  Scalar parts() const {
    const Scalar rows = builder_.rows();
    const double cycles_per_row = cycles_ / estimate(rows);
    if (kernel_runs_ < 2 || cycles_per_row == 0) return {};
    const double gathering = codegen::cycles_per_partial_sum * private_elements();
    const auto affordable_pairs = [&](double work_per_overhead, std::int64_t min_rows) {
      const double cycles_per_part =
          std::max(work_per_overhead * codegen::cycles_per_fork + repeated_cycles_, work_per_overhead * gathering);
      return rows / (2 * std::max(min_rows, static_cast<std::int64_t>(cycles_per_part / cycles_per_row)));
    };
    // Split in two once each part's work is 3 times its overhead, and further at 8 times. Each part packs a product's
    // operands again, so many parts need many rows each.
    const Scalar pairs = max(min(affordable_pairs(3, min_rows_), 1), affordable_pairs(8, min_rows_));
    const Scalar many = min(2 * affordable_pairs(32, std::max(min_rows_, max_parts)), max_parts);
    // Each part but the last gets ceil(rows / parts) rows. These bounds leave at least one row for the last part.
    static_assert(few_parts <= min_rows_per_part + 1);
    const Scalar parts = max(max(min(2 * pairs, few_parts), many), 1);
    return estimate(parts) >= 2 && longest_kernel_ <= estimate(parts) * max_cycles_per_kernel ? parts : Scalar();
  }

  RegionBuilder::Result finish(Scalar parts) { return builder_.finish(TiledBlock::Blocking::ByParts, parts); }

 private:
  double estimate(Scalar extent) const { return static_cast<double>(variant_.symbols.estimate(extent)); }

  /// A stage that can fail keeps its place among the updates.
  bool is_movable(const Stage& stage) const {
    if (const auto* region = stage.as<TiledBlock>()) {
      return region->blocking == TiledBlock::Blocking::InOneNest &&
             std::ranges::all_of(region->body, [&](const Stage& inner) { return is_movable(inner); });
    }
    return !variant_.may_fail(stage) && cycles_of(variant_, *stage.kernel()) <= few_parts * max_cycles_per_kernel;
  }

  /// The elements of the arrays of which each part needs its own copy.
  double private_elements() const {
    double elements = 0;
    for (const BufferId root : builder_.accesses().roots()) {
      if (builder_.accesses().sharing_of(root) != RowAccesses::Sharing::Common)
        elements += estimate(variant_.buffer(root).count);
    }
    return elements;
  }

  void count_cycles(const Stage& taken, double times) {
    // A region that is one nest runs as one kernel.
    if (taken.as<TiledBlock>() != nullptr) kernel_runs_ += times;
    inspect_stages(taken, [&](const Stage& stage) {
      if (stage.kernel() == nullptr) return;
      const std::optional<int> axis = stage.row_axes.front();
      const double cycles = cycles_of(variant_, *stage.kernel());
      if (axis) {
        cycles_ += times * cycles;
        min_rows_ = std::max(min_rows_, codegen::min_contiguous_rows(*stage.kernel(), *axis));
      } else {
        repeated_cycles_ += times * cycles;
      }
      longest_kernel_ = std::max(longest_kernel_, cycles);
      if (stage.row_axes.size() == 1) kernel_runs_ += times;
    });
  }

  StagedVariant& variant_;
  RegionBuilder builder_;
  /// Of the kernels that the parts divide, and of those that each part repeats.
  double cycles_ = 0;
  double repeated_cycles_ = 0;
  double longest_kernel_ = 0;
  double kernel_runs_ = 0;
  std::int64_t min_rows_ = min_rows_per_part;
};

/// The first extent of the largest kernel in the stage. It is undefined unless there are rows enough for two parts.
Scalar likely_rows(StagedVariant& variant, const Stage& first) {
  if (first.as<IfBlock>() != nullptr) return {};
  if (const auto* region = first.as<TiledBlock>()) return likely_rows(variant, region->body.front());
  Scalar rows;
  std::int64_t max_points = 0;
  inspect_stages(first, [&](const Stage& stage) {
    const Kernel* kernel = stage.kernel();
    if (kernel == nullptr || kernel->rank() == 0) return;
    const std::int64_t points = variant.symbols.estimate(kernel->count(kernel->all_axes()));
    if (points <= max_points) return;
    max_points = points;
    rows = kernel->extents[0];
  });
  const bool is_usable = rows.defined() && !variant.symbols.is_data_dependent(rows) &&
                         variant.symbols.estimate(rows) >= 2 * min_rows_per_part;
  return is_usable ? rows : Scalar();
}

/// It leaves the bodies of loops alone, where parts would keep a product's packing from being hoisted out of the loop.
void tile_small_kernels(StagedVariant& variant, StageList& list) {
  StageList stages = std::exchange(list, {});
  for (auto first = stages.begin(); first != stages.end();) {
    if (auto* branch = first->as<IfBlock>()) tile_small_kernels(variant, branch->body);
    const Scalar rows = likely_rows(variant, *first);
    SmallKernels region(variant, rows);
    auto end = first;
    while (rows.defined() && end != stages.end() && region.take(*end)) ++end;
    if (const Scalar parts = end != first ? region.parts() : Scalar(); parts.defined()) {
      RegionBuilder::Result made = region.finish(parts);
      append(list, std::move(made.before));
      list.push_back(std::move(made.region));
      append(list, std::move(made.after));
    } else {
      end = std::max(end, first + 1);
      std::move(first, end, std::back_inserter(list));
    }
    first = end;
  }
}

/// The memory for the sums along a region's rows, of which each part needs its own.
Scalar partial_sum_bytes(StagedVariant& variant, const TiledBlock& region, std::size_t depth) {
  Scalar bytes = variant.pool().integer(0);
  for (const Stage* stage : kernels_in(region)) {
    const Kernel& kernel = *stage->kernel();
    if (codegen::contains(kernel.inner, stage->row_axes[depth].value()))
      bytes =
          variant.symbols.named(bytes + kernel.count(kernel.outer()) * size_of(kernel.stores.front().value.dtype()));
  }
  return bytes;
}

Scalar points_of(const TiledBlock& region) {
  const Kernel& first = *kernels_in(region).front()->kernel();
  return first.count(first.all_axes());
}

/// A part for each block, or as many as the work is worth.
Scalar most_parts(StagedVariant& variant, const TiledBlock& region, std::size_t depth) {
  const double cycles = cycles_of(variant, *kernels_in(region).front()->kernel());
  const Scalar tasks = codegen::affordable_tasks(
      points_of(region), cycles / static_cast<double>(variant.symbols.estimate(points_of(region))));
  return min(tasks, ceil_div(rows_of(region, depth), region.block_rows));
}

/// Whether the region has too few parts for many cores, while one block of its first kernel could keep them busy.
bool has_few_large_blocks(StagedVariant& variant, const TiledBlock& region, Scalar parts) {
  const std::int64_t count = parts.as_integer().value_or(few_parts);
  return count < few_parts &&
         std::ranges::all_of(
             region.body, [](const Stage& stage) { return stage.kernel(); }) &&
         cycles_of(variant, *region.body.front().kernel()) >=
             static_cast<double>(count * 2 * few_parts * codegen::min_parallel_cycles);
}

/// A region that is blocked by size is divided if the parts' own memory stays modest. Otherwise its blocks run one
/// after another, and the threads divide each of its kernels, which are then large.
Scalar parts_for(StagedVariant& variant, const TiledBlock& region) {
  constexpr std::int64_t min_points_per_byte_of_sums = 16;
  const Scalar most = most_parts(variant, region, 0);
  // Three parts would keep one of two threads idle for a third of the time.
  if (most.as_integer() == 3 || has_few_large_blocks(variant, region, most)) return most.like(1);
  const Scalar few = max(min(most & ~1, few_parts), 1);
  // Kroton's own threads each keep their scratch from one part to the next, so that further parts need none.
  const Scalar sums = partial_sum_bytes(variant, region, 0);
  const Scalar fitting =
      max_scratch_bytes / max(variant.options.target.has_own_threads() ? sums : region.scratch_bytes, 1);
  const Scalar many = min(min(most, fitting), points_of(region) / max(sums * min_points_per_byte_of_sums, 1));
  return variant.symbols.named(
      select(region.scratch_bytes * few <= max_scratch_bytes, max(few, many / few_parts * few_parts), 1));
}

/// Gives parts either to the region, or to the regions directly inside it if those can have far more.
void divide_blocks(StagedVariant& variant, TiledBlock& region) {
  const Scalar parts = parts_for(variant, region);
  std::vector<TiledBlock*> inside;
  for (Stage& stage : region.body) {
    if (auto* inner = stage.as<TiledBlock>()) inside.push_back(inner);
  }
  // A part's partial sums would be as large as the results of all the outer blocks together.
  const auto has_far_more = [&](const TiledBlock* inner) {
    return ((most_parts(variant, *inner, 1) >= 2 * max(parts, few_parts)) &
            (partial_sum_bytes(variant, *inner, 1) == 0) & (region.scratch_bytes <= max_scratch_bytes / 2))
               .as_integer() == 1;
  };
  if (variant.options.target.has_own_threads() && !inside.empty() && std::ranges::all_of(inside, has_far_more)) {
    for (TiledBlock* inner : inside) inner->parts = most_parts(variant, *inner, 1);
  } else if (parts.as_integer() != 1) {
    region.parts = parts;
  }
}

}  // namespace

void tile_for_threads(StagedVariant& variant) {
  if (!variant.options.target.has_threads) return;
  variant.for_each_stage([&](Stage& stage) {
    auto* region = stage.as<TiledBlock>();
    // Only the outermost region has a size of scratch.
    if (region != nullptr && region->scratch_bytes.defined()) divide_blocks(variant, *region);
  });
  tile_small_kernels(variant, variant.body);
}

}  // namespace kroton
