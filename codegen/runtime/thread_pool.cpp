#include "codegen/runtime/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <new>
#include <system_error>
#include <thread>

namespace kroton::codegen {
namespace {

constexpr std::size_t cache_line = 64;

/// Longer than the serial parts of a training step, and short enough that an idle process soon costs nothing.
constexpr std::chrono::microseconds spin_time{500};

/// Spins until the condition holds, and returns true. Returns false if that does not happen within `spin_time`.
template <class Condition>
bool spin_until(const Condition& condition) {
  constexpr int polls_between_yields = 256;
  std::chrono::steady_clock::time_point deadline;
  for (int round = 0;; ++round) {
    for (int poll = 0; poll < polls_between_yields; ++poll) {
      if (condition()) return true;
#ifdef __x86_64__
      __builtin_ia32_pause();
#endif
    }
    const auto now = std::chrono::steady_clock::now();
    if (round == 0) deadline = now + spin_time;
    if (now > deadline) return false;
    std::this_thread::yield();
  }
}

/// Counts the threads that are in a call. The count stays up for a moment after a thread leaves, because a worker that
/// woke between that thread's calls would compete with it for a core.
class CallerCount {
 public:
  void enter() {
    const int present = ++present_;
    if (present == 1 && recent_ == 1) return;
    const Clock::time_point now = Clock::now();
    if (present < recent_ && now < remembered_until_.load()) return;
    recent_ = present;
    remembered_until_ = now + std::chrono::milliseconds(10);
  }
  void leave() { --present_; }
  int size() const { return std::max<int>(present_, recent_); }

 private:
  using Clock = std::chrono::steady_clock;

  std::atomic<int> present_ = 0;
  std::atomic<int> recent_ = 1;
  std::atomic<Clock::time_point> remembered_until_;
};

/// This can exceed 1, because a callback may make a call of its own.
thread_local int calls_on_this_thread = 0;

class Pool {
 public:
  CallerCount& callers() { return callers_; }
  bool try_acquire() { return !busy_.exchange(true, std::memory_order_acquire); }
  void release() { busy_.store(false, std::memory_order_release); }

  /// Starts workers until there are `wanted` threads, and returns how many there are, up to `wanted`. The system may
  /// refuse to start that many.
  int grow_to(int wanted) noexcept {
    try {
      while (std::ssize(ranges_) < wanted) add_worker();
    } catch (const std::exception&) {
      return static_cast<int>(ranges_.size());
    }
    return wanted;
  }

  void run(int allowed, Task task, void* frame, std::int64_t count) {
    const auto threads = static_cast<int>(std::min<std::int64_t>(allowed, count));
    job_.allowed = allowed;
    job_.task = task;
    job_.frame = frame;
    job_.threads = threads;
    fegetmode(&job_.float_mode);
    for (int i = 0; i < threads; ++i) {
      ranges_[i].next.store(count * i / threads, std::memory_order_relaxed);
      ranges_[i].end = count * (i + 1) / threads;
    }
    ++job_.state;
    if (sleepers_ > 0) {
      const std::scoped_lock lock(sleep_mutex_);
      wake_.notify_all();
    }
    work(0);
    // Close the job, and wait only for the workers that have joined it. So a worker that has no core delays nothing.
    ++job_.state;
    while (!spin_until([&] { return joined_ == 0; })) {
    }
  }

 private:
  /// Each thread starts on its own range of tasks, which keeps data in the same core's cache from one kernel to the
  /// next.
  struct alignas(cache_line) TaskRange {
    std::atomic<std::int64_t> next = 0;
    std::int64_t end = 0;
  };

  struct alignas(cache_line) Job {
    /// Odd while the job is open to workers.
    std::atomic<std::uint64_t> state = 0;
    Task task = nullptr;
    void* frame = nullptr;
    /// How many threads have work, and how many may have a core.
    int threads = 0;
    int allowed = 0;
    femode_t float_mode{};
  };

  void add_worker() {
    const auto number = static_cast<int>(ranges_.size());
    ranges_.emplace_back();
    try {
      std::thread worker([this, number] { serve(number); });
      pthread_setname_np(worker.native_handle(), worker_name);
      worker.detach();
    } catch (...) {
      ranges_.pop_back();
      throw;
    }
  }

  void work(int number) {
    for (int turn = 0; turn < job_.threads; ++turn) {
      TaskRange& range = ranges_[(number + turn) % job_.threads];
      while (range.next.load(std::memory_order_relaxed) < range.end) {
        const std::int64_t task = range.next.fetch_add(1, std::memory_order_relaxed);
        if (task < range.end) job_.task(job_.frame, task, number);
      }
    }
  }

  [[noreturn]] void serve(int number) {
    for (std::uint64_t served = 0;;) {
      std::uint64_t polled = 0;
      const auto has_new_job = [&] {
        polled = job_.state;
        return polled != served && polled % 2 == 1;
      };
      if (!spin_until(has_new_job)) sleep_through(polled);
      bool is_surplus = false;
      ++joined_;
      if (const std::uint64_t state = job_.state; state % 2 == 1) {
        served = state;
        fesetmode(&job_.float_mode);
        if (number < job_.threads) work(number);
        is_surplus = number >= job_.allowed;
      }
      --joined_;
      // A worker beyond the allowed number sleeps, so that it does not spin on a core that another thread needs.
      if (is_surplus) std::this_thread::sleep_for(2 * spin_time);
    }
  }

  void sleep_through(std::uint64_t state) {
    std::unique_lock lock(sleep_mutex_);
    ++sleepers_;
    wake_.wait(lock, [&] { return job_.state != state; });
    --sleepers_;
  }

  Job job_;
  alignas(cache_line) CallerCount callers_;
  alignas(cache_line) std::atomic<int> joined_ = 0;
  alignas(cache_line) std::atomic<bool> busy_ = false;
  std::atomic<int> sleepers_ = 0;
  std::deque<TaskRange> ranges_{1};
  std::mutex sleep_mutex_;
  std::condition_variable wake_;
};

/// The pool is never destroyed, because its workers never end. A child of `fork` has no workers, and gets a new pool.
Pool& pool() {
  static Pool* current = [] {
    pthread_atfork(nullptr, nullptr, [] {
      new (&pool()) Pool;
      if (calls_on_this_thread > 0) pool().callers().enter();
    });
    return new Pool;
  }();
  return *current;
}

}  // namespace

void parallel_for(int threads, Task task, void* frame, std::int64_t count) noexcept {
  threads -= pool().callers().size() - 1;
  if (threads > 1 && count > 1 && pool().try_acquire()) {
    pool().run(pool().grow_to(threads), task, frame, count);
    pool().release();
    return;
  }
  for (std::int64_t number = 0; number < count; ++number) task(frame, number, 0);
}

Caller::Caller() {
  ++calls_on_this_thread;
  if (calls_on_this_thread == 1) pool().callers().enter();
}

Caller::~Caller() {
  --calls_on_this_thread;
  if (calls_on_this_thread == 0) pool().callers().leave();
}

void start_threads(int threads) {
  if (threads <= 1 || !pool().try_acquire()) return;
  pool().grow_to(threads);
  pool().release();
}

}  // namespace kroton::codegen
