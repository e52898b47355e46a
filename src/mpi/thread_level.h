#pragma once

// Keeps Kroton's calls to MPI within the level of thread support that MPI has provided.

#include <mutex>

namespace kroton::mpi {

/// Whether this is the thread that started MPI.
bool is_main_thread();
/// Whether this thread may call MPI. Below MPI_THREAD_SERIALIZED, only the main thread may.
bool may_call_mpi();
/// Throws a CommunicationError unless this thread may call MPI.
void require_thread_support();

/// Whether the level is MPI_THREAD_SERIALIZED.
bool is_serialized();
/// A lock to hold around calls to MPI. It locks something only under MPI_THREAD_SERIALIZED.
std::unique_lock<std::recursive_mutex> lock_if_serialized();

/// Marks the time during which a thread waits for other ranks. Under MPI_THREAD_SERIALIZED only one thread may wait at
/// a time, and a second thread is a violation. Queueing the second thread could hang, since another rank may have
/// queued the two threads in the opposite order.
class Waiting {
 public:
  Waiting();
  Waiting(const Waiting&) = delete;
  Waiting& operator=(const Waiting&) = delete;
  ~Waiting();

  bool is_violation() const { return is_violation_; }
  /// The error message for that violation.
  static constexpr const char* violation_message =
      "two threads have used MPI at once, which needs MPI_THREAD_MULTIPLE, and MPI provides MPI_THREAD_SERIALIZED";

 private:
  bool is_violation_;
};

}  // namespace kroton::mpi
