#pragma once

// What each of a function's calls needs to itself, when several threads call at once.

#include <atomic>
#include <chrono>
#include <memory>

#include "function/compiled_call.h"
#include "function/compiled_function.h"
#include "graph/claim.h"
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
struct Seat {
  static constexpr pid_t nobody = -1;

  Seat(std::span<const Variable> read, std::span<const Variable> written, Claim::Objection objection)
      : claim(read, written, std::move(objection)) {}

  Seat* next = nullptr;
  /// The last to use it.
  std::atomic<pid_t> thread = nobody;
  /// The same, until a sweep clears it to learn whether the seat is still in use.
  std::atomic<pid_t> recent_thread = nobody;
  std::atomic<std::chrono::steady_clock::time_point> cleared_at;
  /// By its workspace, in large tensors.
  std::atomic<std::int64_t> held_bytes = 0;
  /// Null until it is needed.
  std::shared_ptr<Workspace> workspace;
  alignas(codegen::cache_line_bytes) Claim claim;
  /// Another function may have updated a variable there.
  bool may_be_behind_gpu = true;
};

/// One for each call that has been under way at once. They last as long as the function, and their workspaces need not.
class Seats {
 public:
  /// The `leaves` stand for the graph's.
  Seats(CompiledFunction& code, std::span<const Variable> leaves);
  Seats(const Seats&) = delete;
  Seats& operator=(const Seats&) = delete;
  ~Seats();

  /// A `Claim::Use` of its claim must follow.
  Seat& reserve() {
    for (Seat* seat = first_.load(std::memory_order_acquire); seat != nullptr; seat = seat->next) {
      if (seat->recent_thread.load(std::memory_order_relaxed) == known_thread_id && seat->claim.try_reserve())
        return *seat;
    }
    return reserve_another();
  }

  // These are for a seat whose claim is in use.

  Workspace& workspace_of(Seat& seat) {
    if (seat.workspace == nullptr) [[unlikely]]
      give_workspace(seat);
    return *seat.workspace;
  }
  /// Gives back what the calls of this seat, and the other seats, no longer need. It follows a call for which the
  /// trimmer says to stop.
  void trim(Seat& seat, bool has_succeeded) noexcept;
  /// From now on nothing is given back.
  void keep_memory() { keeps_memory_ = true; }

 private:
  Seat& reserve_another();
  Seat& add_reserved_seat();
  void give_workspace(Seat& seat);
  void sweep(const Seat& own);

  CompiledFunction& code_;
  std::span<const Variable> leaves_;
  /// Calls that update a variable go one at a time, and so need only this one. Null for a function that updates none.
  std::shared_ptr<Workspace> only_workspace_;
  /// A list that only grows.
  std::atomic<Seat*> first_ = nullptr;
  std::atomic<bool> keeps_memory_ = false;
};

}  // namespace kroton
