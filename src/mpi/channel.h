#pragma once

// The layer between collectives and MPI. It turns a disagreement between ranks into an error, where MPI would hang.

#include <kroton/mpi.h>
#include <sys/types.h>

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

namespace kroton::mpi {

/// A collective operation, to which each rank contributes one tensor.
struct Exchange {
  enum class Kind : std::uint8_t { Leave, Sum, Max, Min, Broadcast, Gather };

  Kind kind = Kind::Leave;
  int root = 0;
  /// If true, every rank gets all the ranks' tensors, stacked, and computes the result for itself.
  bool by_gathering = false;
  /// The op's number, from `Channel::number_op`. It is 0 for an exchange that belongs to no op.
  std::int64_t op_number = 0;
};

/// Throws unless an MPI call has succeeded.
void check(int status);

/// One duplicate of a communicator. Before each exchange the ranks tell each other what they are about to do. So a
/// disagreement, or a rank that has left, is an error on every rank and not a hang.
///
/// Threads can reach their exchanges in a different order on each rank, and two such exchanges may look alike. So the
/// ranks must also be at the same op, and in threads that have the same place in their process's starting order. That
/// check is skipped if every rank is in its main thread.
class Channel {
 public:
  /// Opens a channel, which lives until all the ranks have left it. When MPI ends, this rank leaves every channel.
  static std::shared_ptr<Channel> open(MPI_Comm ranks, const CommunicatorOptions& options);
  Channel(MPI_Comm ranks, const CommunicatorOptions& options);

  int rank() const { return rank_; }
  int size() const { return size_; }

  /// Numbers the collectives that are built on this channel, from 1.
  std::int64_t number_op() { return ++ops_; }

  /// Carries out a sum, a broadcast or a gather. `result` must already have the right shape.
  void exchange(const Exchange& exchange, const Tensor& own, Tensor& result);
  /// Tells the other ranks that this rank has left, without waiting for them.
  void leave(std::string cause = "MPI has ended");
  static void leave_all();

 private:
  struct Intent {
    std::int64_t kind = 0;
    std::int64_t root = 0;
    std::int64_t by_gathering = 0;
    std::int64_t dtype = 0;
    std::int64_t ndim = 0;
    std::array<std::int64_t, max_rank> extents{};

    friend bool operator==(const Intent&, const Intent&) = default;
    std::string text() const;
  };

  /// Identifies the thread and the op that are about to make an exchange. With `any_thread`, every thread reports
  /// itself as the main thread.
  struct Sender {
    std::int64_t is_main = 1;
    std::int64_t op_number = 0;
    /// 1 if another thread made the previous exchange.
    std::int64_t is_new = 0;
    /// The result of `place_of_this_thread`, filled in only if `is_new` is set on some rank.
    std::int64_t place = 0;
  };

  struct Message {
    Intent intent{};
    Sender sender{};
  };

  int announce(const Message& message);
  /// Sends `message` to the other ranks, and waits until `messages_` has every rank's message.
  void swap_messages(const Message& message);
  std::int64_t place_of_this_thread() const;
  void agree_on_threads(Message message);
  void agree_on(const Intent& intent, std::int64_t op_number);
  /// Ends the channel. The other ranks are told now if this thread may call MPI, and otherwise when such a thread calls
  /// this again. The caller must hold `mutex_`.
  void end(std::string cause);
  /// Frees the communicator if the other ranks have answered `leave`. Returns whether it was freed.
  bool try_closing(bool waits);
  static int close_all(MPI_Comm, int, void*, void*);

  /// The id of the process that opened the channel. A child of `fork` is not a rank.
  int process_;
  bool allows_any_thread_;
  /// The threads that existed when the channel was opened, sorted. MPI's own threads are among them.
  std::vector<pid_t> earlier_threads_;
  std::atomic<std::int64_t> ops_ = 0;
  MPI_Comm ranks_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;

  std::mutex mutex_;
  Message own_message_;
  std::vector<Message> messages_;
  pid_t last_thread_ = 0;
  MPI_Request announcement_ = MPI_REQUEST_NULL;
  /// Why there can be no further exchange. It is empty while the channel works.
  std::string ending_;
  /// Like `ending_`, but it does not apply to the main thread.
  std::string ending_for_threads_;
  /// Whether the other ranks know of the ending, or have been sent a message about it.
  bool is_ending_known_ = false;
};

class Communicator::Impl {
 public:
  Impl(MPI_Comm ranks, const CommunicatorOptions& options) : channel(Channel::open(ranks, options)) {}
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() { channel->leave(); }

  const std::shared_ptr<Channel> channel;
};

}  // namespace kroton::mpi
