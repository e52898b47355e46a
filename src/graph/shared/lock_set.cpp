#include "graph/shared/lock_set.h"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <memory>
#include <thread>

#include "graph/diagnostics.h"
#include "graph/shared/shared_value.h"
#include "graph/traversal.h"

namespace kroton {
namespace {

struct Locks {
  /// Guards every `LockHolders`, and every member of a lock set that is not atomic.
  std::mutex lock_sets;
  std::mutex annotations;
  /// Represents the process itself. Every lock set is a reader of it, and `fork` is a writer.
  LockHolders process;
  std::uint64_t tickets = 0;
};

/// Never destroyed, so that a function in a static variable can be used after other statics are destroyed.
Locks& locks() {
  static auto* const only = new Locks;
  return *only;
}

thread_local std::unique_ptr<LockSet> lock_set_for_fork;

}  // namespace

const int LockSet::fork_handlers = pthread_atfork(before_fork, [] { after_fork(false); }, [] { after_fork(true); });

LockSet::LockSet(std::span<const Variable> read, std::span<const Variable> written, DeadlockCheck deadlock_check)
    : deadlock_check_(std::move(deadlock_check)) {
  entries_.reserve(1 + read.size() + written.size());
  add_entry(locks().process, false);
  VariableSet seen;
  for (const bool writes : {true, false}) {
    for (const Variable& variable : writes ? written : read) {
      const bool is_duplicate = read.size() + written.size() > 1 && !seen.insert(variable).second;
      if (is_duplicate) continue;
      variables_.push_back(variable);
      add_entry(holders_of(variable), writes);
    }
  }
}

LockSet::LockSet(ForFork /*unused*/) : is_busy_(true), is_for_fork_(true) { add_entry(locks().process, true); }

LockSet::~LockSet() { lock_and_withdraw(); }

void LockSet::add_entry(LockHolders& holders, bool writes) {
  Entry& entry = entries_.emplace_back(Entry{&holders, writes, {this}, {}});
  entry.node = entry.parked.begin();
}

/// The action may withdraw the rival. A rival that conflicts on several variables is visited once for each.
template <class Action>
void LockSet::for_each_rival(Action action) const {
  const auto among = [&](const std::list<LockSet*>& lock_sets) {
    for (auto next = lock_sets.begin(); next != lock_sets.end();) {
      LockSet* const rival = *next;
      ++next;  // Before the action, which may take the rival out of the list.
      if (rival != this) action(*rival);
    }
  };
  for (const Entry& entry : entries_) {
    among(entry.holders->writers);
    if (entry.writes) among(entry.holders->readers);
  }
}

void LockSet::enlist() {
  withdraw();
  ticket_ = ++locks().tickets;
  for (Entry& entry : entries_) entry.own_list().splice(entry.own_list().end(), entry.parked);
  // A lock set that is nested in another may overtake its rivals, so it cannot stay biased afterwards.
  is_revoked_ = innermost != nullptr;
  for_each_rival([](LockSet& rival) {
    // Either this thread sees that the rival is busy, or the rival's thread sees that the rival is revoked.
    rival.is_revoked_ = true;
    if (!rival.is_busy_) rival.withdraw();
  });
}

void LockSet::withdraw() {
  if (ticket_ == 0) return;
  ticket_ = 0;
  for (Entry& entry : entries_) entry.parked.splice(entry.parked.end(), entry.own_list(), entry.node);
  for (const Entry& entry : entries_) {
    // Wake the lock sets that may be next: the first waiting writer and, after a write, every waiting reader.
    const std::list<LockSet*>& writers = entry.holders->writers;
    const auto writer =
        std::ranges::find_if(writers, [](const LockSet* lock_set) { return lock_set->wake_ != nullptr; });
    if (writer != writers.end()) (*writer)->wake_->notify_one();
    if (!entry.writes) continue;
    for (const LockSet* reader : entry.holders->readers) {
      if (reader->wake_ != nullptr) reader->wake_->notify_one();
    }
  }
}

void LockSet::lock_and_withdraw() {
  const std::scoped_lock lock(locks().lock_sets);
  withdraw();
}

bool LockSet::is_mine(const LockSet& other) {
  const LockSet* own = innermost;
  while (own != nullptr && own != &other) own = own->outer_;
  return own != nullptr;
}

bool LockSet::is_held_up_by_a_callback() const {
  bool is_held_up = false;
  for_each_rival([&](const LockSet& rival) { is_held_up = is_held_up || rival.is_paused_; });
  return is_held_up;
}

bool LockSet::may_begin(bool is_overdue) const {
  bool may = true;
  for_each_rival([&](const LockSet& rival) {
    if (rival.wake_ != nullptr) {
      // A rival that began to wait earlier normally goes first. But that rival may be waiting for locks that this
      // thread already holds, or for a callback that waits for this thread.
      may = may && (innermost != nullptr || is_for_fork_ || rival.ticket_ > ticket_ ||
                    (is_overdue && rival.is_held_up_by_a_callback()));
    } else {
      may = may && (!rival.is_busy_ || is_mine(rival) || (is_for_fork_ && rival.is_paused_));
    }
  });
  return may;
}

/// For a lock set that is waiting on another thread: whether it waits, directly or indirectly, for a lock set that this
/// thread is using.
bool LockSet::waits_for_this_thread() const {
  bool does = false;
  for_each_rival([&](const LockSet& rival) {
    const LockSet* const next = rival.inner_waiting_;
    does = does || is_mine(rival) || (next != nullptr && next != this && next->waits_for_this_thread());
  });
  return does;
}

const void* LockSet::awaited_by_a_rival() const {
  const void* awaited = nullptr;
  for_each_rival([&](const LockSet& rival) {
    if (rival.awaited_ != nullptr) awaited = rival.awaited_;
  });
  return awaited;
}

void LockSet::stop_trying() {
  withdraw();
  is_revoked_ = true;
  is_busy_ = false;
}

void LockSet::reject_if_deadlocked() {
  const auto fail = [&](std::string_view complaint) {
    stop_trying();
    reject<GraphError>("{}", complaint);
  };
  const auto has_mine = [&](const std::list<LockSet*>& lock_sets) {
    return std::ranges::any_of(lock_sets, [&](const LockSet* lock_set) { return is_mine(*lock_set); });
  };
  for (std::size_t i = 0; i < variables_.size(); ++i) {
    const Entry& entry = entries_[i + 1];  // Entry 0 is for the process.
    if (entry.writes && (has_mine(entry.holders->readers) || has_mine(entry.holders->writers)))
      fail(fmt::format("{} cannot be changed from within a call that uses it", variables_[i]));
  }
  bool is_circular = false;
  for_each_rival([&](const LockSet& rival) {
    is_circular = is_circular || (rival.inner_waiting_ != nullptr && rival.inner_waiting_->waits_for_this_thread());
  });
  if (is_circular) fail("callbacks on two threads each need a shared variable that the other's call is using");
}

/// Yields for a while before queueing, in the hope that no rival is busy. Waking from the queue takes far longer than a
/// short call, so a queue of short calls would never clear.
void LockSet::wait_briefly_for_rivals(std::unique_lock<std::mutex>& lock) {
  constexpr int max_tries = 64;
  withdraw();
  for (int tries = 0; tries < max_tries; ++tries) {
    bool is_gap = true;
    for_each_rival([&](const LockSet& rival) { is_gap = is_gap && !rival.is_busy_; });
    if (is_gap) return;
    lock.unlock();
    std::this_thread::yield();
    lock.lock();
  }
}

std::unique_lock<std::mutex> LockSet::lock_in_turn() {
  std::unique_lock lock(locks().lock_sets);
  if (innermost == nullptr && !is_for_fork_) wait_briefly_for_rivals(lock);
  enlist();
  if (innermost != nullptr && !is_for_fork_) reject_if_deadlocked();
  if (may_begin()) return lock;

  const auto note_waiting = [](const LockSet* waiting) {
    for (LockSet* own = innermost; own != nullptr; own = own->outer_) own->inner_waiting_ = waiting;
  };
  std::condition_variable wake;
  wake_ = &wake;
  note_waiting(is_for_fork_ ? nullptr : this);
  // A rival that is released just as it is revoked may notify nobody, because closing that race would cost every call a
  // memory fence. So the sleep has a timeout, after which the loop checks again.
  constexpr std::chrono::microseconds max_sleep{10'000};
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  const void* asked_about = nullptr;
  std::exception_ptr error;
  for (std::chrono::microseconds sleep{50}; !error && !may_begin(); sleep = std::min(2 * sleep, max_sleep)) {
    const bool is_overdue = std::chrono::steady_clock::now() > deadline;
    if (is_overdue && may_begin(true)) {
      is_revoked_ = true;
      break;
    }
    const void* const awaited = is_overdue && deadlock_check_ ? awaited_by_a_rival() : nullptr;
    if (awaited == nullptr || awaited == asked_about) {
      wake.wait_for(lock, sleep);
    } else {
      asked_about = awaited;
      lock.unlock();
      error = deadlock_check_(awaited);
      lock.lock();
    }
  }
  note_waiting(nullptr);
  wake_ = nullptr;
  if (error) {
    stop_trying();
    std::rethrow_exception(error);
  }
  return lock;
}

void LockSet::wait_for_turn() { lock_in_turn(); }

void LockSet::set_paused(bool paused, const void* awaited) {
  const std::scoped_lock lock(locks().lock_sets);
  if (innermost != nullptr) innermost->is_paused_ = paused;
  for (LockSet* own = innermost; own != nullptr; own = own->outer_) own->awaited_ = awaited;
}

void LockSet::before_fork() {
  lock_set_for_fork.reset(new LockSet(ForFork()));
  lock_set_for_fork->lock_in_turn().release();
  locks().annotations.lock();
}

void LockSet::after_fork(bool in_child) {
  if (in_child) {
    // The other threads do not exist in the child. Their lock sets stay busy, so that nobody takes over the work that
    // those threads had begun.
    const LockSet& own = *lock_set_for_fork;
    own.for_each_rival([](LockSet& rival) { rival.wake_ = nullptr; });
    own.for_each_rival([](LockSet& rival) {
      if (!is_mine(rival)) rival.withdraw();
    });
  }
  locks().annotations.unlock();
  locks().lock_sets.unlock();
  lock_set_for_fork.reset();
}

std::unique_lock<std::mutex> lock_annotations() { return std::unique_lock(locks().annotations); }

}  // namespace kroton
