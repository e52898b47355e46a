#include "analysis/node_order.h"

#include <algorithm>
#include <map>
#include <utility>

#include "analysis/liveness.h"
#include "analysis/regions.h"
#include "ops/control/branch.h"
#include "ops/control/loop.h"
#include "ops/core/unique_op.h"
#include "ops/effects/effect.h"

namespace kroton {
namespace {

/// A node that needs more copies than this gets a guard. Otherwise its copies could multiply from layer to layer.
constexpr std::size_t max_plain_copies = 16;
/// A guard cannot serve regions whose conditions depend on the node itself. This limits the copies of a loop or a
/// branch for such regions.
constexpr std::size_t max_control_copies = 1024;

bool is_control(const Apply& node) { return as_loop(node) != nullptr || as_branch(node) != nullptr; }

}  // namespace

/// Passes demands from the results down to the leaves, and then numbers the nodes' copies from the leaves up.
class NodeOrder::Builder {
 public:
  Builder(NodeOrder& order, const Detour& detour, Liveness::Order node_order)
      : order_(order),
        node_order_(node_order),
        graph_(order.results_, detour, node_order),
        node_count_(static_cast<int>(graph_.nodes().size())),
        places_(node_count_),
        copies_(node_count_) {}

  /// Returns false if a node needs a guard and the order is not `ConditionsFirst`. The caller must then start again.
  bool run() {
    const Demand always{Regions::top, true};
    for (const int result : graph_.results()) add_demand(result, always);
    for (int position = node_count_ - 1; position >= 0; --position) {
      if (needs_guard(position)) {
        if (node_order_ != Liveness::Order::ConditionsFirst) return false;
        add_guards(position);
      }
      place({position, position});
    }
    order_.blocks_.resize(regions_.block_count());
    for (int position = 0; position < node_count_; ++position) {
      add_entries(position);
      for (auto [guard, end] = guards_.equal_range(position); guard != end; ++guard) {
        for (int added = guard->second.first_node; added <= guard->second.node; ++added) add_entries(added);
      }
    }
    for (const int result : graph_.results()) order_.result_numbers_.push_back(number_for(result, always));
    return true;
  }

 private:
  using Demand = Regions::Demand;
  using Node = Liveness::Node;
  /// A pair of positions: the graph's node that a node runs with, and the node itself. The two are equal except for the
  /// nodes of a guard, which run with the guarded node.
  using Position = Regions::Position;

  struct Copy {
    Demand place;
    std::vector<int> blocks{};
    std::vector<Demand> of_inputs{};
    int first_result = 0;
  };

  /// An added branch, whose results replace those of the guarded node in the `served` places.
  struct Guard {
    Regions::Places served;
    /// The added nodes compute the condition from `first_node` on, and end with the branch itself at `node`.
    int first_node;
    int node;
  };

  bool needs_guard(int position) const {
    if (places_[position].size() <= 1) return false;
    const Node& node = graph_.nodes()[position];
    const std::vector<Demand> places = regions_.fewest(places_[position], *node.apply);
    // A user could tell if a print or a callback ran twice.
    const bool is_observable =
        node.op != nullptr && identity_of(*node.op) != nullptr && node.op->always_depends_on_values();
    if (is_observable && std::ranges::count(places, true, &Demand::value) > 1 && !is_step(*node.apply)) return true;
    if (places.size() <= max_plain_copies || node.inputs.empty()) return false;
    if (is_step(*node.apply) || is_state(*node.apply) || is_row(*node.apply)) return false;
    // An extent that came out of a guard would count as data-dependent.
    return !graph_.feeds_extents(position) || is_control(*node.apply);
  }

  /// Groups the node's places by the region in which their routes start, and replaces each group by one guarded place.
  void add_guards(int position) {
    const Apply& node = *graph_.nodes()[position].apply;
    const auto is_known = [&](const Variable& condition) {
      return graph_.node_of(graph_.number_of(condition)) < position;
    };
    struct Group {
      int start;
      std::vector<Demand> places{};
      std::vector<BranchPath> paths{};
    };
    std::map<std::pair<int, bool>, Group> groups;
    const auto keep = [&](const Demand& where) { regions_.add(places_[position], where, node); };
    for (const Demand& where : regions_.fewest(std::exchange(places_[position], {}), node)) {
      Regions::Route route = regions_.route_to(where.block, node, is_known);
      if (route.path.empty()) {
        keep(where);
        continue;
      }
      Group& group =
          groups.try_emplace({regions_.region_of(route.start), where.value}, Group{route.start}).first->second;
      group.start = regions_.earlier(group.start, route.start);
      group.places.push_back(where);
      group.paths.push_back(std::move(route.path));
    }
    for (const auto& [key, group] : groups) {
      if (group.places.size() == 1) keep(group.places.front());
    }

    const Site site(node.origin());
    for (const auto& [key, group] : groups) {
      if (group.places.size() > 1) add_guard(position, group.places, is_any_taken(group.paths), group.start);
    }
    if (is_control(node) && places_[position].size() > max_control_copies) {
      reject<GraphError>("its result is needed under more than {} combinations of conditions that depend on it",
                         max_control_copies);
    }
  }

  void add_guard(int position, const std::vector<Demand>& served, const Variable& condition, int block) {
    const auto first_node = static_cast<int>(graph_.nodes().size());
    const Variable& branch = order_.guards_.emplace_back(guard(condition, graph_.nodes()[position].apply->outputs()));
    graph_.add_guard(branch, position);
    const int last_node = static_cast<int>(graph_.nodes().size()) - 1;
    places_.resize(last_node + 1);
    copies_.resize(last_node + 1);
    Regions::Places places;
    for (const Demand& where : served)
      places.emplace(std::pair(regions_.region_of(where.block), where.value), where.block);
    guards_.emplace(position, Guard{std::move(places), first_node, last_node});
    add_demand(graph_.number_of(branch), {block, served.front().value});
    for (int added = last_node; added >= first_node; --added) place({position, added});
  }

  void add_demand(int variable, Demand demand) {
    const int position = graph_.node_of(variable);
    const Node& node = graph_.nodes()[position];
    // Leaves, and a loop's step, states and rows, cost nothing and cannot fail. Other code relies on finding the leaves
    // at the top level, and the rest directly in their loop's body.
    if (node.inputs.empty()) demand.block = Regions::top;
    if (is_row(*node.apply) || is_state(*node.apply) || is_step(*node.apply))
      demand.block = body_for(node, demand.block).value_or(demand.block);
    demand.value = demand.value || node.must_run;
    // An effect runs even if a loop that uses it has no step.
    if (node.must_run && as_effect(*node.apply) != nullptr)
      demand.block = regions_.outside_other_loops(demand.block, *node.apply);
    regions_.add(places_[position], demand, *node.apply);
  }

  /// The body of the loop that a step, a state or a row belongs to. There is no such body if the order is for a
  /// derivative taken inside the body.
  std::optional<int> body_for(const Node& given, int block) const {
    const Apply& step = is_step(*given.apply) ? *given.apply : given.apply->inputs()[1].node();
    return regions_.body_around(block, step.op());
  }

  void place(Position at) {
    const int position = at.second;  // The node itself: see `Position`.
    const Node& node = graph_.nodes()[position];
    for (const Demand& where : regions_.fewest(std::exchange(places_[position], {}), *node.apply)) {
      Copy& copy = copies_[position].emplace_back(Copy{where});
      for (int i = 0; i < std::ssize(node.inputs); ++i) {
        const Use use = node.use_of(i);
        copy.of_inputs.push_back({where.block, use == Use::Extent || (use == Use::Value && where.value)});
      }
      if (const Loop* loop = as_loop(*node.apply)) open_loop(at, *loop, copy);
      if (const Branch* branch = as_branch(*node.apply)) open_branch(at, *branch, copy);
      // A sequence is computed whether or not there is a step.
      if (const auto body = is_row(*node.apply) ? body_for(node, where.block) : std::nullopt)
        copy.of_inputs[0].block = regions_.parent_of(regions_.parent_of(*body));
      for (std::size_t i = 0; i < node.inputs.size(); ++i) add_demand(node.inputs[i], copy.of_inputs[i]);
    }
  }

  bool needs_result(const Node& node, const Copy& copy, int result) const {
    return copy.place.value && (copy.blocks.empty() || graph_.is_needed(node.first_result + result));
  }

  void open_branch(Position position, const Branch& branch, Copy& copy) {
    const Node& node = graph_.nodes()[position.second];
    const Site site(node.apply->origin());
    const auto sides = regions_.open_branch(copy.place.block, position, node.apply->inputs()[0]);
    copy.blocks = {sides.begin(), sides.end()};
    for (int i = 0; i < branch.result_count; ++i) {
      for (const int side : {0, 1})
        copy.of_inputs[branch.input_for(side, i)] = {copy.blocks[side], needs_result(node, copy, i)};
    }
  }

  void open_loop(Position position, const Loop& loop, Copy& copy) {
    const Node& node = graph_.nodes()[position.second];
    const Site site(node.apply->origin());
    const auto [prelude, body] =
        regions_.open_loop(copy.place.block, position, node.apply->inputs()[Loop::runs], *loop.step_op);
    copy.blocks = {prelude, body};
    for (int input = 0; input < std::ssize(node.inputs); ++input) {
      if (loop.is_in_body(input)) copy.of_inputs[input].block = body;
    }

    const auto states = std::span(node.inputs).subspan(loop.state(0), loop.state_count);
    for (int i = 0; i < loop.state_count; ++i) {
      // A loop that runs only for its shapes still carries the states that those shapes depend on.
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
    const auto serves = [&](const Demand& place) { return regions_.serves(place, demand, *node.apply); };
    const int result = variable - node.first_result;
    const auto outermost = std::ranges::find_if(copies_[position], serves, &Copy::place);
    if (outermost != copies_[position].end()) return outermost->first_result + result;
    for (auto [guard, end] = guards_.equal_range(position); guard != end; ++guard) {
      if (regions_.serves(guard->second.served, demand, *node.apply))
        return copies_[guard->second.node].front().first_result + result;
    }
    throw InternalError("a node does not run where it is needed");
  }

  void add_entries(int position) {
    for (Copy& copy : copies_[position]) add_entry(position, copy);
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
  Liveness::Order node_order_;
  Liveness graph_;
  /// Does not count the nodes of guards, which come after the graph's own nodes in the lists.
  int node_count_;
  Regions regions_;
  /// These three are indexed by the node's position.
  std::vector<Regions::Places> places_;
  std::vector<std::vector<Copy>> copies_;
  std::multimap<int, Guard> guards_;
};

NodeOrder::NodeOrder(std::vector<Variable> results, const Detour& detour) : results_(std::move(results)) {
  if (!Builder(*this, detour, Liveness::Order::AsWritten).run())
    Builder(*this, detour, Liveness::Order::ConditionsFirst).run();
}

}  // namespace kroton
