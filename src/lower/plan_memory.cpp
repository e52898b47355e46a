#include <algorithm>
#include <map>
#include <unordered_set>
#include <utility>

#include "codegen/abi.h"
#include "codegen/ir/arithmetic.h"
#include "lower/passes.h"

namespace kroton {
namespace {

using codegen::Buffer;

constexpr std::int64_t largest_on_stack = 128;
constexpr std::int64_t stack_budget = 4096;

std::vector<BufferId> buffers_of(const codegen::Step& step) {
  if (const auto* nest = std::get_if<codegen::Nest>(&step)) return nest->buffers;
  if (const auto* call = std::get_if<codegen::CallOut>(&step)) {
    std::vector<BufferId> buffers;
    for (const codegen::CallOut::Operand& operand : call->operands) buffers.push_back(operand.buffer);
    return buffers;
  }
  const auto* bind = std::get_if<codegen::Bind>(&step);
  const Stage stage = bind != nullptr ? Stage{*bind} : Stage{std::get<codegen::Check>(step)};
  return stage.dependencies();
}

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
        first_late_slot_(program_.table_size),
        uses_(program_.buffers.size()) {
    for (const ResultPlan& result : variant.lowered.results) {
      if (result.is_late) late_result_slots_.insert(result.slot);
    }
  }

  void run() {
    std::vector<codegen::Step> steps = std::exchange(program_.steps, {});
    std::vector<std::vector<BufferId>> starting(steps.size());
    std::vector<std::vector<BufferId>> ending(steps.size());
    for (int i = 0; i < std::ssize(steps); ++i) {
      for (const BufferId id : buffers_of(steps[i])) {
        Use& use = uses_[program_.buffers[id].home];
        if (use.last < 0) starting[i].push_back(program_.buffers[id].home);
        use.last = i;
      }
    }
    for (BufferId id = 0; id < std::ssize(uses_); ++id) {
      if (uses_[id].last >= 0) ending[uses_[id].last].push_back(id);
    }

    for (std::size_t i = 0; i < steps.size(); ++i) {
      for (const BufferId id : starting[i]) place(id);
      program_.steps.push_back(std::move(steps[i]));
      for (const BufferId id : ending[i]) {
        if (uses_[id].blocks != nullptr) uses_[id].blocks->release(uses_[id].block);
      }
    }
    lay_out_arena();
  }

 private:
  struct Use {
    int last = -1;
    Blocks* blocks = nullptr;
    int block = 0;
  };

  /// Keeps expressions short however many blocks there are.
  Scalar named(Scalar value) {
    return value.operands().empty() ? value : variant_.pool().symbol(variant_.symbols.derive(value));
  }

  void place(BufferId id) {
    Buffer& buffer = program_.buffers[id];
    const Scalar bytes = buffer.count * size_of(buffer.dtype);
    if (buffer.storage == Buffer::Storage::Table) {
      if (late_result_slots_.contains(buffer.slot)) program_.steps.emplace_back(codegen::Allocate{buffer.slot, bytes});
      return;
    }
    const std::int64_t fixed_bytes = bytes.as_integer().value_or(largest_on_stack + 1);
    if (program_.effort == codegen::Effort::Full && fixed_bytes <= largest_on_stack && stack_bytes_ < stack_budget) {
      buffer.storage = Buffer::Storage::Stack;
      stack_bytes_ += fixed_bytes;
      return;
    }

    Use& use = uses_[id];
    const bool is_late = variant_.symbols.is_late(bytes);
    use.blocks = is_late ? &late_blocks_ : &arena_blocks_;
    use.block = use.blocks->take(variant_.symbols.estimate(bytes));
    if (is_late) {
      buffer.storage = Buffer::Storage::Table;
      buffer.slot = first_late_slot_ + use.block;
      program_.table_size = std::max(program_.table_size, buffer.slot + 1);
      program_.steps.emplace_back(codegen::Allocate{buffer.slot, bytes});
    } else if (use.block == std::ssize(block_bytes_)) {
      block_bytes_.push_back(bytes);
    } else {
      block_bytes_[use.block] = named(max(block_bytes_[use.block], bytes));
    }
  }

  void lay_out_arena() {
    constexpr auto alignment = static_cast<std::int64_t>(codegen::arena_alignment);
    std::vector<Scalar> offsets{variant_.pool().integer(0)};
    for (const Scalar bytes : block_bytes_)
      offsets.push_back(named(offsets.back() + ceil_div(bytes, alignment) * alignment));
    for (BufferId id = 0; id < std::ssize(uses_); ++id) {
      if (uses_[id].blocks == &arena_blocks_) program_.buffers[id].offset = offsets[uses_[id].block];
    }
    variant_.lowered.arena_bytes_symbol = variant_.symbols.derive(offsets.back());
  }

  StagedVariant& variant_;
  codegen::Program& program_;
  int first_late_slot_;
  std::unordered_set<int> late_result_slots_;
  std::vector<Use> uses_;
  Blocks arena_blocks_;
  Blocks late_blocks_;
  std::vector<Scalar> block_bytes_;
  std::int64_t stack_bytes_ = 0;
};

}  // namespace

void plan_memory(StagedVariant& variant) { MemoryPlan(variant).run(); }

}  // namespace kroton
