#pragma once

#include <kroton/mpi.h>
#include <sys/types.h>

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

namespace kroton::mpi {

/// What all the ranks are to do with one tensor each.
struct Exchange {
  enum class Kind : std::uint8_t { Leave, Sum, Max, Min, Broadcast, Gather };

  Kind kind = Kind::Leave;
  int root = 0;
  /// Every rank is to get every rank's tensor, stacked, and work out the result for itself.
  bool by_gathering = false;
  /// Its op's, from `Channel::number_op`; 0 if it has none.
  std::int64_t op_number = 0;
};

/// Throws unless an MPI call has succeeded.
void check(int status);

/// One duplicate of a communicator. Before each exchange the ranks tell each other what they are about to do, so that a
/// disagreement, or a rank that has left, is an error on all of them and not a hang.
///
/// Threads can reach their exchanges in another order on each rank, and two such exchanges may look alike. So unless
/// all the ranks are in their main threads, they must also be at the same op, and in threads that started in the same
/// place among their processes' threads.
class Channel {
 public:
  /// It lives until all the ranks have left it, or until MPI ends, which leaves it.
  static std::shared_ptr<Channel> open(MPI_Comm ranks, const CommunicatorOptions& options);
  Channel(MPI_Comm ranks, const CommunicatorOptions& options);

  int rank() const { return rank_; }
  int size() const { return size_; }

  /// 1 for the first collective that is built on it, and so on.
  std::int64_t number_op() { return ++ops_; }

  /// A sum, a broadcast or a gathering, into a `result` of the right shape.
  void exchange(const Exchange& exchange, const Tensor& own, Tensor& result);
  /// Tells the others, and waits for none.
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

  /// Who is about to do it. With `any_thread`, every thread poses as the main one.
  struct Sender {
    std::int64_t is_main = 1;
    std::int64_t op_number = 0;
    /// Another thread made the last exchange.
    std::int64_t is_new = 0;
    /// From `place_of_this_thread`, if some rank's thread is new.
    std::int64_t place = 0;
  };

  struct Message {
    Intent intent{};
    Sender sender{};
  };

  int announce(const Message& message);
  /// Tells the others, and waits until `messages_` has what each of them says.
  void swap_messages(const Message& message);
  std::int64_t place_of_this_thread() const;
  void agree_on_threads(Message message);
  void agree_on(const Intent& intent, std::int64_t op_number);
  /// The others are told as soon as a thread that may call MPI comes by. It needs the lock.
  void end(std::string cause);
  /// Frees the communicator once the others have answered `leave`, and says whether it has.
  bool try_closing(bool waits);
  static int close_all(MPI_Comm, int, void*, void*);

  /// A child of `fork` is no rank.
  int process_;
  bool allows_any_thread_;
  /// Those that there were when it was opened, sorted. MPI's own are among them.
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
  /// Why there can be no further exchange; empty while there can.
  std::string ending_;
  /// The same, for all threads but the main one.
  std::string ending_for_threads_;
  /// The others know of the ending, or have been sent word of it.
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
