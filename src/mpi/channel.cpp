#include "mpi/channel.h"

#include <unistd.h>

#include <algorithm>
#include <limits>
#include <thread>

#include "codegen/runtime/thread_pool.h"
#include "graph/diagnostics.h"
#include "graph/shared/lock_set.h"
#include "mpi/thread_level.h"
#include "system/threads.h"

namespace kroton::mpi {
namespace {

using Kind = Exchange::Kind;

struct OpenChannels {
  std::mutex mutex;
  std::vector<std::shared_ptr<Channel>> list;
};

/// Never destroyed, since MPI may end in a static's destructor.
OpenChannels& open_channels() {
  static auto* const only = new OpenChannels;
  return *only;
}

/// Signed integers are sent as unsigned integers, whose sums wrap.
MPI_Datatype datatype_of(DType dtype) {
  if (is_float(dtype)) return detail::by_precision(dtype, MPI_FLOAT, MPI_DOUBLE);
  const int bytes = size_of(dtype);
  if (bytes <= 2) return bytes == 1 ? MPI_UINT8_T : MPI_UINT16_T;
  return bytes == 4 ? MPI_UINT32_T : MPI_UINT64_T;
}

}  // namespace

void check(int status) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  reject<CommunicationError>("MPI has failed: {}", text.data());
}

std::string Channel::Intent::text() const {
  constexpr std::array names{"", "all_reduce(sum)", "all_reduce(max)", "all_reduce(min)", "broadcast", "all_gather"};
  return fmt::format(
      "{} of {}{}{}{}", names.at(kind), static_cast<DType>(dtype), Shape(std::span(extents).first(ndim)),
      static_cast<Kind>(kind) == Kind::Broadcast ? fmt::format(" from rank {}", root) : "",
      by_gathering != 0 && static_cast<Kind>(kind) == Kind::Sum ? " in Debug mode or with nan_guard" : "");
}

std::shared_ptr<Channel> Channel::open(MPI_Comm ranks, const CommunicatorOptions& options) {
  // MPI_Finalize begins by deleting this attribute, which calls `close_all`.
  [[maybe_unused]] static const int key = [] {
    int made = 0;
    check(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, close_all, &made, nullptr));
    check(MPI_Comm_set_attr(MPI_COMM_SELF, made, nullptr));
    return made;
  }();
  auto channel = std::make_shared<Channel>(ranks, options);
  const std::scoped_lock lock(open_channels().mutex);
  std::erase_if(open_channels().list, [](const std::shared_ptr<Channel>& other) {
    if (other.use_count() > 1) return false;
    other->leave();
    return other->try_closing(/*waits=*/false);
  });
  return open_channels().list.emplace_back(std::move(channel));
}

Channel::Channel(MPI_Comm ranks, const CommunicatorOptions& options)
    : process_(getpid()),
      allows_any_thread_(options.any_thread),
      earlier_threads_(threads_not_named(codegen::worker_name)) {
  std::ranges::sort(earlier_threads_);
  check(MPI_Comm_dup(ranks, &ranks_));
  check(MPI_Comm_set_errhandler(ranks_, MPI_ERRORS_RETURN));
  check(MPI_Comm_rank(ranks_, &rank_));
  check(MPI_Comm_size(ranks_, &size_));
  messages_.resize(size_);
}

int Channel::announce(const Message& message) {
  constexpr int words = sizeof(Message) / sizeof(std::int64_t);
  own_message_ = message;
  const auto alone = lock_if_serialized();
  return MPI_Iallgather(&own_message_, words, MPI_INT64_T, messages_.data(), words, MPI_INT64_T, ranks_,
                        &announcement_);
}

void Channel::swap_messages(const Message& message) {
  check(announce(message));
  if (is_serialized()) {
    // Release the lock between polls, so that another thread can announce that it has left its own channel.
    for (int has_arrived = 0; has_arrived == 0; std::this_thread::yield()) {
      const auto alone = lock_if_serialized();
      check(MPI_Test(&announcement_, &has_arrived, MPI_STATUS_IGNORE));
    }
  } else {
    check(MPI_Wait(&announcement_, MPI_STATUS_IGNORE));
  }
  const auto gone = std::ranges::find(messages_, Intent(), &Message::intent);
  if (gone == messages_.end()) return;
  ending_ = fmt::format("rank {} has left, and rank {} is still at {}", gone - messages_.begin(), rank_,
                        message.intent.text());
  is_ending_known_ = true;
  reject<CommunicationError>("{}", ending_);
}

/// Numbers this thread by its starting order. Threads that started before the channel was opened count up from 1, and
/// later threads count down from -1. So the numbers of the later threads do not depend on how many threads MPI has,
/// which may differ from machine to machine.
std::int64_t Channel::place_of_this_thread() const {
  const auto is_earlier = [&](pid_t thread) { return std::ranges::binary_search(earlier_threads_, thread); };
  const pid_t own = this_thread_id();
  std::int64_t place = 1;
  for (const pid_t thread : threads_not_named(codegen::worker_name)) {
    if (thread == own) return is_earlier(own) ? place : -place;
    place += is_earlier(thread) == is_earlier(own) ? 1 : 0;
  }
  // Without /proc the place is unknown, so return a number that matches no other rank's.
  return std::numeric_limits<std::int64_t>::min() + rank_;
}

// Every decision here depends only on the messages, which all the ranks have, so all the ranks decide alike.
void Channel::agree_on_threads(Message message) {
  const auto any_has = [&](std::int64_t Sender::* field, std::int64_t value) {
    return std::ranges::any_of(messages_, [&](const Message& other) { return other.sender.*field == value; });
  };
  const auto first_with_another = [&](std::int64_t Sender::* field) {
    return std::ranges::find_if(messages_,
                                [&](const Message& other) { return other.sender.*field != message.sender.*field; });
  };
  if (!any_has(&Sender::is_main, 0)) return;
  auto other = first_with_another(&Sender::is_main);
  if (other == messages_.end()) other = first_with_another(&Sender::op_number);
  if (other == messages_.end() && any_has(&Sender::is_new, 1)) {
    // An older thread that is just ending may be gone on one rank and not yet on another, so retry for a while.
    constexpr std::chrono::milliseconds longest_pause{512};
    for (std::chrono::milliseconds pause{1};; pause *= 2) {
      message.sender.place = place_of_this_thread();
      swap_messages(message);
      other = first_with_another(&Sender::place);
      if (other == messages_.end() || pause > longest_pause) break;
      std::this_thread::sleep_for(pause);
    }
  }
  if (other == messages_.end()) return;

  // Each thread concerned has missed an exchange on some ranks only, so its later exchanges could be paired wrongly.
  ending_for_threads_ = fmt::format(
      "the threads of ranks {} and {} have begun collectives in different orders; give each thread a Communicator of "
      "its own, or keep to one order yourself and make it with `.any_thread = true`",
      rank_, other - messages_.begin());
  if (any_has(&Sender::is_main, 1)) {
    ending_ = ending_for_threads_;
    is_ending_known_ = true;
  }
  reject<CommunicationError>("{}", ending_for_threads_);
}

void Channel::agree_on(const Intent& intent, std::int64_t op_number) {
  const bool is_new = last_thread_ != this_thread_id();
  last_thread_ = this_thread_id();
  const Message message{intent, allows_any_thread_ || is_main_thread()
                                    ? Sender()
                                    : Sender{.is_main = 0, .op_number = op_number, .is_new = is_new ? 1 : 0}};
  if (message.sender.is_main == 0 && !ending_for_threads_.empty())
    reject<CommunicationError>("{}", ending_for_threads_);
  swap_messages(message);
  agree_on_threads(message);
  const auto other = std::ranges::find_if(messages_, [&](const Message& one) { return one.intent != intent; });
  if (other == messages_.end()) return;
  reject<CommunicationError>("rank {} is at {}, and rank {} at {}", rank_, intent.text(), other - messages_.begin(),
                             other->intent.text());
}

void Channel::exchange(const Exchange& exchange, const Tensor& own, Tensor& result) {
  const LockSet::Pause pause(this);
  const std::scoped_lock lock(mutex_);
  if (!ending_.empty()) reject<CommunicationError>("{}", ending_);
  require_thread_support();
  const Waiting waiting;
  if (waiting.is_violation()) {
    // Another rank may have let this exchange go first, and be waiting for it.
    end(Waiting::violation_message);
    reject<CommunicationError>("{}", ending_);
  }
  Intent intent{static_cast<std::int64_t>(exchange.kind), exchange.root, exchange.by_gathering ? 1 : 0,
                static_cast<std::int64_t>(own.dtype()), own.ndim()};
  std::ranges::copy(own.shape(), intent.extents.begin());
  agree_on(intent, exchange.op_number);
  if (own.size() > std::numeric_limits<int>::max())
    reject<ShapeError>("a message has at most 2^31 - 1 elements, and this one is {}", own.shape());

  const auto count = static_cast<int>(own.size());
  const MPI_Datatype type = datatype_of(own.dtype());
  const std::byte* const from = own.bytes().data();
  std::byte* const to = result.bytes().data();
  if (count == 0) return;
  const auto alone = lock_if_serialized();
  if (exchange.by_gathering) {
    check(MPI_Allgather(from, count, type, to, count, type, ranks_));
  } else if (exchange.kind == Kind::Sum) {
    check(MPI_Allreduce(from, to, count, type, MPI_SUM, ranks_));
  } else {
    if (rank_ == exchange.root) std::ranges::copy(own.bytes(), to);
    check(MPI_Bcast(to, count, type, exchange.root, ranks_));
  }
}

void Channel::end(std::string cause) {
  if (ending_.empty()) ending_ = std::move(cause);
  if (is_ending_known_ || !may_call_mpi()) return;
  is_ending_known_ = true;
  announce({});
}

void Channel::leave(std::string cause) {
  if (getpid() != process_) return;
  const std::scoped_lock lock(mutex_);
  end(std::move(cause));
}

bool Channel::try_closing(bool waits) {
  int is_answered = 1;
  if (waits) {
    MPI_Wait(&announcement_, MPI_STATUS_IGNORE);
  } else {
    MPI_Test(&announcement_, &is_answered, MPI_STATUS_IGNORE);
  }
  if (is_answered != 0) MPI_Comm_free(&ranks_);
  return is_answered != 0;
}

void Channel::leave_all() {
  const std::scoped_lock lock(open_channels().mutex);
  for (const std::shared_ptr<Channel>& channel : open_channels().list) channel->leave();
}

int Channel::close_all(MPI_Comm /*self*/, int /*key*/, void* /*value*/, void* /*extra*/) {
  leave_all();
  const std::scoped_lock lock(open_channels().mutex);
  for (const std::shared_ptr<Channel>& channel : open_channels().list) channel->try_closing(/*waits=*/true);
  open_channels().list.clear();
  return MPI_SUCCESS;
}

}  // namespace kroton::mpi
