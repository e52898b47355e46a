#include "mpi/thread_level.h"

#include <kroton/mpi.h>

#include <atomic>

#include "graph/diagnostics.h"

namespace kroton::mpi {
namespace {

constinit std::atomic<int> waiting_threads = 0;

/// The level of thread support. MPI starts only once, so the level never changes. Any thread may ask for it.
int level() {
  static const int provided = [] {
    int answer = MPI_THREAD_SINGLE;
    MPI_Query_thread(&answer);
    return answer;
  }();
  return provided;
}

}  // namespace

bool is_main_thread() {
  int answer = 0;
  MPI_Is_thread_main(&answer);
  return answer != 0;
}

bool may_call_mpi() { return level() >= MPI_THREAD_SERIALIZED || is_main_thread(); }

void require_thread_support() {
  if (may_call_mpi()) return;
  reject<CommunicationError>(
      "MPI provides {}, so only the thread that started it may use it; ask MPI_Init_thread for MPI_THREAD_MULTIPLE",
      level() == MPI_THREAD_SINGLE ? "MPI_THREAD_SINGLE" : "MPI_THREAD_FUNNELED");
}

bool is_serialized() { return level() == MPI_THREAD_SERIALIZED; }

std::unique_lock<std::recursive_mutex> lock_if_serialized() {
  // Never destroyed, since MPI may end in a static's destructor.
  static auto* const mutex = new std::recursive_mutex;
  return is_serialized() ? std::unique_lock(*mutex) : std::unique_lock<std::recursive_mutex>();
}

Waiting::Waiting() : is_violation_(waiting_threads++ > 0 && is_serialized()) {}

Waiting::~Waiting() { --waiting_threads; }

}  // namespace kroton::mpi
