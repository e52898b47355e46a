#pragma once

// Keeps Kroton's calls to MPI within the level of thread support that MPI has provided.

#include <mutex>

namespace kroton::mpi {

/// Whether this is the thread that started MPI.
bool is_main_thread();
/// Below MPI_THREAD_SERIALIZED only the main thread may.
bool may_call_mpi();
/// A CommunicationError unless this thread may call MPI.
void require_thread_support();

/// Whether the level is MPI_THREAD_SERIALIZED.
bool is_serialized();
/// To be held around calls to MPI. It locks only at that level.
std::unique_lock<std::recursive_mutex> lock_if_serialized();

/// Marks the time for which a thread waits for other ranks. Under MPI_THREAD_SERIALIZED only one thread can. Making a
/// second one wait its turn could hang, since another rank may have let the two go in the other order.
class Waiting {
 public:
  Waiting();
  Waiting(const Waiting&) = delete;
  Waiting& operator=(const Waiting&) = delete;
  ~Waiting();

  bool is_refused() const { return is_refused_; }
  /// The cause, for an error.
  static constexpr const char* refusal =
      "two threads have used MPI at once, which needs MPI_THREAD_MULTIPLE, and MPI provides MPI_THREAD_SERIALIZED";

 private:
  bool is_refused_;
};

}  // namespace kroton::mpi
