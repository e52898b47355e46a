#pragma once

// Training on several processes. This is the component Kroton::mpi.

#include <kroton/checkpoint.h>
#include <kroton/nn/optimizers.h>
#include <mpi.h>

#include <functional>
#include <memory>

namespace kroton::mpi {

/// The ranks disagree about what to do next, one has left, or MPI has failed or does not support the threads.
class CommunicationError : public Error {
 public:
  using Error::Error;
};

struct CommunicatorOptions {
  /// Your program sees to it that the ranks begin their collectives in one order, whichever threads run them, as a pool
  /// that is given one step at a time does. Otherwise ranks that are in different threads get a CommunicationError.
  bool any_thread = false;
};

/// Ranks that work together. Copies are handles to the same one, and graphs keep it alive.
class Communicator {
 public:
  class Impl;
  /// All the ranks of `ranks` make it together. It has a duplicate of its own, so its messages never meet yours.
  /// Unless you have set `config().threads`, it lowers that so that the ranks on a machine share its cores.
  explicit Communicator(MPI_Comm ranks, const CommunicatorOptions& options = {});

  int rank() const;
  int size() const;

  /// For Kroton's own use.
  Impl& impl() const { return *impl_; }

 private:
  std::shared_ptr<Impl> impl_;
};

/// The whole of a program: starts MPI, calls `body` with all the ranks, ends MPI, and returns what `body` did.
/// If it throws on one of several ranks, the rank and the message go to standard error and the job ends at once.
int run(const std::function<int(const Communicator& world)>& body);

enum class Reduction : std::uint8_t { Sum, Mean, Max, Min };

/// Combines the ranks' values, element by element. All get the same bits.
///
/// Every rank must run the same collectives, on tensors of the same dtype and shape. A function runs them in the order
/// in which they were built. Their gradients are those of the sum of all the ranks' costs.
Variable all_reduce(const Operand& x, const Communicator& ranks, Reduction reduction = Reduction::Sum);
/// The root's value.
Variable broadcast(const Operand& x, const Communicator& ranks, int root = 0);
/// The ranks' values, stacked along a new first axis.
Variable all_gather(const Operand& x, const Communicator& ranks);

/// The ranks' mean of each float variable, in one message for each dtype. A rank counts in proportion to its `weight`,
/// a scalar such as its batch's size; with a weight of 0 even its NaNs do not.
std::vector<Variable> weighted_mean(const Variables& values, const Operand& weight, const Communicator& ranks);

/// Gives every rank's variables the root's values and shapes, now.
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

/// What `optimizer.minimize(loss)` is for one process. It gives every rank the parameters and the optimiser's state of
/// rank 0, now. `loss` is a mean over the samples along the first axis of `batch`, of which ranks may have any number.
TrainingStep data_parallel(const nn::Optimizer& optimizer, const Operand& loss, const Variable& batch,
                           const Communicator& ranks, const DataParallelOptions& options = {});

}  // namespace kroton::mpi
