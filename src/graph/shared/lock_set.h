#pragma once

// Locks for shared variables, which let several threads call functions at once.
// A *lock set* is the right to read some variables and write others. All its locks are granted together, and lock sets
// that wait long form a queue, so they can neither deadlock nor starve. After use a lock set is *biased* to its last
// user: it stays granted until a conflicting lock set (a *rival*) revokes it, much as a line stays in a core's cache.
// Using a biased lock set again costs one atomic exchange, on memory that no other thread touches.

#include <kroton/variable.h>

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <list>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

namespace kroton {

class LockSet;

/// The lock sets on one variable that are biased, in use or waiting.
struct LockHolders {
  std::list<LockSet*> readers;
  std::list<LockSet*> writers;
};

/// `fork` waits for every lock set that is in use, even an empty one, so that the child finds no work half done.
class LockSet {
 public:
  /// Called when the lock set has waited long for a rival whose thread is paused for `awaited` (see `Pause`). Returning
  /// an error ends the wait, and the error is thrown.
  using DeadlockCheck = std::function<std::exception_ptr(const void* awaited)>;

  /// All the variables must be shared variables. A variable may be in both lists.
  explicit LockSet(std::span<const Variable> read = {}, std::span<const Variable> written = {},
                   DeadlockCheck deadlock_check = {});
  LockSet(const LockSet&) = delete;
  LockSet& operator=(const LockSet&) = delete;
  ~LockSet();

  /// Only one thread at a time may use a lock set. If reserving it succeeds, a `Hold` or `release` must follow.
  bool try_reserve() { return !is_busy_.exchange(true); }
  void release() {
    if (is_revoked_.load(std::memory_order_relaxed)) lock_and_withdraw();
    is_busy_.store(false, std::memory_order_release);
  }

  /// Holds the locks of a reserved lock set until the end of the scope, and then releases the lock set.
  class Hold {
   public:
    /// Waits until the locks are granted. If they never could be, because a callback uses shared variables too, this
    /// throws a GraphError.
    explicit Hold(LockSet& reserved) : lock_set_(reserved), is_reacquired_(lock_set_.is_revoked_) {
      if (is_reacquired_) lock_set_.wait_for_turn();
      lock_set_.outer_ = std::exchange(innermost, &lock_set_);
    }
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;
    ~Hold() {
      innermost = lock_set_.outer_;
      lock_set_.release();
    }

    /// False if the lock set was still biased, which means that nobody has changed its variables since its last use.
    bool is_reacquired() const { return is_reacquired_; }

   private:
    LockSet& lock_set_;
    bool is_reacquired_;
  };

  /// Pauses the call while it runs foreign code that may take any time, such as a callback. The enclosing call must not
  /// have changed anything yet. `fork` does not wait for a paused call.
  class Pause {
   public:
    /// If the code waits for other processes, `awaited` identifies them.
    explicit Pause(const void* awaited = nullptr) { set_paused(true, awaited); }
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause() { set_paused(false, nullptr); }
  };

 private:
  struct Entry {
    LockHolders* holders;
    bool writes;
    /// Owns the list node while the node is not in `holders`, so that locking allocates nothing.
    std::list<LockSet*> parked;
    std::list<LockSet*>::iterator node;

    std::list<LockSet*>& own_list() const { return writes ? holders->writers : holders->readers; }
  };
  struct ForFork {};

  explicit LockSet(ForFork);
  void add_entry(LockHolders& holders, bool writes);

  void wait_for_turn();
  std::unique_lock<std::mutex> lock_in_turn();
  void lock_and_withdraw();
  static void set_paused(bool paused, const void* awaited);
  static void before_fork();
  static void after_fork(bool in_child);

  // The caller of these functions must hold the mutex that guards all lock sets.
  template <class Action>
  void for_each_rival(Action action) const;
  void wait_briefly_for_rivals(std::unique_lock<std::mutex>& lock);
  void enlist();
  void withdraw();
  static bool is_mine(const LockSet& other);
  bool is_held_up_by_a_callback() const;
  bool may_begin(bool is_overdue = false) const;
  bool waits_for_this_thread() const;
  void reject_if_deadlocked();
  void stop_trying();
  const void* awaited_by_a_rival() const;

  static const int fork_handlers;
  /// The lock set that this thread began to use last, and is still using. A callback can nest one inside another.
  static inline thread_local constinit LockSet* innermost = nullptr;

  std::atomic<bool> is_busy_ = false;
  std::atomic<bool> is_revoked_ = true;
  /// The lock set that this thread was already using when it began to use this one.
  LockSet* outer_ = nullptr;

  std::vector<Variable> variables_;
  std::vector<Entry> entries_;
  DeadlockCheck deadlock_check_;
  bool is_for_fork_ = false;
  /// Its place in the order of arrival, or 0 if the lock set is not in its variables' `LockHolders`.
  std::uint64_t ticket_ = 0;
  /// Null unless the lock set is waiting.
  std::condition_variable* wake_ = nullptr;
  /// While this lock set is in use: the nested lock set that its thread is waiting for, if any.
  const LockSet* inner_waiting_ = nullptr;
  bool is_paused_ = false;
  const void* awaited_ = nullptr;
};

/// A lock set for a single use, which is held until the end of the scope.
class ScopedLockSet {
 public:
  explicit ScopedLockSet(std::span<const Variable> read = {}, std::span<const Variable> written = {})
      : lock_set_(read, written), hold_(reserve(lock_set_)) {}

 private:
  /// No other thread knows of a new lock set, so reserving it cannot fail.
  static LockSet& reserve(LockSet& lock_set) {
    lock_set.try_reserve();
    return lock_set;
  }

  LockSet lock_set_;
  LockSet::Hold hold_;
};

/// Guards the few mutable parts of a graph, such as names. Take no other lock while holding this one.
std::unique_lock<std::mutex> lock_annotations();

}  // namespace kroton
