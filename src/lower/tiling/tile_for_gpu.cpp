// Tiling for a GPU. Kernels that depend on each other only within a row become one launch, in which each block of
// threads takes a few rows through all of them. A softmax then reads its input from memory once, and a recurrent
// network's whole loop is one launch. A loop of small kernels that has no such rows runs in a single block.

#include <algorithm>
#include <utility>

#include "codegen/gpu/schedules.h"
#include "lower/passes/passes.h"
#include "lower/passes/region_builder.h"

namespace kroton {
namespace {

using codegen::AxisSet;

constexpr std::size_t max_stages_in_a_launch = 48;
/// With this many blocks, memory can run at about its full speed.
constexpr std::int64_t min_busy_parts = 48;
/// What a part reads should still be in the cache when its next kernel reads it again.
constexpr std::int64_t max_points_per_part = 1 << 17;

std::int64_t likely(StagedVariant& variant, Scalar extent) {
  return std::max<std::int64_t>(variant.symbols.likely(extent).value_or(variant.symbols.estimate(extent)), 1);
}

std::int64_t points_of(StagedVariant& variant, const Kernel& kernel) {
  return likely(variant, kernel.count(kernel.all_axes()));
}

/// How many rows a block needs for a warp to read whole cache lines. That is more than one if the rows are neighbours
/// in an array of which every point reads its own element.
std::int64_t min_rows_for(const Kernel& kernel, int row_axis) {
  const auto runs_along_rows = [&](Scalar load) {
    return (kernel.long_axes() & ~load.axes()) == 0 && codegen::constant_stride(load.operand(0), row_axis) == 1;
  };
  return std::ranges::any_of(codegen::accesses_of(kernel.expressions()), runs_along_rows) ? codegen::gpu::warp : 1;
}

/// Whether a single block can run the whole loop with no help from the host, and each kernel in it is small.
bool suits_one_block(StagedVariant& variant, const Stage& loop) {
  constexpr int max_kernels = 256;
  int kernels = 0;
  bool suits = !has_dynamic_size(variant, loop);
  inspect_stages(loop, [&](const Stage& stage) {
    if (const Kernel* kernel = stage.kernel()) {
      suits = suits && ++kernels <= max_kernels && codegen::gpu::suits_one_block(*kernel, points_of(variant, *kernel));
    } else if (const auto* bind = stage.as<codegen::Bind>()) {
      // A symbol that holds an element is used only within the loop. Any other is an extent that the loop hands on.
      suits = suits && bind->value.reads_memory();
    } else {
      const bool checks_elements = stage.as<codegen::Check>() != nullptr && !stage.is_barrier();
      suits = suits && (checks_elements || stage.as<LoopBlock>() != nullptr || stage.as<IfBlock>() != nullptr);
    }
  });
  return suits;
}

/// A region whose parts are blocks of threads.
class BlockRegion {
 public:
  /// The rows are those of `kernel` along this axis.
  BlockRegion(StagedVariant& variant, const Kernel& kernel, int axis, bool is_in_loop)
      : variant_(variant), builder_(variant, kernel.extents[axis]) {
    // A loop's steps follow each other, so each should be as short as it can be.
    const std::int64_t points_wanted = is_in_loop ? 256 : 2048;
    const std::int64_t points_per_row = likely(variant, kernel.count(kernel.all_axes() & ~codegen::axis_bit(axis)));
    const std::int64_t min_rows = min_rows_for(kernel, axis);
    parts_ = max(ceil_div(builder_.rows(), std::max(points_wanted / points_per_row, min_rows)), 1);
  }

  /// Returns false if the region must end before this stage.
  bool take(const Stage& stage) {
    const bool is_loop = stage.as<LoopBlock>() != nullptr;
    if (builder_.stage_count() >= max_stages_in_a_launch || (stage.is_barrier() && !is_loop)) return false;
    if (try_inside(stage)) return true;
    if (is_loop || builder_.inside().empty()) return false;
    // A stage that can fail stays ahead of the later stages, which may be updates.
    if (variant_.may_fail(stage) && !builder_.can_go_before(stage)) return false;
    builder_.put_outside(stage);
    return true;
  }

  bool pays() const { return kernels_in_turn_ >= 2 && likely(variant_, parts_) >= 2; }
  RegionBuilder::Result finish() { return builder_.finish(TiledBlock::Blocking::ByParts, parts_); }

 private:
  /// Whether a part's block does its share of the kernel about as fast as a launch would do the whole.
  bool fits(const Stage& stage) const {
    const Kernel& kernel = *stage.kernel();
    const std::int64_t parts = likely(variant_, parts_);
    const std::optional<int> axis = stage.row_axes.front();
    const std::int64_t points = points_of(variant_, kernel);
    if (!axis) return codegen::gpu::suits_one_block(kernel, points);
    const std::int64_t rows_per_part = (likely(variant_, builder_.rows()) - 1) / parts + 1;
    const bool is_small = points / parts <= 1024;
    if (!is_small && min_rows_for(kernel, *axis) > 2 * rows_per_part) return false;
    // A product's blocks would take turns on the multiprocessors, each of them far slower than the library.
    constexpr std::int64_t side_by_side = 128;
    if (kernel.kind == Kernel::Kind::Product)
      return codegen::gpu::suits_one_block(kernel, points / std::min(parts, side_by_side));
    return codegen::gpu::suits_one_block(kernel, points / parts) ||
           (kernel.kind == Kernel::Kind::Loops && parts >= min_busy_parts && points / parts <= max_points_per_part);
  }

  /// The axes that may be a kernel's row axis. A reduction along the rows leaves a copy of its results for each part.
  AxisSet candidates_in(const Kernel& kernel) const {
    constexpr std::int64_t min_points_per_partial = 16;
    const std::int64_t partials = likely(variant_, parts_ * kernel.count(kernel.outer()));
    const bool may_reduce = kernel.kind == Kernel::Kind::Loops && !builder_.inside().empty() &&
                            partials * min_points_per_partial <= points_of(variant_, kernel);
    return may_reduce ? kernel.all_axes() : kernel.outer();
  }

  bool try_inside(const Stage& stage) {
    const bool is_loop = stage.as<LoopBlock>() != nullptr;
    if ((!is_loop && stage.kernel() == nullptr) || has_dynamic_size(variant_, stage)) return false;
    // A kernel that needs nothing of the region can as well run beside it.
    const auto is_touched = [&](BufferId root) { return builder_.accesses().writes(root); };
    if (!builder_.inside().empty() && std::ranges::none_of(variant_.roots_read(stage), is_touched)) return false;
    const auto all_fit = [&](const Stage& taken) {
      bool fit = true;
      inspect_stages(taken, [&](const Stage& one) { fit = fit && (one.kernel() == nullptr || fits(one)); });
      return fit;
    };
    if (!builder_.try_whole(stage, is_loop ? ~AxisSet{0} : candidates_in(*stage.kernel()), all_fit)) return false;
    kernels_in_turn_ += is_loop ? 2 : 1;
    return true;
  }

  StagedVariant& variant_;
  RegionBuilder builder_;
  Scalar parts_;
  int kernels_in_turn_ = 0;
};

/// The region that a stage may begin. Its rows are an outer axis of the stage's largest kernel: in a loop the first,
/// which is usually the batch, and otherwise the one that allows the most parts.
std::optional<BlockRegion> region_from(StagedVariant& variant, const Stage& first) {
  const bool is_loop = first.as<LoopBlock>() != nullptr;
  if (!is_loop && first.kernel() == nullptr) return std::nullopt;
  const Kernel* largest = nullptr;
  inspect_stages(first, [&](const Stage& stage) {
    const Kernel* kernel = stage.kernel();
    if (kernel != nullptr && (largest == nullptr || points_of(variant, *kernel) > points_of(variant, *largest)))
      largest = kernel;
  });
  if (largest == nullptr || largest->outer() == 0 || has_dynamic_size(variant, first)) return std::nullopt;
  // Only a reduction, or a product that is followed by one, keeps later kernels from fusing with it.
  if (!is_loop && largest->inner == 0) return std::nullopt;
  const std::vector<int> axes = codegen::axes_in(largest->outer());
  const auto parts_along = [&](int axis) {
    return likely(variant, largest->extents[axis]) / min_rows_for(*largest, axis);
  };
  const bool takes_first = is_loop || largest->kind == Kernel::Kind::Product;
  return BlockRegion(variant, *largest, takes_first ? axes.front() : std::ranges::max(axes, {}, parts_along), is_loop);
}

void tile_list(StagedVariant& variant, StageList& list) {
  StageList pending = std::exchange(list, {});
  for (auto first = pending.begin(); first != pending.end();) {
    std::optional<BlockRegion> region = region_from(variant, *first);
    auto end = first;
    while (region && end != pending.end() && region->take(*end)) ++end;
    if (!region || !region->pays()) {
      if (first->as<LoopBlock>() == nullptr || !suits_one_block(variant, *first)) {
        for (StageList* child : first->children()) tile_list(variant, *child);
      }
      list.push_back(std::move(*first++));
      continue;
    }
    RegionBuilder::Result made = region->finish();
    append(list, std::move(made.before));
    list.push_back(std::move(made.region));
    // The stages that were put off may begin regions of their own.
    first = std::move_backward(made.after.begin(), made.after.end(), end);
  }
}

void fork_loops_in(StagedVariant& variant, StageList& list) {
  for (Stage& stage : list) {
    if (stage.as<LoopBlock>() != nullptr && suits_one_block(variant, stage)) {
      ParallelBlock block{{variant.symbols.add_tile_counter(), variant.pool().integer(1)}, {}};
      block.body.push_back(std::move(stage));
      stage = {std::move(block)};
    } else if (stage.as<ParallelBlock>() == nullptr) {
      for (StageList* child : stage.children()) fork_loops_in(variant, *child);
    }
  }
}

}  // namespace

void tile_for_gpu(StagedVariant& variant) {
  if (variant.options.target.has_gpu) tile_list(variant, variant.body);
}

void fork_small_loops(StagedVariant& variant) {
  if (variant.options.target.has_gpu && variant.options.control.is_enabled(splitting_name))
    fork_loops_in(variant, variant.body);
}

}  // namespace kroton
