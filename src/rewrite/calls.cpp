#include "rewrite/calls.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "analysis/liveness.h"
#include "analysis/node_order.h"
#include "graph/substitution.h"
#include "ops/control/call.h"

namespace kroton {
namespace {

using CallOp = std::shared_ptr<const Call>;

/// A call costs what fusion across its edges would have saved. So a subgraph must be this large, and calling it must
/// save this much compilation.
constexpr double min_size = 24;
constexpr double min_saving = 600;

bool has_calls(std::span<const Variable> results) {
  return std::ranges::any_of(nodes_in_order(results), [](const Apply* node) { return as_call(*node) != nullptr; });
}

/// `replace` gets each call's node, with its arguments already rebuilt, and gives the new results.
std::vector<Variable> replace_calls(std::span<const Variable> results,
                                    const std::function<Variables(const Apply&)>& replace) {
  VariableMap<Variables> replaced;
  return Substitution({}, [&](const Variable& variable) {
    const Apply& node = variable.node();
    if (as_call(node) == nullptr) return variable;
    const Site site(node.origin());
    if (!replaced.contains(node.output())) replaced.emplace(node.output(), replace(node));
    return replaced.at(node.output())[variable.index()];
  })(results);
}

/// The op for other results of the same parameters. It asks only for the shape of a parameter whose value they do not
/// need.
CallOp with_results(const Call& call, const Variables& results) {
  const Liveness liveness(results, {}, Liveness::Order::AsWritten);
  VariableSet needed;
  for (const Liveness::Node& node : liveness.nodes()) {
    if (node.inputs.empty() && liveness.is_needed(node.first_result)) needed.insert(node.apply->output());
  }
  std::vector<bool> reads;
  for (const Variable& parameter : call.parameters()) reads.push_back(needed.contains(parameter));
  return std::make_shared<const Call>(call.family(), results, call.options(), std::move(reads));
}

/// Whether the caller can know all the subgraph's extents before it calls it.
bool has_static_extents(const Call& call) {
  const Liveness liveness(call.results(), {}, Liveness::Order::AsWritten);
  for (int position = 0; const Liveness::Node& node : liveness.nodes()) {
    const Variable result = node.apply->output();
    const bool follows_from_shapes = result.ndim() == 0 && (node.op != nullptr ? !node.op->always_depends_on_values()
                                                                               : constant_value(result) != nullptr);
    if (liveness.feeds_extents(position++) && !follows_from_shapes) return false;
  }
  return true;
}

using Key = std::vector<std::pair<const void*, int>>;

Key key_of(const Call& call, std::span<const Variable> variables) {
  Key key{{call.family().get(), 0}};
  for (const Variable& variable : variables) key.emplace_back(&variable.node(), variable.index());
  return key;
}

class Preparation {
 public:
  /// Inlining may uncover further calls, so it repeats.
  std::vector<Variable> operator()(std::span<const Variable> roots) {
    std::vector<Variable> results(roots.begin(), roots.end());
    for (bool has_inlined = true; has_inlined && has_calls(results);) {
      results = merge_siblings(results);
      const std::unordered_map<const Call*, int> counts = count_callable(results);
      has_inlined = false;
      results = replace_calls(results, [&](const Apply& node) -> Variables {
        const Call& call = *as_call(node);
        if (is_worth_calling(call, counts.at(&call))) return node.outputs();
        has_inlined = true;
        return call.inlined(node.inputs());
      });
    }
    if (!has_calls(results)) return results;
    return replace_calls(results, [&](const Apply& node) { return (*prepared(*as_call(node)))(node.inputs()); });
  }

 private:
  static Variable own_result(const Variable& output) { return as_call(output.node())->results()[output.index()]; }

  const Call& op_for(const Call& sibling, const Variables& results) {
    CallOp& op = merged_ops_[key_of(sibling, results)];
    if (op == nullptr) op = std::make_shared<const Call>(sibling.family(), results, sibling.options());
    return *op;
  }

  /// For each result of a call, the regions that would guard it if it were the call's only result.
  VariableMap<std::set<int>> regions_of(std::span<const Variable> results, std::span<const Variable> outputs) {
    Substitution separate({}, [&](const Variable& variable) {
      const Call* const call = as_call(variable.node());
      const Site site(variable.node().origin());
      return call != nullptr ? op_for(*call, {own_result(variable)})(variable.node().inputs()).front() : variable;
    });
    const NodeOrder order(separate(results));
    std::unordered_map<const Apply*, std::set<int>> by_node;
    for (int block = 0; block < order.block_count(); ++block) {
      for (const NodeOrder::Entry& entry : order.entries(block)) {
        if (entry.needs_value && entry.region != 0) by_node[entry.node].insert(entry.region);
      }
    }
    VariableMap<std::set<int>> regions;
    for (const Variable& output : outputs) regions.emplace(output, by_node[&separate(output).node()]);
    return regions;
  }

  /// A call computes all its results. So results that different conditions guard stay in different calls.
  std::vector<Variable> merge_siblings(std::span<const Variable> results) {
    // For each group of siblings, the variables of the subgraph that are used.
    std::map<Key, Variables> used;
    std::vector<Variable> outputs = post_order(results);
    std::erase_if(outputs, [](const Variable& variable) { return as_call(variable.node()) == nullptr; });
    const VariableMap<std::set<int>> regions = regions_of(results, outputs);
    const auto group_of = [&](const Variable& output) {
      Key key = key_of(*as_call(output.node()), output.node().inputs());
      for (const int region : regions.at(output)) key.emplace_back(nullptr, region);
      return key;
    };
    for (const Variable& output : outputs) used[group_of(output)].push_back(own_result(output));
    for (auto& [group, variables] : used) sort_and_deduplicate(variables);

    std::map<Key, Variables> merged;
    VariableMap<Variable> detours;
    for (const Variable& output : outputs) {
      const Key group = group_of(output);
      const Variables& variables = used.at(group);
      const Call& call = *as_call(output.node());
      const Site site(output.node().origin());
      if (!merged.contains(group)) merged.emplace(group, op_for(call, variables)(output.node().inputs()));
      const auto position =
          std::ranges::find_if(variables, std::bind_front(is, own_result(output))) - variables.begin();
      detours.emplace(output, merged.at(group)[position]);
    }
    return Substitution({}, {}, [&](const Variable& variable) {
      const auto found = detours.find(variable);
      return found != detours.end() ? &found->second : nullptr;
    })(results);
  }

  /// The order is the same for every group, so that equal groups get one op.
  void sort_and_deduplicate(Variables& variables) {
    for (const Variable& variable : variables) ranks_.emplace(variable, ranks_.size());
    std::ranges::sort(variables, {}, [&](const Variable& variable) { return ranks_.at(variable); });
    variables.erase(std::unique(variables.begin(), variables.end(), Identity()), variables.end());
  }

  /// How many nodes each op has. It is 0 if one of them cannot be a call, because it gives only shapes, or gives
  /// integers that an extent may follow from.
  static std::unordered_map<const Call*, int> count_callable(std::span<const Variable> results) {
    const Liveness liveness(results, {}, Liveness::Order::AsWritten);
    std::unordered_map<const Call*, int> counts;
    for (int position = 0; position < std::ssize(liveness.nodes()); ++position) {
      const Apply& node = *liveness.nodes()[position].apply;
      if (as_call(node) == nullptr) continue;
      bool is_needed = false;
      bool gives_extents = false;
      for (const Variable& result : node.outputs()) {
        is_needed = is_needed || liveness.is_needed(liveness.number_of(result));
        gives_extents = gives_extents || (!is_float(result.dtype()) && liveness.feeds_extents(position));
      }
      const auto [count, is_new] = counts.try_emplace(as_call(node), 0);
      count->second = is_needed && !gives_extents && (is_new || count->second > 0) ? count->second + 1 : 0;
    }
    return counts;
  }

  bool is_worth_calling(const Call& call, int count) {
    const bool saves_compilation = call.size() >= min_size && call.size() * (count - 1) >= min_saving;
    return count > 0 && (saves_compilation || call.options().is_recomputation) && prepared(call) != nullptr;
  }

  /// The op with the calls in its own subgraph prepared, or null if it cannot be called.
  const CallOp& prepared(const Call& call) {
    if (!prepared_.contains(&call)) {
      const CallOp op = with_results(call, (*this)(call.results()));
      prepared_.emplace(&call, has_static_extents(*op) ? op : nullptr);
    }
    return prepared_.at(&call);
  }

  VariableMap<std::size_t> ranks_;
  /// By the family and the results. This keeps the keys of `prepared_` alive.
  std::map<Key, CallOp> merged_ops_;
  std::unordered_map<const Call*, CallOp> prepared_;
};

}  // namespace

std::vector<Variable> prepare_calls(std::span<const Variable> results) { return Preparation()(results); }

std::vector<Variable> inline_calls(std::span<const Variable> results) {
  std::vector<Variable> inlined(results.begin(), results.end());
  while (has_calls(inlined))
    inlined = replace_calls(inlined, [](const Apply& node) { return as_call(node)->inlined(node.inputs()); });
  return inlined;
}

std::vector<Variable> rewrite_with_subgraphs(std::span<const Variable> results, const GraphRewrite& rewrite) {
  std::unordered_map<const Call*, CallOp> rewritten;
  const GraphRewrite visit = [&](std::span<const Variable> graph) {
    if (!has_calls(graph)) return rewrite(graph);
    return rewrite(replace_calls(graph, [&](const Apply& node) {
      const Call& call = *as_call(node);
      if (!rewritten.contains(&call)) rewritten.emplace(&call, with_results(call, visit(call.results())));
      return (*rewritten.at(&call))(node.inputs());
    }));
  };
  return visit(results);
}

}  // namespace kroton
