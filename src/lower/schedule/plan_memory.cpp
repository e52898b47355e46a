#include <algorithm>
#include <map>
#include <unordered_set>
#include <utility>

#include "codegen/abi.h"
#include "codegen/ir/arithmetic.h"
#include "lower/passes/nesting.h"
#include "lower/passes/passes.h"

namespace kroton {
namespace {

using codegen::Buffer;

constexpr std::int64_t largest_on_stack = 128;
constexpr std::int64_t stack_budget = 8192;

/// Numbered blocks, each used by one buffer at a time and as large as the largest of them.
class Blocks {
 public:
  /// The smallest free block that is large enough, or else the largest, or else a new one.
  int take(std::int64_t bytes) {
    if (free_.empty()) {
      sizes_.push_back(bytes);
      return static_cast<int>(sizes_.size()) - 1;
    }
    auto found = free_.lower_bound(bytes);
    if (found == free_.end()) --found;
    const int block = free_.extract(found).mapped();
    sizes_[block] = std::max(sizes_[block], bytes);
    return block;
  }

  /// Among equals the last to be freed is the first to be taken, while it is still in the cache.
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
        uses_(program_.buffers.size()) {
    for (const ResultPlan& result : variant.lowered.results) {
      if (result.is_data_dependent) dynamic_result_slots_.insert(result.slot);
    }
  }

  void run() {
    std::vector<codegen::Step> steps = std::exchange(program_.steps, {});
    const Nesting nesting = Nesting::of<codegen::End>(steps, std::identity());
    std::vector<std::vector<BufferId>> used(steps.size());
    std::vector<BufferId> by_first_use;
    // Parts go at their own pace, so all that they use is in use from the fork to its end.
    Nesting::Span together{-1, -1};
    for (int i = 0; i < std::ssize(steps); ++i) {
      if (i > together.last) {
        const bool forks = std::holds_alternative<codegen::Fork>(steps[i]);
        together = {i, forks ? i + static_cast<int>(codegen::whole_block(std::span(steps).subspan(i)).size()) - 1 : i};
      }
      for (const BufferId id : buffers_of(steps[i])) {
        Use& use = uses_[used[i].emplace_back(program_.buffers[id].root)];
        if (use.last < 0) by_first_use.push_back(used[i].back());
        use.first = use.last < 0 ? together.first : use.first;
        use.last = together.last;
      }
    }
    std::vector<std::vector<BufferId>> starting(steps.size());
    std::vector<std::vector<BufferId>> ending(steps.size());
    for (const BufferId id : by_first_use) {
      starting[nesting.kept_for(uses_[id].first, uses_[id].last).first].push_back(id);
      ending[nesting.kept_for(uses_[id].last, uses_[id].first).last].push_back(id);
    }

    for (int i = 0; i < std::ssize(steps); ++i) {
      for (const BufferId id : starting[i]) place(id);
      for (const BufferId id : used[i]) {
        Use& use = uses_[id];
        if (!use.is_data_dependent || (use.allocated_at >= 0 && nesting.always_precedes(use.allocated_at, i))) continue;
        use.allocated_at = i;
        const Buffer& buffer = program_.buffers[id];
        program_.steps.emplace_back(codegen::Allocate{buffer.slot, buffer.count * size_of(buffer.dtype)});
      }
      program_.steps.push_back(std::move(steps[i]));
      for (const BufferId id : ending[i]) {
        if (uses_[id].blocks != nullptr) uses_[id].blocks->release(uses_[id].block);
      }
    }
    lay_out_arena();
  }

 private:
  struct Use {
    int first = -1;
    int last = -1;
    /// Whether values decide its size, and the step before which it was last asked for.
    bool is_data_dependent = false;
    int allocated_at = -1;
    Blocks* blocks = nullptr;
    int block = 0;
  };

  /// Keeps expressions short however many blocks there are.
  Scalar named(Scalar value) {
    return value.operands().empty() ? value : variant_.pool().symbol(variant_.symbols.derive(value));
  }

  void place(BufferId id) {
    Buffer& buffer = program_.buffers[id];
    Use& use = uses_[id];
    const Scalar bytes = buffer.count * size_of(buffer.dtype);
    if (buffer.storage == Buffer::Storage::Table) {
      use.is_data_dependent = dynamic_result_slots_.contains(buffer.slot);
      return;
    }
    const std::int64_t fixed_bytes = bytes.as_integer().value_or(largest_on_stack + 1);
    const bool has_stack = program_.effort == codegen::Effort::Full && !variant_.request.target.has_gpu;
    if (has_stack && fixed_bytes <= largest_on_stack && stack_bytes_ < stack_budget) {
      buffer.storage = Buffer::Storage::Stack;
      stack_bytes_ += fixed_bytes;
      return;
    }

    use.is_data_dependent = variant_.symbols.is_data_dependent(bytes);
    use.blocks = use.is_data_dependent ? &dynamic_blocks_ : &arena_blocks_;
    use.block = use.blocks->take(variant_.symbols.estimate(bytes));
    if (use.is_data_dependent) {
      buffer.storage = Buffer::Storage::Table;
      buffer.slot = first_dynamic_slot_ + use.block;
      program_.table_size = std::max(program_.table_size, buffer.slot + 1);
    } else if (use.block == std::ssize(block_bytes_)) {
      block_bytes_.push_back(bytes);
    } else {
      block_bytes_[use.block] = named(max(block_bytes_[use.block], bytes));
    }
  }

  void lay_out_arena() {
    constexpr auto alignment = static_cast<std::int64_t>(codegen::arena_alignment);
    // Far more than a call is granted, and too little to overflow.
    constexpr std::int64_t max_bytes = std::int64_t{1} << 62;
    std::vector<Scalar> offsets{variant_.pool().integer(0)};
    for (const Scalar bytes : block_bytes_)
      offsets.push_back(named(min(offsets.back() + ceil_div(bytes, alignment) * alignment, max_bytes)));
    for (BufferId id = 0; id < std::ssize(uses_); ++id) {
      if (uses_[id].blocks == &arena_blocks_) program_.buffers[id].offset = offsets[uses_[id].block];
    }
    variant_.lowered.arena_bytes_symbol = variant_.symbols.derive(offsets.back());
  }

  StagedVariant& variant_;
  codegen::Program& program_;
  int first_dynamic_slot_;
  std::unordered_set<int> dynamic_result_slots_;
  std::vector<Use> uses_;
  Blocks arena_blocks_;
  Blocks dynamic_blocks_;
  std::vector<Scalar> block_bytes_;
  std::int64_t stack_bytes_ = 0;
};

}  // namespace

void plan_memory(StagedVariant& variant) { MemoryPlan(variant).run(); }

}  // namespace kroton
