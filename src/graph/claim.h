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

class Claim;

/// The claims on one variable that stand, are in use, or wait.
struct Claimants {
  std::list<Claim*> readers;
  std::list<Claim*> writers;
};

/// `fork` waits for every claim in use, even one on no variable, so that the child finds nothing half done.
class Claim {
 public:
  /// Is asked when the claim has waited long for one whose thread is paused for `awaited`. An error ends the wait.
  using Objection = std::function<std::exception_ptr(const void* awaited)>;

  /// The variables are shared ones, and may be in both lists.
  explicit Claim(std::span<const Variable> read = {}, std::span<const Variable> written = {}, Objection objection = {});
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim();

  /// One thread at a time uses a claim. If this succeeds, a `Use` or `release` must follow.
  bool try_reserve() { return !is_busy_.exchange(true); }
  void release() {
    if (is_revoked_.load(std::memory_order_relaxed)) give_way();
    is_busy_.store(false, std::memory_order_release);
  }

  class Use {
   public:
    /// Waits for its turn. If that could never come, because a callback uses variables too, it is a GraphError.
    explicit Use(Claim& reserved) : claim_(reserved), is_renewed_(claim_.is_revoked_) {
      if (is_renewed_) claim_.wait_for_turn();
      claim_.outer_ = std::exchange(innermost, &claim_);
    }
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use() {
      innermost = claim_.outer_;
      claim_.release();
    }

    /// If not, no one has changed the variables since the claim's last use.
    bool is_renewed() const { return is_renewed_; }

   private:
    Claim& claim_;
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
    Claimants* claimants;
    bool writes;
    /// Holds its node while that is not among the claimants, so that claiming allocates nothing.
    std::list<Claim*> spare;
    std::list<Claim*>::iterator node;

    std::list<Claim*>& own_list() const { return writes ? claimants->writers : claimants->readers; }
  };
  struct ForFork {};

  explicit Claim(ForFork);
  void add_entry(Claimants& claimants, bool writes);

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
  static bool is_mine(const Claim& other);
  bool is_held_up_by_a_callback() const;
  bool may_begin(bool is_overdue = false) const;
  bool waits_for_this_thread() const;
  void refuse_if_hopeless();
  void stop_trying();
  const void* awaited_by_a_rival() const;

  static const int fork_handlers;
  static inline thread_local constinit Claim* innermost = nullptr;

  std::atomic<bool> is_busy_ = false;
  std::atomic<bool> is_revoked_ = true;
  /// The claim that this thread was using when it began to use this one.
  Claim* outer_ = nullptr;

  std::vector<Variable> variables_;
  std::vector<Entry> entries_;
  Objection objection_;
  bool is_for_fork_ = false;
  /// 0 unless it is among the claimants.
  std::uint64_t ticket_ = 0;
  /// Not null while it waits.
  std::condition_variable* wake_ = nullptr;
  /// While it is in use, the claim that its thread waits for, if any.
  const Claim* inner_waiting_ = nullptr;
  bool is_paused_ = false;
  const void* awaited_ = nullptr;
};

/// A claim for one use, from now to the end of the scope.
class ScopedClaim {
 public:
  explicit ScopedClaim(std::span<const Variable> read = {}, std::span<const Variable> written = {})
      : claim_(read, written), use_((claim_.try_reserve(), claim_)) {}

 private:
  Claim claim_;
  Claim::Use use_;
};

/// Guards the little that can change about a graph, such as names. Nothing else may be locked under it.
std::unique_lock<std::mutex> lock_annotations();

}  // namespace kroton
