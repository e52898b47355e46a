#include "export/persistent_memory.h"

#include <algorithm>
#include <bit>

#include "codegen/jit.h"
#include "codegen/runtime/thread_pool.h"

namespace kroton {
namespace {

using LeafRole = ExportPlan::LeafRole;

/// The values of the constants and the baked weights, by table slot.
std::map<int, Tensor> known_values(const ExportPlan& plan) {
  std::map<int, Tensor> values;
  int slot = 0;
  for (; slot < std::ssize(plan.leaves); ++slot) {
    if (plan.leaves[slot].role == LeafRole::Baked) values[slot] = plan.value_of(slot).view();
  }
  // The constants' slots follow the leaves' slots.
  for (const Tensor* constant : plan.lowered.constants) {
    values[slot] = constant->view();
    ++slot;
  }
  return values;
}

/// Runs precompute steps in this process, and adds their results to `values`. The steps were scheduled for the target,
/// so the results have the target's layouts and roundings.
void precompute_here(const ExportPlan& plan, std::vector<codegen::Step> steps, std::map<int, Tensor>& values) {
  if (steps.empty()) return;
  const codegen::Program& whole = plan.lowered.program;
  const std::set<int> used = slots_used(whole, steps);
  for (const CachedArray& array : plan.lowered.cached) {
    if (used.contains(array.slot)) values[array.slot] = Tensor::zeros({array.bytes}, DType::UInt8);
  }
  std::vector<void*> table(whole.table_size);
  for (const auto& [slot, value] : values) table[slot] = const_cast<std::byte*>(value.bytes().data());
  Tensor arena = Tensor::zeros({plan.precompute_arena_bytes}, DType::UInt8);
  const auto in_turn = [](void* /*context*/, codegen::Task task, void* frame, std::int64_t count) {
    codegen::parallel_for(1, task, frame, count);
  };
  const codegen::Services services{nullptr, in_turn, nullptr, nullptr};

  std::vector<std::int64_t> symbols(whole.symbol_count);
  const codegen::Program program{whole.buffers, whole.symbol_count, whole.table_size, {}, {}, std::move(steps), {},
                                 whole.effort};
  codegen::NativeCode(program, codegen::host_target("native", 0))
      .run(table.data(), symbols.data(), arena.bytes().data(), &services);
}

}  // namespace

std::int64_t BakedData::add(Bytes bytes) {
  const auto alignment = std::bit_floor(std::clamp<std::size_t>(bytes.size(), 1, codegen::arena_alignment));
  const std::int64_t offset = aligned(std::ssize(bytes_), static_cast<std::int64_t>(alignment));
  bytes_.resize(offset);
  bytes_.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return offset;
}

std::int64_t BakedData::add_text(const std::string& text) {
  const auto [entry, is_new] = texts_.emplace(text, std::ssize(bytes_));
  if (is_new) bytes_.append(text).push_back('\0');
  return entry->second;
}

PersistentMemory::PersistentMemory(const ExportPlan& plan, BakedData& data) {
  const auto is_supplied = [&](int slot) {
    return slot < std::ssize(plan.leaves) && plan.leaves[slot].role == LeafRole::Supplied;
  };
  std::vector<codegen::Step> export_time_steps;
  for (const std::span<const codegen::Step> block : plan.precompute_steps()) {
    const bool reads_supplied_weight = std::ranges::any_of(slots_used(plan.lowered.program, block), is_supplied);
    std::ranges::copy(block, std::back_inserter(reads_supplied_weight ? steps : export_time_steps));
  }
  std::map<int, Tensor> values = known_values(plan);
  precompute_here(plan, std::move(export_time_steps), values);

  const std::set<int> read_by_calls = slots_used(plan.lowered.program, plan.main_steps());
  const std::set<int> read_by_prepare = slots_used(plan.lowered.program, steps);
  for (const auto& [slot, value] : values) {
    if (read_by_calls.contains(slot) || read_by_prepare.contains(slot)) baked[slot] = data.add(value.bytes());
  }

  if (std::ranges::count(plan.leaves, LeafRole::Supplied, &ExportPlan::Leaf::role) == 0) return;
  // The prepared block holds the stamp, then the arrays, and then the arena, which moves up as each array is added.
  arena = stamp_bytes;
  const auto add_prepared = [&](int slot, std::int64_t bytes) {
    prepared[slot] = arena;
    arena += aligned(bytes);
  };
  for (const int slot : read_by_calls) {
    if (is_supplied(slot)) add_prepared(slot, std::ssize(plan.value_of(slot).bytes()));
  }
  for (const CachedArray& array : plan.lowered.cached) {
    if (read_by_prepare.contains(array.slot)) add_prepared(array.slot, array.bytes);
  }
  prepared_bytes = arena + (steps.empty() ? 0 : plan.precompute_arena_bytes) + aligned(1);
}

}  // namespace kroton
