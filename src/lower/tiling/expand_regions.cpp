// Expansion of tiling regions into the plain blocks that the scheduler knows:
//
//   parallel for part < parts:                  (if the region has parts)
//     for step < the part's blocks:             (if it is blocked by size)
//       each kernel, narrowed to the block's rows
//       add the block's partial results to the part's totals
//     store the totals
//   combine the parts' partial results
//
// An array that only the region uses shrinks to the size of one block. A region that is to be one nest stays as it is,
// but for the list of such arrays.

#include <algorithm>
#include <utility>

#include "codegen/schedule/nest_builder.h"
#include "codegen/schedule/partial_sums.h"
#include "lower/analysis/lifetimes.h"
#include "lower/analysis/row_access.h"
#include "lower/passes/passes.h"

namespace kroton {
namespace {

using codegen::Combine;
using codegen::PartialSums;
using codegen::Store;
using Blocking = TiledBlock::Blocking;
using Sharing = RowAccesses::Sharing;

/// Calls `change` with each access of the kernel, and has the access go where that says.
void move_accesses(Kernel& kernel, const std::function<std::pair<BufferId, Scalar>(BufferId, Scalar)>& change) {
  const auto move_load = [&](Scalar x) {
    if (!x.accesses_buffer()) return x;
    const auto [array, offset] = change(x.buffer(), x.operand(0));
    return x.pool().load(x.dtype(), array, offset);
  };
  kernel.transform_expressions(codegen::ScalarRewriter(move_load, [](Scalar x) { return x.reads_memory(); }));
  for (Store& store : kernel.stores) std::tie(store.buffer, store.offset) = change(store.buffer, store.offset);
}

void expand_in(StagedVariant& variant, StageList& list);

class Expansion {
 public:
  Expansion(StagedVariant& variant, TiledBlock region)
      : variant_(variant),
        pool_(variant.pool()),
        region_(std::move(region)),
        accesses_(variant, region_, 0),
        rows_(rows_of(region_, 0)),
        parts_(region_.parts.defined() ? variant.symbols.named(region_.parts) : pool_.integer(1)),
        has_parts_(parts_.as_integer() != 1),
        part_(has_parts_ ? pool_.symbol(variant.symbols.add_tile_counter()) : pool_.integer(0)) {
    if (region_.blocking == Blocking::ByParts) {
      // Tiles are chosen for the rows that a part has in the call at hand.
      const Scalar most = ceil_div(rows_, parts_);
      block_rows_ = variant.symbols.named(most, std::max<std::int64_t>(variant.symbols.likely(most).value(), 8));
      block_ = part_;
      return;
    }
    block_rows_ = variant.symbols.named(region_.block_rows);
    // With no rows, one empty block still gives each sum its value.
    const Scalar blocks = variant.symbols.named(max(ceil_div(rows_, block_rows_), 1));
    const codegen::Range own = codegen::even_part(blocks, parts_, part_);
    const bool is_even = (blocks % parts_).as_integer() == 0;
    steps_ = {variant.symbols.add_tile_counter(), is_even ? blocks / parts_ : own.end - own.begin, false};
    block_ = (is_even ? part_ * steps_->count : own.begin) + pool_.symbol(steps_->symbol);
    has_many_blocks_ = blocks.as_integer().value_or(codegen::max_terms_per_total + 1) > codegen::max_terms_per_total;
  }

  StageList run() {
    if (rows_.is_constant()) {
      has_only_full_blocks_ = (rows_ % max(block_rows_, 1)).as_integer() == 0;
      return expand();
    }
    // Blocks of one row are all full, unless there is no row. Then nothing need run, if no sum needs its value.
    const auto is_common = [&](BufferId root) { return accesses_.sharing_of(root) == Sharing::Common; };
    has_only_full_blocks_ = block_rows_.as_integer() == 1 && std::ranges::all_of(accesses_.roots(), is_common);
    if (!has_only_full_blocks_) return expand();
    StageList guarded;
    guarded.push_back({IfBlock{rows_ > 0, expand()}});
    return guarded;
  }

 private:
  StageList expand() {
    StageList stages;
    StageList gathering;
    if (has_parts_) give_parts_own_copies(stages, gathering);
    const auto first_private = static_cast<BufferId>(variant_.arrays.size());
    for_each_kernel([&](Stage& stage) { narrow(stage); });
    shrink_locals();
    StageList body = steps_ ? loop_over_blocks() : expanded(std::move(region_.body));
    if (!has_parts_) return body;

    ParallelBlock parallel{{static_cast<int>(part_.payload()), parts_}, std::move(body), region_.locals};
    parallel.has_large_kernels = region_.blocking == Blocking::BySize;
    for (BufferId id = first_private; id < std::ssize(variant_.arrays); ++id) parallel.private_arrays.push_back(id);
    stages.push_back({std::move(parallel)});
    append(stages, std::move(gathering));
    return stages;
  }

  void for_each_kernel(const std::function<void(Stage&)>& action) {
    for (Stage& child : region_.body) {
      for_each_stage(child, [&](Stage& stage) {
        if (stage.kernel() != nullptr) action(stage);
      });
    }
  }

  StageList expanded(StageList body) {
    expand_in(variant_, body);
    return body;
  }

  PartialSums add_partial_sums(Combine combine, DType dtype, Scalar results, Scalar parts) {
    return {[&](DType own, Scalar count) { return variant_.add_array(own, {.extents = {count}}); }, combine, dtype,
            results, parts};
  }

  /// Whether what the array holds before the region may still count in it.
  bool is_carried_in(BufferId root) {
    for (const Stage* stage : kernels_in(region_)) {
      if (variant_.roots_read(*stage).contains(root)) return true;
      for (const BufferId array : stage->writes()) {
        if (variant_.root_of(array) == root) return variant_.arrays[array].is_pieced;
      }
    }
    return false;
  }

  /// For the partial results, and for what each part repeats.
  void give_parts_own_copies(StageList& handing_out, StageList& gathering) {
    std::map<BufferId, BufferId> copies;
    for (const BufferId root : accesses_.roots()) {
      const Sharing sharing = accesses_.sharing_of(root);
      if (sharing == Sharing::Common) continue;
      const codegen::Buffer whole = variant_.buffer(root);
      const PartialSums own = add_partial_sums(accesses_.combine_of(root), whole.dtype, whole.count, parts_);
      variant_.buffer(own.buffer()).part_stride = own.stride();
      copies.emplace(root, own.buffer());
      if (is_carried_in(root)) {
        // A sum's earlier value must count once, so only the first part gets it.
        const Scalar value = pool_.load(whole.dtype, root, pool_.index(1));
        const Store store{own.buffer(), own.offset(pool_.index(0), pool_.index(1)),
                          sharing == Sharing::Partial ? select(pool_.index(0) == 0, value, 0) : value};
        handing_out.push_back({Kernel{.extents = {parts_, whole.count}, .stores = {store}}});
      }
      if (!accesses_.writes(root) || std::ranges::count(region_.unneeded, root) != 0) continue;
      const Scalar position = pool_.index(0);
      Kernel gather{.extents = {whole.count}, .stores = {{root, position, own.load(pool_.integer(0), position)}}};
      if (sharing == Sharing::Partial) {
        gather.stores.front().combine = accesses_.combine_of(root);
        gather = codegen::combining_kernel(gather, {&own, 1});
      }
      gathering.push_back({std::move(gather)});
    }
    for_each_kernel([&](Stage& stage) {
      move_accesses(*stage.kernel(), [&](BufferId array, Scalar offset) {
        const auto copy = copies.find(variant_.root_of(array));
        return std::pair(copy != copies.end() ? copy->second : array, offset);
      });
    });
  }

  bool is_local(BufferId array) { return std::ranges::count(region_.locals, variant_.root_of(array)) != 0; }

  /// Rows that lie a multiple of a kilobyte apart would crowd into a few sets of the cache, so they get a gap.
  Scalar row_padding(BufferId array, Scalar stride) const {
    const int element_bytes = size_of(variant_.buffer(array).dtype);
    const bool may_collide = (stride * element_bytes % 1024).as_integer().value_or(0) == 0;
    const bool is_innermost =
        std::ranges::all_of(region_.body, [](const Stage& stage) { return stage.kernel() != nullptr; });
    const bool pads = steps_ && is_innermost && block_rows_.as_integer() != 1 && may_collide;
    return pool_.integer(pads ? codegen::cache_line_bytes / element_bytes : 0);
  }

  /// The offset in one block of a local array. `row` is the index of the row within the block.
  Scalar local_offset(const Kernel& kernel, int axis, BufferId array, Scalar offset, Scalar row) {
    const RowLayout layout = row_layout(kernel, axis, offset, variant_.buffer(array).count).value();
    std::vector<Scalar> positions(kernel.rank());
    positions[axis] = pool_.integer(0);
    for (const int outer : layout.outer_axes) positions[outer] = pool_.integer(0);
    Scalar size = layout.stride + row_padding(array, layout.stride);
    Scalar local = codegen::index_replacer(positions)(offset) + row * size;
    size = size * block_rows_;
    for (const int outer : layout.outer_axes) {
      local = local + pool_.index(outer) * size;
      size = size * kernel.extents[outer];
    }
    local_sizes_.emplace(variant_.root_of(array), size);
    return local;
  }

  void narrow(Stage& stage) {
    const std::optional<int> axis = stage.row_axes.front();
    stage.row_axes.erase(stage.row_axes.begin());
    if (!axis) return;
    Kernel& kernel = *stage.kernel();
    if (codegen::contains(kernel.inner, *axis)) reducing_.push_back(&kernel);
    // An axis past the kernel's own stands for the row within the block, while the row axis moves to the block's start.
    const int in_block = kernel.rank();
    move_accesses(kernel, [&](BufferId array, Scalar offset) {
      return std::pair(array,
                       is_local(array) ? local_offset(kernel, *axis, array, offset, pool_.index(in_block)) : offset);
    });
    const Scalar first_row = block_ * block_rows_;
    std::vector<Scalar> positions(kernel.rank() + 1);
    positions[*axis] = pool_.index(*axis) + first_row;
    positions[in_block] = block_rows_.as_integer() == 1 ? pool_.integer(0) : pool_.index(*axis);
    kernel.transform_expressions(codegen::index_replacer(positions));
    kernel.extents[*axis] = has_only_full_blocks_ ? block_rows_ : min(block_rows_, rows_ - first_row);
  }

  void shrink_locals() {
    for (const Stage* stage : kernels_in(region_)) {
      for (const std::vector<BufferId>& arrays : {stage->reads(), stage->writes()}) {
        for (const BufferId array : arrays) {
          if (!is_local(array)) continue;
          const Scalar size = local_sizes_.at(variant_.root_of(array));
          for (const BufferId id : {array, variant_.root_of(array)}) {
            variant_.buffer(id).count = size;
            variant_.arrays[id].extents = {size};
          }
        }
      }
    }
  }

  /// Has each block add its results to totals. `in_block` and `after_blocks` receive the further kernels for that.
  void accumulate(Kernel& kernel, StageList& in_block, StageList& after_blocks) {
    const Scalar results = kernel.count(kernel.outer());
    const Scalar position = kernel.position(kernel.outer());
    const Scalar is_first = pool_.symbol(steps_->symbol) == 0;
    const auto add_totals = [&](Combine combine, DType dtype) {
      return add_partial_sums(combine, has_many_blocks_ ? codegen::total_dtype(combine, dtype) : dtype, results,
                              pool_.integer(1));
    };
    const auto adding = [&](const PartialSums& totals, Scalar own) {
      return Store{totals.buffer(), position,
                   totals.accumulated(totals.load(pool_.integer(0), position), own, is_first)};
    };
    const Kernel original = kernel;
    std::vector<PartialSums> totals;
    if (kernel.kind == Kernel::Kind::Product) {
      totals.push_back(add_totals(Combine::Add, kernel.term.dtype()));
      kernel.stores = {adding(totals.back(), pool_.carried(kernel.term.dtype()))};
    } else {
      Kernel adder = codegen::over_results(kernel);
      for (Store& store : kernel.stores) {
        if (store.combine == Combine::Assign) continue;
        const DType dtype = store.value.dtype();
        totals.push_back(add_totals(store.combine, dtype));
        store = {variant_.add_array(dtype, {.extents = {results}}), position, store.value, store.combine};
        adder.stores.push_back(adding(totals.back(), pool_.load(dtype, store.buffer, position)));
      }
      if (totals.empty()) return;
      in_block.push_back({std::move(adder)});
    }
    after_blocks.push_back({codegen::combining_kernel(original, totals)});
  }

  StageList loop_over_blocks() {
    StageList in_block;
    StageList after_blocks;
    for (Kernel* kernel : reducing_) accumulate(*kernel, in_block, after_blocks);
    LoopBlock loop{.steps = *steps_, .body = expanded(std::move(region_.body)), .commit = {}};
    append(loop.body, std::move(in_block));
    StageList stages;
    stages.push_back({std::move(loop)});
    append(stages, std::move(after_blocks));
    return stages;
  }

  StagedVariant& variant_;
  codegen::ScalarPool& pool_;
  TiledBlock region_;
  RowAccesses accesses_;
  Scalar rows_;
  Scalar parts_;
  bool has_parts_;
  Scalar part_;
  Scalar block_rows_;
  /// The number of the present block, among those of all the parts.
  Scalar block_;
  /// The loop over a part's blocks, if it has one.
  std::optional<codegen::Repeat> steps_;
  bool has_only_full_blocks_ = false;
  /// Whether a float32 total would lose digits over the blocks.
  bool has_many_blocks_ = false;
  /// The kernels that reduce along their row axis.
  std::vector<Kernel*> reducing_;
  /// By root.
  std::map<BufferId, Scalar> local_sizes_;
};

void expand_in(StagedVariant& variant, StageList& list) {
  for (Stage& stage : std::exchange(list, {})) {
    auto* region = stage.as<TiledBlock>();
    if (region != nullptr && region->blocking != Blocking::InOneNest) {
      append(list, Expansion(variant, std::move(*region)).run());
      continue;
    }
    for (StageList* child : stage.children()) expand_in(variant, *child);
    list.push_back(std::move(stage));
  }
}

/// Sorts out the temporaries of each region, while its kernels still cover all of their rows.
void find_locals(StagedVariant& variant, const Lifetimes& lifetimes, StageList& list, std::size_t depth) {
  for (Stage& stage : list) {
    auto* region = stage.as<TiledBlock>();
    for (StageList* child : stage.children())
      find_locals(variant, lifetimes, *child, depth + (region != nullptr ? 1 : 0));
    if (region == nullptr) continue;
    const RowAccesses accesses(variant, *region, depth);
    const Lifetimes::Span span = lifetimes.span_of(stage);
    for (const BufferId root : accesses.roots()) {
      if (variant.buffer(root).storage == codegen::Buffer::Storage::Table) continue;
      if (lifetimes.accesses_of(root).last <= span.last && lifetimes.loop_depth(span.first) == 0)
        region->unneeded.push_back(root);
      if (accesses.is_written_by_rows(root) && span.contains(lifetimes.accesses_of(root)))
        region->locals.push_back(root);
    }
  }
}

}  // namespace

void expand_regions(StagedVariant& variant) {
  bool has_regions = false;
  variant.for_each_stage([&](const Stage& stage) { has_regions = has_regions || stage.as<TiledBlock>() != nullptr; });
  variant.form = StagedVariant::Form::Expanded;
  if (!has_regions) return;
  const Lifetimes lifetimes(variant);
  for (StageList* list : {&variant.precompute, &variant.body}) find_locals(variant, lifetimes, *list, 0);
  expand_in(variant, variant.body);
}

}  // namespace kroton
