#pragma once

// What each of a function's calls needs to itself, when several threads call at once.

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
  /// The `leaves` stand for the graph's.
  Workspace(CompiledFunction& code, std::span<const Variable> leaves);

  MemoryTrimmer trimmer;
  CallState state;
  /// Null in FastCompile.
  std::unique_ptr<CompiledCall> native;
};

/// A thread comes back to the same one, and only reads the others' first cache line.
struct CallSlot {
  static constexpr pid_t nobody = -1;

  CallSlot(std::span<const Variable> read, std::span<const Variable> written, LockSet::DeadlockCheck deadlock_check)
      : lock_set(read, written, std::move(deadlock_check)) {}

  CallSlot* next = nullptr;
  /// The last to use it.
  std::atomic<pid_t> thread = nobody;
  /// The same, until a sweep clears it to learn whether the seat is still in use.
  std::atomic<pid_t> recent_thread = nobody;
  std::atomic<std::chrono::steady_clock::time_point> cleared_at;
  /// By its workspace, in large tensors.
  std::atomic<std::int64_t> held_bytes = 0;
  /// Null until it is needed.
  std::shared_ptr<Workspace> workspace;
  alignas(codegen::cache_line_bytes) LockSet lock_set;
  /// Another function may have updated a variable there.
  bool may_be_behind_gpu = true;
};

/// One for each call that has been under way at once. They last as long as the function, and their workspaces need not.
class CallSlots {
 public:
  /// The `leaves` stand for the graph's.
  CallSlots(CompiledFunction& code, std::span<const Variable> leaves);
  CallSlots(const CallSlots&) = delete;
  CallSlots& operator=(const CallSlots&) = delete;
  ~CallSlots();

  /// A `LockSet::Hold` of its claim must follow.
  CallSlot& reserve() {
    for (CallSlot* slot = first_.load(std::memory_order_acquire); slot != nullptr; slot = slot->next) {
      if (slot->recent_thread.load(std::memory_order_relaxed) == known_thread_id && slot->lock_set.try_reserve())
        return *slot;
    }
    return reserve_another();
  }

  // These are for a seat whose claim is in use.

  Workspace& workspace_of(CallSlot& slot) {
    if (slot.workspace == nullptr) [[unlikely]]
      give_workspace(slot);
    return *slot.workspace;
  }
  /// Gives back what the calls of this seat, and the other seats, no longer need. It follows a call for which the
  /// trimmer says to stop.
  void trim(CallSlot& slot, bool has_succeeded) noexcept;
  /// From now on nothing is given back.
  void keep_memory() { keeps_memory_ = true; }

 private:
  CallSlot& reserve_another();
  CallSlot& add_reserved_slot();
  void give_workspace(CallSlot& slot);
  void sweep(const CallSlot& own);

  CompiledFunction& code_;
  std::span<const Variable> leaves_;
  /// Calls that update a variable go one at a time, and so need only this one. Null for a function that updates none.
  std::shared_ptr<Workspace> only_workspace_;
  /// A list that only grows.
  std::atomic<CallSlot*> first_ = nullptr;
  std::atomic<bool> keeps_memory_ = false;
};

}  // namespace kroton
