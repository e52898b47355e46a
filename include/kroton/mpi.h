#pragma once

// Training on several processes. This is the component Kroton::mpi.

#include <kroton/checkpoint.h>
#include <kroton/nn/optimizers.h>
#include <mpi.h>

#include <functional>
#include <memory>

namespace kroton::mpi {

/// The ranks disagree about what to do next, a rank has left, MPI has failed, or MPI does not support the way that
/// threads are using it.
class CommunicationError : public Error {
 public:
  using Error::Error;
};

struct CommunicatorOptions {
  /// Promises that every rank begins its collectives in the same order, whichever threads run them. A thread pool that
  /// is given one training step at a time keeps that promise. Without this option, ranks that meet at a collective from
  /// different threads get a CommunicationError.
  bool any_thread = false;
};

/// Ranks that work together. Copies are handles to the same communicator, and a graph that uses it keeps it alive.
class Communicator {
 public:
  class Impl;
  /// Every rank of `ranks` must call this constructor together. The communicator duplicates `ranks`, so Kroton's
  /// messages never mix with yours. Unless you have set `config().threads`, the constructor lowers that setting so that
  /// the ranks on a machine divide its cores among them.
  explicit Communicator(MPI_Comm ranks, const CommunicatorOptions& options = {});

  int rank() const;
  int size() const;

  /// For Kroton's own use.
  Impl& impl() const { return *impl_; }

 private:
  std::shared_ptr<Impl> impl_;
};

/// Runs a whole MPI program: starts MPI, calls `body` with all the ranks, ends MPI, and returns the result of `body`.
/// If there are several ranks and `body` throws on one of them, the rank and the message go to standard error and the
/// job ends at once.
int run(const std::function<int(const Communicator& world)>& body);

enum class Reduction : std::uint8_t { Sum, Mean, Max, Min };

/// Combines the ranks' values, element by element. Every rank gets the same bits.
///
/// Every rank must run the same collectives, on tensors of the same dtype and shape. A function runs its collectives in
/// the order in which they were built. A gradient through a collective is the gradient of the sum of all the ranks'
/// costs.
Variable all_reduce(const Operand& x, const Communicator& ranks, Reduction reduction = Reduction::Sum);
/// The root's value.
Variable broadcast(const Operand& x, const Communicator& ranks, int root = 0);
/// The ranks' values, stacked along a new first axis.
Variable all_gather(const Operand& x, const Communicator& ranks);

/// The mean of each float variable over the ranks, sent in one message for each dtype. A rank counts in proportion to
/// its `weight`, a scalar such as its batch's size. A rank whose weight is 0 adds nothing, even if its values are NaN.
std::vector<Variable> weighted_mean(const Variables& values, const Operand& weight, const Communicator& ranks);

/// Gives every rank's variables the root's values and shapes. This happens immediately, and builds no graph.
void broadcast_state(const StateList& state, const Communicator& ranks, int root = 0,
                     Location where = Location::current());

struct DataParallelOptions {
  /// Changes the averaged gradients before the optimiser gets them, as `clip_by_norm` does.
  std::function<Variables(const Variables& gradients)> adjust{};
};

struct TrainingStep {
  /// The mean over all the ranks' samples.
  Variable loss;
  Updates updates;
};

/// Like `optimizer.minimize(loss)`, for several processes. It immediately gives every rank the parameters and the
/// optimiser's state of rank 0. `loss` must be a mean over the samples along the first axis of `batch`. Each rank may
/// have any number of samples.
TrainingStep data_parallel(const nn::Optimizer& optimizer, const Operand& loss, const Variable& batch,
                           const Communicator& ranks, const DataParallelOptions& options = {});

}  // namespace kroton::mpi
