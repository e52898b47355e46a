// Data-parallel training: averaging values over the ranks, and copying the root's state to every rank.

#include <kroton/kroton.h>

#include <map>

#include "graph/diagnostics.h"
#include "graph/shared/lock_set.h"
#include "graph/shared/shared_value.h"
#include "graph/site.h"
#include "mpi/channel.h"

namespace kroton::mpi {
namespace {

/// Sums the values and the weight over the ranks in one message. The values have one dtype, and are already weighted.
std::vector<Variable> mean_in_one_message(const Variables& values, const Variable& weight, const Communicator& ranks) {
  Variables parts{reshape(weight, {1})};
  for (const Variable& value : values) parts.push_back(flatten(value));
  const Variable totals = all_reduce(concatenate(parts), ranks);

  std::vector<Variable> means;
  Variable start = constant(std::int64_t{1});
  for (const Variable& value : values) {
    const Variable stop = start + size(value);
    means.push_back(reshape(totals[slice(start, stop)], shape(value)) / totals[0]);
    start = stop;
  }
  return means;
}

std::vector<Variable> mean_of_weighted(const Variables& values, const Variable& weight, const Communicator& ranks) {
  std::map<DType, std::vector<std::size_t>> by_dtype;
  for (std::size_t i = 0; i < values.size(); ++i) by_dtype[values[i].dtype()].push_back(i);
  std::vector<Variable> means(values.size());
  for (const auto& [dtype, positions] : by_dtype) {
    Variables alike;
    for (const std::size_t i : positions) alike.push_back(values[i]);
    const std::vector<Variable> alike_means = mean_in_one_message(alike, cast(weight, dtype), ranks);
    for (std::size_t i = 0; i < positions.size(); ++i) means[positions[i]] = alike_means[i];
  }
  return means;
}

/// Throws on every rank unless all the ranks have the same number of variables, with the same `text_of`.
void require_alike(const NamedList& state, const Communicator& ranks, std::string_view what,
                   std::string (*text_of)(const Shared&)) {
  std::string text;
  for (const Named& named : state) text += text_of(named.variable);
  // Each rank sends its number of variables and a hash of their texts.
  const Tensor own = array({std::uint64_t{state.size()}, std::uint64_t{std::hash<std::string>()(text)}});
  Tensor all = Tensor::empty({ranks.size(), 2}, own.dtype());
  ranks.impl().channel->exchange({Exchange::Kind::Gather, 0, true}, own, all);
  const auto of_rank = all.to_nested<std::uint64_t, 2>();
  for (int rank = 1; rank < ranks.size(); ++rank) {
    if (of_rank[rank][0] != of_rank[0][0])
      reject<CommunicationError>("rank 0 has {} variables, and rank {} has {}", of_rank[0][0], rank, of_rank[rank][0]);
    if (of_rank[rank] != of_rank[0])
      reject<CommunicationError>("the variables of ranks 0 and {} have different {}", rank, what);
  }
}

/// Copies of the variables' values, all taken at one moment.
std::vector<Tensor> values_of(const NamedList& state) {
  const ScopedLockSet lock_set{Variables(state)};
  std::vector<Tensor> values;
  for (const Named& named : state) values.push_back(storage_of(named.variable).copy());
  return values;
}

Tensor value_at_root(const Tensor& own, const Communicator& ranks, int root) {
  Tensor result = Tensor::empty(own.shape(), own.dtype());
  ranks.impl().channel->exchange({Exchange::Kind::Broadcast, root}, own, result);
  return result;
}

}  // namespace

std::vector<Variable> weighted_mean(const Variables& values, const Operand& weight, const Communicator& ranks) {
  const Site site(weight, "weighted_mean");
  if (weight.ndim() != 0) reject<TypeError>("the weight {} is not a scalar", Variable(weight));
  Variables weighted;
  for (const Variable& value : values) {
    if (!is_float(value.dtype())) reject<TypeError>("{} is not of a float dtype", value);
    weighted.push_back(where(weight == 0, 0, value * cast(weight, value.dtype())));
  }
  return mean_of_weighted(weighted, weight, ranks);
}

void broadcast_state(const StateList& state, const Communicator& ranks, int root, Location where) {
  const Site site(where, "broadcast_state");
  if (root < 0 || root >= ranks.size())
    reject<ValueError>("the root is {}, and there are {} ranks", root, ranks.size());
  require_alike(state, ranks, "dtypes or numbers of axes",
                [](const Shared& variable) { return to_string(variable.type()); });
  std::vector<Tensor> values = values_of(state);
  std::vector<std::int64_t> own_extents;
  for (const Tensor& value : values) own_extents.insert(own_extents.end(), value.shape().begin(), value.shape().end());
  const std::vector<std::int64_t> extents = value_at_root(own_extents, ranks, root).to_vector<std::int64_t>();
  for (auto rest = std::span(extents); Tensor & value : values) {
    value.resize(Shape(rest.first(value.ndim())), value.dtype());
    rest = rest.subspan(value.ndim());
    value = value_at_root(value, ranks, root);
  }
  const ScopedLockSet lock_set({}, Variables(state));
  if (ranks.rank() == root) return;
  for (std::size_t i = 0; i < state.size(); ++i) overwrite(state[i].variable, std::move(values[i]));
}

TrainingStep data_parallel(const nn::Optimizer& optimizer, const Operand& loss, const Variable& batch,
                           const Communicator& ranks, const DataParallelOptions& options) {
  const Site site(loss, "data_parallel");
  if (batch.ndim() == 0) reject<TypeError>("the batch {} has no axis of samples", batch);
  // Apply the weight before differentiating, since a collective within the loss mixes the ranks' gradients.
  const Variable weight = shape(batch, 0);
  const Variable total = loss * cast(weight, loss.dtype());
  Variables values = grad(total, optimizer.parameters());
  values.push_back(where(weight == 0, 0, total));
  Variables means = mean_of_weighted(values, weight, ranks);
  const Variable mean_loss = means.back();
  means.pop_back();

  NamedList state = optimizer.parameters();
  state.insert(state.end(), optimizer.state().begin(), optimizer.state().end());
  require_alike(state, ranks, "shapes", [](const Shared& variable) { return to_string(variable.get_shape()); });
  broadcast_state(state, ranks);
  return {mean_loss, optimizer.updates(options.adjust ? options.adjust(means) : means)};
}

}  // namespace kroton::mpi
