// The memory plan. Buffers whose lifetimes do not overlap take turns in the same block of the arena.

#include <algorithm>
#include <map>
#include <unordered_set>
#include <utility>

#include "codegen/abi.h"
#include "codegen/ir/arithmetic.h"
#include "lower/analysis/lifetimes.h"
#include "lower/schedule/schedule.h"

namespace kroton {
namespace {

using codegen::Buffer;

constexpr std::int64_t max_bytes_on_stack = 128;
constexpr std::int64_t stack_budget = 8192;
/// In steps.
constexpr int long_life = 16;

/// Numbered blocks of memory. One buffer at a time uses a block, and the block is as large as its largest buffer.
class Blocks {
 public:
  /// Takes the smallest free block that is large enough. Failing that, it grows the largest free block. If no block is
  /// free, it adds a new block. So does a buffer that would keep a far larger block from others for long.
  int take(std::int64_t bytes, bool is_long_lived) {
    auto found = free_.lower_bound(bytes);
    if (free_.empty() || (is_long_lived && found != free_.end() && found->first / 2 > bytes)) {
      sizes_.push_back(bytes);
      return static_cast<int>(sizes_.size()) - 1;
    }
    if (found == free_.end()) --found;
    const int block = free_.extract(found).mapped();
    sizes_[block] = std::max(sizes_[block], bytes);
    return block;
  }

  /// Among blocks of equal size, the block that was freed last is taken first, because it is likely to be still in the
  /// cache.
  void release(int block) { free_.emplace_hint(free_.lower_bound(sizes_[block]), sizes_[block], block); }

 private:
  std::vector<std::int64_t> sizes_;
  std::multimap<std::int64_t, int> free_;
};

class MemoryPlan {
 public:
  explicit MemoryPlan(StagedVariant& variant)
      : variant_(variant),
        program_(variant.lowered.program),
        first_dynamic_slot_(program_.table_size),
        places_(program_.buffers.size()) {
    for (const ResultPlan& result : variant.lowered.results) {
      if (result.is_data_dependent) dynamic_result_slots_.insert(result.slot);
    }
  }

  void run() {
    std::vector<codegen::Step> steps = std::exchange(program_.steps, {});
    const Lifetimes lifetimes(variant_, steps);
    std::vector<std::vector<BufferId>> starting(steps.size());
    std::vector<std::vector<BufferId>> ending(steps.size());
    std::unordered_set<BufferId> seen;
    for (const codegen::Step& step : steps) {
      if (const auto* call = std::get_if<codegen::Call>(&step))
        program_.buffers[call->arena].count = variant_.subprograms[call->subprogram].arena_bytes / 8;
      for (const BufferId root : roots_of(step)) {
        if (!seen.insert(root).second) continue;
        const Lifetimes::Span life = lifetimes.live_range(root);
        starting[life.first].push_back(root);
        ending[life.last].push_back(root);
      }
    }

    for (int i = 0; i < std::ssize(steps); ++i) {
      for (const BufferId root : starting[i]) place(root, lifetimes.live_range(root).last - i >= long_life);
      for (const BufferId root : roots_of(steps[i])) allocate_if_needed(root, i, lifetimes);
      program_.steps.push_back(std::move(steps[i]));
      for (const BufferId root : ending[i]) {
        if (places_[root].blocks != nullptr) places_[root].blocks->release(places_[root].block);
      }
    }
    lay_out_arena();
  }

 private:
  struct BufferPlace {
    /// Whether the buffer's size is data-dependent, so that its memory is dynamic.
    bool is_data_dependent = false;
    /// For dynamic memory: the program step before which the memory was last allocated.
    int allocated_at = -1;
    Blocks* blocks = nullptr;
    int block = 0;
  };

  std::vector<BufferId> roots_of(const codegen::Step& step) const {
    std::vector<BufferId> roots = buffers_of(step);
    for (BufferId& id : roots) id = program_.buffers[id].root;
    return roots;
  }

  void allocate_if_needed(BufferId root, int step, const Lifetimes& lifetimes) {
    BufferPlace& placement = places_[root];
    const bool has_memory = placement.allocated_at >= 0 && lifetimes.always_precedes(placement.allocated_at, step);
    if (!placement.is_data_dependent || has_memory) return;
    placement.allocated_at = step;
    const Buffer& buffer = program_.buffers[root];
    program_.steps.emplace_back(codegen::Allocate{buffer.slot, buffer.count * size_of(buffer.dtype)});
  }

  void place(BufferId id, bool is_long_lived) {
    Buffer& buffer = program_.buffers[id];
    BufferPlace& placement = places_[id];
    const Scalar bytes = buffer.count * size_of(buffer.dtype);
    if (buffer.storage == Buffer::Storage::Table) {
      placement.is_data_dependent = !buffer.is_parameter && dynamic_result_slots_.contains(buffer.slot);
      return;
    }
    const std::int64_t fixed_bytes = bytes.as_integer().value_or(max_bytes_on_stack + 1);
    const bool has_stack = program_.effort == codegen::Effort::Full && !variant_.options.target.has_gpu;
    if (has_stack && fixed_bytes <= max_bytes_on_stack && stack_bytes_ < stack_budget) {
      buffer.storage = Buffer::Storage::Stack;
      stack_bytes_ += fixed_bytes;
      return;
    }

    placement.is_data_dependent = variant_.symbols.is_data_dependent(bytes);
    placement.blocks = placement.is_data_dependent ? &dynamic_blocks_ : &arena_blocks_;
    placement.block = placement.blocks->take(variant_.symbols.estimate(bytes), is_long_lived);
    if (placement.is_data_dependent) {
      buffer.storage = Buffer::Storage::Table;
      buffer.slot = first_dynamic_slot_ + placement.block;
      program_.table_size = std::max(program_.table_size, buffer.slot + 1);
    } else if (placement.block == std::ssize(block_bytes_)) {
      block_bytes_.push_back(bytes);
    } else {
      block_bytes_[placement.block] = variant_.symbols.named(max(block_bytes_[placement.block], bytes));
    }
  }

  void lay_out_arena() {
    constexpr auto alignment = static_cast<std::int64_t>(codegen::arena_alignment);
    // This is far more memory than a call is granted, and still too little to overflow.
    constexpr std::int64_t max_bytes = std::int64_t{1} << 62;
    std::vector<Scalar> offsets{variant_.pool().integer(0)};
    for (const Scalar bytes : block_bytes_)
      offsets.push_back(variant_.symbols.named(min(offsets.back() + round_up(bytes, alignment), max_bytes)));
    for (BufferId id = 0; id < std::ssize(places_); ++id) {
      if (places_[id].blocks == &arena_blocks_) program_.buffers[id].offset = offsets[places_[id].block];
    }
    if (variant_.current_subprogram != nullptr) {
      variant_.current_subprogram->arena_bytes = offsets.back();
    } else {
      variant_.lowered.arena_bytes_symbol = variant_.symbols.derive(offsets.back());
    }
  }

  StagedVariant& variant_;
  codegen::Program& program_;
  int first_dynamic_slot_;
  std::unordered_set<int> dynamic_result_slots_;
  std::vector<BufferPlace> places_;
  Blocks arena_blocks_;
  Blocks dynamic_blocks_;
  std::vector<Scalar> block_bytes_;
  std::int64_t stack_bytes_ = 0;
};

}  // namespace

void plan_memory(StagedVariant& variant) {
  MemoryPlan(variant).run();
  variant.form = StagedVariant::Form::Planned;
}

}  // namespace kroton
