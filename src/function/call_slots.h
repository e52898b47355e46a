#pragma once

// Lets several threads call one function at once. Each call takes a *call slot*, which holds what the call needs to
// itself: a workspace, and a lock set on the function's shared variables.

#include <atomic>
#include <chrono>
#include <memory>

#include "graph/shared/lock_set.h"
#include "runtime/compiled_call.h"
#include "runtime/compiled_function.h"
#include "system/threads.h"

namespace kroton {

/// The memory that one call works in.
struct alignas(codegen::cache_line_bytes) Workspace {
  /// `leaves` are the function's own leaves, which replace those of the graph.
  Workspace(CompiledFunction& code, std::span<const Variable> leaves);

  MemoryTrimmer trimmer;
  CallState state;
  /// Null in FastCompile.
  std::unique_ptr<CompiledCall> native;
};

/// A thread returns to the same slot on each call, and reads only the first cache line of the other slots.
struct CallSlot {
  static constexpr pid_t nobody = -1;

  CallSlot(std::span<const Variable> read, std::span<const Variable> written, LockSet::DeadlockCheck deadlock_check)
      : lock_set(read, written, std::move(deadlock_check)) {}

  CallSlot* next = nullptr;
  /// The last thread that used the slot.
  std::atomic<pid_t> thread = nobody;
  /// The same thread, until `CallSlots::sweep` clears this to learn whether the slot is still in use.
  std::atomic<pid_t> recent_thread = nobody;
  std::atomic<std::chrono::steady_clock::time_point> cleared_at;
  /// The bytes that the slot's workspace holds in large tensors.
  std::atomic<std::int64_t> held_bytes = 0;
  /// Null until it is needed.
  std::shared_ptr<Workspace> workspace;
  alignas(codegen::cache_line_bytes) LockSet lock_set;
  /// Whether another function may have updated a shared variable on the GPU since this slot last fetched the values.
  bool host_may_be_stale = true;
};

/// A function's slots. There are as many as the most calls that have run at once. A slot lasts as long as the function,
/// but its workspace may be freed earlier.
class CallSlots {
 public:
  /// `leaves` are the function's own leaves, which replace those of the graph.
  CallSlots(CompiledFunction& code, std::span<const Variable> leaves);
  CallSlots(const CallSlots&) = delete;
  CallSlots& operator=(const CallSlots&) = delete;
  ~CallSlots();

  /// The caller must then take a `LockSet::Hold` on the slot's lock set.
  CallSlot& reserve() {
    for (CallSlot* slot = first_.load(std::memory_order_acquire); slot != nullptr; slot = slot->next) {
      if (slot->recent_thread.load(std::memory_order_relaxed) == known_thread_id && slot->lock_set.try_reserve())
        return *slot;
    }
    return reserve_another();
  }

  // The caller of the next two functions must hold the slot's lock set.

  Workspace& workspace_of(CallSlot& slot) {
    if (slot.workspace == nullptr) [[unlikely]]
      give_workspace(slot);
    return *slot.workspace;
  }
  /// Frees the memory that this slot and the other slots no longer need. Call it after a call for which
  /// `MemoryTrimmer::count_call` has returned true.
  void trim(CallSlot& slot, bool has_succeeded) noexcept;
  /// From now on `trim` frees nothing.
  void keep_memory() { keeps_memory_ = true; }

 private:
  CallSlot& reserve_another();
  CallSlot& add_reserved_slot();
  void give_workspace(CallSlot& slot);
  /// Frees the workspaces of other slots whose threads have ended, or that have long been idle and hold much memory.
  void sweep(const CallSlot& own);

  CompiledFunction& code_;
  std::span<const Variable> leaves_;
  /// Calls that update a variable run one at a time, so they all use this workspace. Null if the function updates
  /// nothing.
  std::shared_ptr<Workspace> only_workspace_;
  /// A list that only grows.
  std::atomic<CallSlot*> first_ = nullptr;
  std::atomic<bool> keeps_memory_ = false;
};

}  // namespace kroton
