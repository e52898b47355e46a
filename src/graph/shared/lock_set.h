#pragma once

// How threads take turns with shared variables.
//
// A claim is the right to read some variables and write others. All of it is granted at once, and those that wait long
// form a queue, so claims cannot deadlock and none starves. It *stands* after use until a conflicting one revokes it,
// as a line stays in a core's cache: using it again costs one atomic exchange, on memory that no other thread touches.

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

/// The claims on one variable that stand, are in use, or wait.
struct LockHolders {
  std::list<LockSet*> readers;
  std::list<LockSet*> writers;
};

/// `fork` waits for every claim in use, even one on no variable, so that the child finds nothing half done.
class LockSet {
 public:
  /// Is asked when the claim has waited long for one whose thread is paused for `awaited`. An error ends the wait.
  using DeadlockCheck = std::function<std::exception_ptr(const void* awaited)>;

  /// The variables are shared ones, and may be in both lists.
  explicit LockSet(std::span<const Variable> read = {}, std::span<const Variable> written = {},
                   DeadlockCheck deadlock_check = {});
  LockSet(const LockSet&) = delete;
  LockSet& operator=(const LockSet&) = delete;
  ~LockSet();

  /// One thread at a time uses a claim. If this succeeds, a `Hold` or `release` must follow.
  bool try_reserve() { return !is_busy_.exchange(true); }
  void release() {
    if (is_revoked_.load(std::memory_order_relaxed)) give_way();
    is_busy_.store(false, std::memory_order_release);
  }

  class Hold {
   public:
    /// Waits for its turn. If that could never come, because a callback uses variables too, it is a GraphError.
    explicit Hold(LockSet& reserved) : lock_set_(reserved), is_renewed_(lock_set_.is_revoked_) {
      if (is_renewed_) lock_set_.wait_for_turn();
      lock_set_.outer_ = std::exchange(innermost, &lock_set_);
    }
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;
    ~Hold() {
      innermost = lock_set_.outer_;
      lock_set_.release();
    }

    /// If not, no one has changed the variables since the claim's last use.
    bool is_renewed() const { return is_renewed_; }

   private:
    LockSet& lock_set_;
    bool is_renewed_;
  };

  /// For code that is not Kroton's, and may take any time, within a call that has changed nothing yet.
  /// `fork` does not wait for such a call.
  class Pause {
   public:
    /// `awaited` stands for the other processes that it waits for, if it does.
    explicit Pause(const void* awaited = nullptr) { set_paused(true, awaited); }
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause() { set_paused(false, nullptr); }
  };

 private:
  struct Entry {
    LockHolders* holders;
    bool writes;
    /// Holds its node while that is not among the claimants, so that claiming allocates nothing.
    std::list<LockSet*> spare;
    std::list<LockSet*>::iterator node;

    std::list<LockSet*>& own_list() const { return writes ? holders->writers : holders->readers; }
  };
  struct ForFork {};

  explicit LockSet(ForFork);
  void add_entry(LockHolders& holders, bool writes);

  void wait_for_turn();
  std::unique_lock<std::mutex> lock_in_turn();
  void give_way();
  static void set_paused(bool paused, const void* awaited);
  static void before_fork();
  static void after_fork(bool in_child);

  // These need the lock.
  template <class Action>
  void for_each_rival(Action action) const;
  void try_for_a_gap(std::unique_lock<std::mutex>& lock);
  void enlist();
  void withdraw();
  static bool is_mine(const LockSet& other);
  bool is_held_up_by_a_callback() const;
  bool may_begin(bool is_overdue = false) const;
  bool waits_for_this_thread() const;
  void refuse_if_hopeless();
  void stop_trying();
  const void* awaited_by_a_rival() const;

  static const int fork_handlers;
  static inline thread_local constinit LockSet* innermost = nullptr;

  std::atomic<bool> is_busy_ = false;
  std::atomic<bool> is_revoked_ = true;
  /// The claim that this thread was using when it began to use this one.
  LockSet* outer_ = nullptr;

  std::vector<Variable> variables_;
  std::vector<Entry> entries_;
  DeadlockCheck deadlock_check_;
  bool is_for_fork_ = false;
  /// 0 unless it is among the claimants.
  std::uint64_t ticket_ = 0;
  /// Not null while it waits.
  std::condition_variable* wake_ = nullptr;
  /// While it is in use, the claim that its thread waits for, if any.
  const LockSet* inner_waiting_ = nullptr;
  bool is_paused_ = false;
  const void* awaited_ = nullptr;
};

/// A claim for one use, from now to the end of the scope.
class ScopedLockSet {
 public:
  explicit ScopedLockSet(std::span<const Variable> read = {}, std::span<const Variable> written = {})
      : lock_set_(read, written), use_((lock_set_.try_reserve(), lock_set_)) {}

 private:
  LockSet lock_set_;
  LockSet::Hold use_;
};

/// Guards the little that can change about a graph, such as names. Nothing else may be locked under it.
std::unique_lock<std::mutex> lock_annotations();

}  // namespace kroton
