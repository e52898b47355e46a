#include "function/call_slots.h"

#include "graph/traversal.h"
#include "ops/effects/effect.h"

namespace kroton {
namespace {

/// How long a live thread may pause between large calls and keep its workspace, while other threads make small calls.
constexpr std::chrono::seconds max_pause{1};

/// The deadlock check of a slot's lock set. It asks every effect to give up, because the other processes may be waiting
/// at any of the effects.
std::exception_ptr give_up_behind(const FunctionGraph& graph, const void* awaited) noexcept try {
  std::exception_ptr first;
  for (const Variable& variable : post_order(graph.results)) {
    const Effect* const effect = as_effect(variable.node());
    const std::exception_ptr error = effect != nullptr ? effect->give_up_behind(awaited) : nullptr;
    if (!first) first = error;
  }
  return first;
} catch (...) {
  return std::current_exception();
}

}  // namespace

Workspace::Workspace(CompiledFunction& code, std::span<const Variable> leaves) : state(code.graph, leaves, trimmer) {
  if (code.variants) native = CompiledCall::make(code.graph, leaves, *code.variants, code.settings, trimmer);
}

CallSlots::CallSlots(CompiledFunction& code, std::span<const Variable> leaves)
    : code_(code),
      leaves_(leaves),
      only_workspace_(code.graph.update_count() > 0 ? std::make_shared<Workspace>(code, leaves) : nullptr) {}

CallSlots::~CallSlots() {
  // A workspace may be the last to hold a variant's code.
  const ScopedLockSet against_fork;
  const CallSlot* slot = first_;
  while (slot != nullptr) {
    const CallSlot* const next = slot->next;
    delete slot;
    slot = next;
  }
  only_workspace_.reset();
}

CallSlot& CallSlots::reserve_another() {
  const pid_t thread = this_thread_id();
  const auto try_reserving = [&](bool must_be_own) -> CallSlot* {
    for (CallSlot* slot = first_; slot != nullptr; slot = slot->next) {
      if (must_be_own && slot->thread != thread) continue;
      if (slot->lock_set.try_reserve()) return slot;
    }
    return nullptr;
  };
  CallSlot* slot = try_reserving(true);
  if (slot == nullptr) slot = try_reserving(false);
  if (slot == nullptr) slot = &add_reserved_slot();
  slot->thread.store(thread, std::memory_order_relaxed);
  slot->recent_thread.store(thread, std::memory_order_relaxed);
  return *slot;
}

CallSlot& CallSlots::add_reserved_slot() {
  const FunctionGraph& graph = code_.graph;
  std::vector<Variable> updated;
  for (int update = 0; update < graph.update_count(); ++update)
    updated.push_back(leaves_[graph.leaf_of_update(update)]);
  auto* const slot = new CallSlot(leaves_.subspan(graph.input_count), updated,
                                  [&graph](const void* awaited) { return give_up_behind(graph, awaited); });
  slot->lock_set.try_reserve();
  // Push the slot onto the list. A failed exchange stores the new head in `slot->next`, ready for the next try.
  slot->next = first_;
  while (!first_.compare_exchange_weak(slot->next, slot)) continue;
  return *slot;
}

void CallSlots::give_workspace(CallSlot& slot) {
  slot.workspace = only_workspace_ ? only_workspace_ : std::make_shared<Workspace>(code_, leaves_);
}

void CallSlots::trim(CallSlot& slot, bool has_succeeded) noexcept try {
  auto& [trimmer, state, native] = *slot.workspace;
  const bool has_review = trimmer.begin_review(has_succeeded);
  if (keeps_memory_ || (code_.variants && code_.variants->is_frozen())) return;
  if (has_review) state.review_memory();
  if (has_review && native) native->review_memory(state);
  if (only_workspace_) return;
  if (slot.held_bytes != trimmer.held_bytes()) slot.held_bytes = trimmer.held_bytes();
  if (trimmer.ends_a_period()) sweep(slot);
} catch (const std::exception&) {
  return;  // The call has committed its updates, so it must not fail now. The memory stays until the next review.
}

void CallSlots::sweep(const CallSlot& own) {
  for (CallSlot* slot = first_; slot != nullptr; slot = slot->next) {
    if (slot == &own || slot->held_bytes == 0) continue;
    const auto now = std::chrono::steady_clock::now();
    if (slot->recent_thread != CallSlot::nobody) {
      slot->cleared_at = now;
      slot->recent_thread = CallSlot::nobody;
      continue;
    }
    // A thread whose calls need about as much memory as this slot's calls keeps that memory, however seldom it calls.
    const bool is_surplus = slot->held_bytes > 2 * own.held_bytes && now - slot->cleared_at.load() > max_pause;
    if (!is_surplus && !has_ended(slot->thread)) continue;
    if (!slot->lock_set.try_reserve()) continue;
    const std::shared_ptr<Workspace> unneeded = std::move(slot->workspace);
    slot->held_bytes = 0;
    slot->lock_set.release();
    if (unneeded) unneeded->trimmer.discard_large_tensors();
  }
}

}  // namespace kroton
