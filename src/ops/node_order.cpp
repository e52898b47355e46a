#include "ops/node_order.h"

#include <algorithm>
#include <utility>

#include "ops/branch.h"
#include "ops/effect.h"
#include "ops/liveness.h"
#include "ops/loop.h"
#include "ops/regions.h"

namespace kroton {

/// Passes demands from the results down to the leaves, and then numbers the nodes' copies from the leaves up.
class NodeOrder::Builder {
 public:
  Builder(NodeOrder& order, const Detour& detour)
      : order_(order), graph_(order.results_, detour), places_(graph_.nodes().size()), copies_(places_.size()) {}

  void run() {
    const Demand always{Regions::top, true};
    for (const int result : graph_.results()) add_demand(result, always);
    for (int position = static_cast<int>(places_.size()) - 1; position >= 0; --position) place(position);
    order_.blocks_.resize(regions_.block_count());
    for (int position = 0; position < std::ssize(copies_); ++position) {
      for (Copy& copy : copies_[position]) add_entry(position, copy);
    }
    for (const int result : graph_.results()) order_.result_numbers_.push_back(number_for(result, always));
  }

 private:
  using Demand = Regions::Demand;
  using Node = Liveness::Node;

  struct Copy {
    Demand place;
    std::vector<int> blocks{};
    std::vector<Demand> of_inputs{};
    int first_result = 0;
  };

  void add_demand(int variable, Demand demand) {
    const int position = graph_.node_of(variable);
    const Node& node = graph_.nodes()[position];
    // These cost nothing and cannot fail, and others rely on finding them there.
    if (node.inputs.empty()) demand.block = Regions::top;
    if (is_row(*node.apply) || is_state(*node.apply) || is_step(*node.apply))
      demand.block = body_for(node, demand.block).value_or(demand.block);
    demand.value = demand.value || node.must_run;
    // It runs even if a loop that uses it has no step.
    if (node.must_run && as_effect(*node.apply) != nullptr)
      demand.block = regions_.outside_other_loops(demand.block, *node.apply);
    regions_.add(places_[position], demand, *node.apply);
  }

  /// The body that is given a step, a state or a row. There is none if the order is for a derivative within the body.
  std::optional<int> body_for(const Node& given, int block) const {
    const Apply& step = is_step(*given.apply) ? *given.apply : given.apply->inputs()[1].node();
    return regions_.body_around(block, step.op());
  }

  void place(int position) {
    const Node& node = graph_.nodes()[position];
    regions_.finish(places_[position], *node.apply);
    for (const Demand& where : std::exchange(places_[position], {})) {
      Copy& copy = copies_[position].emplace_back(Copy{where});
      for (int i = 0; i < std::ssize(node.inputs); ++i) {
        const Use use = node.use_of(i);
        copy.of_inputs.push_back({where.block, use == Use::Extent || (use == Use::Value && where.value)});
      }
      if (const Loop* loop = as_loop(*node.apply)) open_loop(position, *loop, copy);
      if (const Branch* branch = as_branch(*node.apply)) open_branch(position, *branch, copy);
      // A sequence is computed whether or not there is a step.
      if (const auto body = is_row(*node.apply) ? body_for(node, where.block) : std::nullopt)
        copy.of_inputs[0].block = regions_.parent_of(regions_.parent_of(*body));
      for (std::size_t i = 0; i < node.inputs.size(); ++i) add_demand(node.inputs[i], copy.of_inputs[i]);
    }
  }

  bool needs_result(const Node& node, const Copy& copy, int result) const {
    return copy.place.value && (copy.blocks.empty() || graph_.is_needed(node.first_result + result));
  }

  void open_branch(int position, const Branch& branch, Copy& copy) {
    const Node& node = graph_.nodes()[position];
    const Site site(node.apply->origin());
    const auto sides = regions_.open_branch(copy.place.block, position, node.apply->inputs()[0]);
    copy.blocks = {sides.begin(), sides.end()};
    for (int i = 0; i < branch.result_count; ++i) {
      for (const int side : {0, 1})
        copy.of_inputs[branch.input_for(side, i)] = {copy.blocks[side], needs_result(node, copy, i)};
    }
  }

  void open_loop(int position, const Loop& loop, Copy& copy) {
    const Node& node = graph_.nodes()[position];
    const Site site(node.apply->origin());
    const auto [prelude, body] =
        regions_.open_loop(copy.place.block, position, node.apply->inputs()[Loop::runs], *loop.step_op);
    copy.blocks = {prelude, body};
    for (int input = 0; input < std::ssize(node.inputs); ++input) {
      if (loop.is_in_body(input)) copy.of_inputs[input].block = body;
    }

    const auto states = std::span(node.inputs).subspan(loop.state(0), loop.state_count);
    for (int i = 0; i < loop.state_count; ++i) {
      // A loop that runs for its shapes alone carries the states that they depend on.
      const bool is_carried =
          graph_.is_needed(states[i]) && (copy.place.value || graph_.feeds_extents(graph_.node_of(states[i])));
      for (const int input : {Loop::initial(i), loop.state(i), loop.next(i)}) copy.of_inputs[input].value = is_carried;
    }
    for (int i = 0; i < loop.stack_count; ++i)
      copy.of_inputs[loop.collected(i)].value = needs_result(node, copy, loop.stack(i));
  }

  int number_for(int variable, const Demand& demand) const {
    const int position = graph_.node_of(variable);
    const Node& node = graph_.nodes()[position];
    const auto outermost = std::ranges::find_if(
        copies_[position], [&](const Copy& copy) { return regions_.serves(copy.place, demand, *node.apply); });
    if (outermost == copies_[position].end()) throw InternalError("a node does not run where it is needed");
    return outermost->first_result + variable - node.first_result;
  }

  void add_entry(int position, Copy& copy) {
    const Node& node = graph_.nodes()[position];
    const int block = copy.place.block;
    copy.first_result = order_.variable_count();
    Entry entry{.node = node.apply,
                .inputs = {},
                .first_result = copy.first_result,
                .needs_value = copy.place.value,
                .feeds_extents = graph_.feeds_extents(position),
                .region = regions_.region_of(block),
                .depth = regions_.depth_of(block),
                .blocks = copy.blocks};
    for (std::size_t i = 0; i < node.inputs.size(); ++i)
      entry.inputs.push_back(number_for(node.inputs[i], copy.of_inputs[i]));
    for (int i = 0; i < node.apply->output_count(); ++i)
      order_.numbered_.push_back({block, static_cast<int>(order_.blocks_[block].size()), needs_result(node, copy, i)});
    order_.blocks_[block].push_back(std::move(entry));
  }

  NodeOrder& order_;
  Liveness graph_;
  Regions regions_;
  /// By the nodes' positions.
  std::vector<std::vector<Demand>> places_;
  std::vector<std::vector<Copy>> copies_;
};

NodeOrder::NodeOrder(std::vector<Variable> results, const Detour& detour) : results_(std::move(results)) {
  Builder(*this, detour).run();
}

}  // namespace kroton
