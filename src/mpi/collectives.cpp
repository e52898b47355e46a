// The collectives as ops of a graph, with their derivatives: `all_reduce`, `broadcast` and `all_gather`.

#include <kroton/elementwise.h>
#include <kroton/indexing.h>
#include <kroton/reductions.h>
#include <kroton/shaping.h>

#include <algorithm>
#include <cmath>

#include "mpi/channel.h"
#include "ops/control/scan.h"
#include "ops/effects/effect.h"

namespace kroton::mpi {
namespace {

using Kind = Exchange::Kind;

/// Combines two ranks' values. Kroton does this itself, in rank order, because MPI's own max and min may lose a NaN.
template <class T>
T combine(Kind kind, T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(a) || std::isnan(b)) return std::isnan(a) ? a : b;
    if (kind == Kind::Sum) return a + b;
  } else if (kind == Kind::Sum) {
    return static_cast<T>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
  }
  return kind == Kind::Max ? std::max(a, b) : std::min(a, b);
}

/// The first input is the value. The other inputs are the steps of the scans that the op is built in, which keep the op
/// inside those scans.
class Collective final : public Effect {
 public:
  Collective(Communicator ranks, Exchange exchange) : ranks_(std::move(ranks)), exchange_(exchange) {
    exchange_.op_number = channel().number_op();
  }

  static Variable apply(const Variable& x, const Communicator& ranks, Exchange exchange) {
    std::vector<Variable> inputs{x};
    std::ranges::copy(steps_under_construction(), std::back_inserter(inputs));
    return kroton::apply<Collective>(std::move(inputs), ranks, exchange);
  }

  std::string_view name() const override {
    if (exchange_.kind == Kind::Broadcast) return "broadcast";
    return exchange_.kind == Kind::Gather ? "all_gather" : "all_reduce";
  }
  Attributes attribute_list() const override {
    if (exchange_.kind == Kind::Broadcast) return {{"root", exchange_.root}};
    return {{"max", exchange_.kind == Kind::Max}, {"min", exchange_.kind == Kind::Min}};
  }
  std::string format(std::span<const std::string> inputs) const override { return Op::format(inputs.first(1)); }
  Masking masking() const override {
    return exchange_.kind == Kind::Sum || exchange_.kind == Kind::Gather ? Masking::None : Masking::Lasting;
  }
  Linearity linearity(int input) const override {
    return input == 0 && exchange_.kind != Kind::Max && exchange_.kind != Kind::Min ? Linearity::Term : Linearity::None;
  }

  std::vector<ExtentList> result_shapes(ShapeContext& context) const override {
    ExtentList shape = context.shape(0);
    if (exchange_.kind == Kind::Gather) shape.insert(shape.begin(), ranks_.size());
    return {shape};
  }

  void evaluate(const Evaluation& evaluation) const override {
    const Tensor& own = evaluation.input(0);
    const bool is_done_by_mpi = exchange_.kind == Kind::Sum || exchange_.kind == Kind::Broadcast;
    if (is_done_by_mpi && !Recording::is_on()) return channel().exchange(exchange_, own, evaluation.result());

    Tensor all = Recording::once(*this, own, [&] {
      Tensor stack = Tensor::empty({ranks_.size() * own.size()}, own.dtype());
      channel().exchange({exchange_.kind, exchange_.root, true, exchange_.op_number}, own, stack);
      return stack;
    });
    // A run that repeats the call to check it may have computed a different value for this rank.
    std::ranges::copy(own.bytes(), all.bytes().subspan(ranks_.rank() * own.bytes().size()).begin());
    combine_gathered(all, evaluation.result());
  }

  std::vector<Derivative> pull_back(const Pullback& pullback) const override {
    // A sum over the ranks starts from one rank's value and not from +0, so an element is absent if it is absent on
    // every rank.
    const Derivative& cotangent = pullback.cotangent();
    const Derivative gradient = cotangent.with_value(total(pullback.node, cotangent.value));
    if (exchange_.kind == Kind::Sum) return {gradient};
    if (exchange_.kind == Kind::Gather) return {gradient.with_value(gradient.value[ranks_.rank()])};
    // Every rank builds the same graph, so that no rank leaves out the sum.
    if (exchange_.kind == Kind::Broadcast) return {only_where(constant(ranks_.rank() == exchange_.root), gradient)};
    return {for_extremes(gradient, pullback.node)};
  }

  std::vector<Derivative> push_forward(const Pushforward& pushforward) const override {
    const Derivative& tangent = pushforward.tangent();
    if (linearity(0) == Linearity::Term)
      return {tangent.with_value(in_same_scans(pushforward.node.inputs(), tangent.value, exchange_))};
    const Derivative own = for_extremes(tangent, pushforward.node);
    return {own.with_value(total(pushforward.node, own.value))};
  }

  std::vector<Batched> batch(const Batching& batching) const override {
    const Variable result = batching.node.with_inputs({batching.inputs.begin(), batching.inputs.end()})->output();
    if (exchange_.kind != Kind::Gather) return {{result}};
    std::vector<int> axes{1, 0};
    while (std::ssize(axes) < result.ndim()) axes.push_back(static_cast<int>(axes.size()));
    return {{transpose(result, axes)}};
  }

  /// Another rank may have given the shared variables to the two calls in the opposite order, which would deadlock. If
  /// both calls use this channel, the channel detects that by itself.
  std::exception_ptr give_up_behind(const void* awaited) const override {
    if (awaited == &channel()) return nullptr;
    const std::string cause =
        "calls with collectives on two communicators have needed one shared variable at once, so that the ranks could "
        "wait for each other for ever; make such calls one after the other, in the same order on every rank";
    channel().leave(cause);
    return std::make_exception_ptr(CommunicationError(at_current_site(cause)));
  }

 private:
  Channel& channel() const { return *ranks_.impl().channel; }

  /// A collective on `x`, inside the same scans as the node that has these inputs.
  Variable in_same_scans(std::vector<Variable> inputs, const Variable& x, Exchange exchange) const {
    inputs.front() = x;
    return kroton::apply<Collective>(std::move(inputs), ranks_, exchange);
  }

  Variable total(const Apply& node, const Variable& x) const { return in_same_scans(node.inputs(), x, {Kind::Sum}); }

  /// Ranks that tie for the extreme divide the derivative evenly, as elements do in `max`.
  Derivative for_extremes(const Derivative& derivative, const Apply& node) const {
    const Variable is_extreme = node.inputs()[0] == node.output();
    return only_where(is_extreme,
                      chain(derivative, reciprocal(total(node, cast(is_extreme, derivative.value.dtype())))));
  }

  void combine_gathered(const Tensor& all, Tensor& result) const {
    const std::size_t bytes = result.bytes().size();
    std::ranges::copy(all.bytes().subspan(exchange_.root * bytes, bytes), result.bytes().begin());
    if (exchange_.kind == Kind::Broadcast) return;
    visit_dtype(all.dtype(), [&]<class T>(T) {
      const std::span<T> total = result.data<T>();
      for (auto rest = all.data<T>().subspan(total.size()); !rest.empty(); rest = rest.subspan(total.size())) {
        for (std::size_t i = 0; i < total.size(); ++i) total[i] = combine(exchange_.kind, total[i], rest[i]);
      }
    });
  }

  Communicator ranks_;
  Exchange exchange_;
};

}  // namespace

Variable all_reduce(const Operand& x, const Communicator& ranks, Reduction reduction) {
  const Site site(x, "all_reduce");
  if (reduction == Reduction::Max) return Collective::apply(x, ranks, {Kind::Max});
  if (reduction == Reduction::Min) return Collective::apply(x, ranks, {Kind::Min});
  if (reduction == Reduction::Mean)
    return Collective::apply(is_float(x.dtype()) ? Variable(x) : cast(x, DType::Float64), ranks, {Kind::Sum}) /
           ranks.size();
  // Narrow integers and bools widen, as they do in `sum`.
  return Collective::apply(sum(expand_dims(x, 0), {.axis = 0}), ranks, {Kind::Sum});
}

Variable broadcast(const Operand& x, const Communicator& ranks, int root) {
  const Site site(x, "broadcast");
  if (root < 0 || root >= ranks.size())
    reject<ValueError>("the root is {}, and there are {} ranks", root, ranks.size());
  return Collective::apply(x, ranks, {Kind::Broadcast, root});
}

Variable all_gather(const Operand& x, const Communicator& ranks) {
  const Site site(x, "all_gather");
  return Collective::apply(x, ranks, {Kind::Gather});
}

}  // namespace kroton::mpi
