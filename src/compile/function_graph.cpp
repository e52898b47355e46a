#include "compile/function_graph.h"

#include <algorithm>

#include "compile/carried_updates.h"
#include "graph/diagnostics.h"
#include "graph/leaves.h"
#include "graph/site.h"
#include "graph/substitution.h"
#include "ops/effects/after.h"
#include "rewrite/calls.h"
#include "rewrite/gradient_marks.h"
#include "rewrite/pipeline.h"
#include "rewrite/replace.h"

namespace kroton {
namespace {

/// Maps each input to its leaf. An input that is not already a leaf gets a new one, which cuts the graph there.
VariableMap<Variable> cut_at(const List<In>& inputs) {
  VariableMap<Variable> leaves;
  for (const In& in : inputs) {
    const Variable& variable = in.variable;
    if (is_shared(variable)) reject<TypeError>("the shared variable {} cannot be an input; use givens", variable);
    if (constant_value(variable) != nullptr) reject<TypeError>("the constant {} cannot be an input", variable);
    const Variable leaf = is_input(variable) ? variable : input(variable.type(), brief(variable));
    const bool is_new = leaves.emplace(variable, leaf).second;
    if (!is_new) reject<GraphError>("{} is listed twice as an input", variable);
  }
  return leaves;
}

/// Adds results to a graph, and finds the leaves that they depend on.
class Assembly {
 public:
  Assembly(FunctionGraph& graph, VariableMap<Variable> replacements)
      : graph_(graph), replacements_(std::move(replacements)), substitute_(replacements_) {
    for (int i = 0; i < graph.input_count; ++i) leaf_numbers_.emplace(graph.leaves[i], i);
  }

  void add_shared(const Shared& variable) { number_of(variable); }
  void add_output(const Variable& output) { add_result(prepared(output), std::nullopt); }

  void add_update(const Variable& target, const Variable& value) {
    if (!is_shared(target)) reject<TypeError>("{} has an update, but is not a shared variable", target);
    if (!updated_.insert(target).second) reject<GraphError>("{} has two updates", target);
    const int leaf = number_of(target);
    add_result(prepared(conform(value, target, "the update of")), leaf);
  }

  /// A default update may bring in further shared variables, with default updates of their own.
  void add_default_updates(const SharedSelection& left_out) {
    if (left_out.all) return;
    const VariableSet listed(left_out.listed.begin(), left_out.listed.end());
    const VariableSet given = updated_;
    const auto is_open = [&](const Variable& target) { return !updated_.contains(target) && !listed.contains(target); };
    std::size_t leaf = graph_.input_count;
    do {
      for (; leaf < graph_.leaves.size(); ++leaf) {
        const Shared variable(graph_.leaves[leaf]);
        if (!is_open(variable)) continue;
        if (const Variable update = variable.default_update(); update.defined()) add_update(variable, update);
      }
      for (const auto& [target, next] : carried_.combined()) {
        if (given.contains(target) || listed.contains(target)) continue;
        check_carried(target, next);
        if (!is_open(target)) continue;
        updated_.insert(target);
        add_result(conform(next, target, "the update of"), number_of(target));
      }
    } while (leaf < graph_.leaves.size());
  }

  void check_replacements() const { check_replaceable(originals_, replacements_); }
  bool uses(const Variable& variable) const { return reached_.contains(variable); }

 private:
  static void check_carried(const Variable& target, const Variable& next) {
    const Site site(next.node().origin());
    if (Shared(target).default_update().defined())
      reject<GraphError>("{} has both a default update and one from with_update", target);
    const bool is_batched = next.ndim() != target.ndim();
    if (is_batched || !next.node().open_loops().empty()) {
      reject<GraphError>("{} cannot be updated {}; no_default_updates leaves it out", target,
                         is_batched ? "by each member of a vectorised batch" : "from inside a scan");
    }
  }

  int number_of(const Variable& leaf) {
    const auto [entry, is_new] = leaf_numbers_.emplace(leaf, static_cast<int>(graph_.leaves.size()));
    if (is_new && !is_shared(leaf))
      reject<GraphError>("the results depend on {} or its shape, and it is not among the inputs", leaf);
    if (is_new) graph_.leaves.push_back(leaf);
    return entry->second;
  }

  Variable prepared(const Variable& original) {
    originals_.push_back(original);
    return carried_.take_from(substitute_(original));
  }

  void add_result(const Variable& result, std::optional<int> updated_leaf) {
    if (!result.node().open_loops().empty())
      reject<GraphError>("{} depends on a step of a scan, and is used outside it; `collect` it", result);
    for (const Variable& variable : newly_reached({&result, 1}, reached_)) {
      if (variable.owner() == nullptr && constant_value(variable) == nullptr) number_of(variable);
    }
    graph_.results.push_back(result);
    graph_.updated_leaves.push_back(updated_leaf);
  }

  FunctionGraph& graph_;
  VariableMap<Variable> replacements_;
  Substitution substitute_;
  CarriedUpdates carried_;
  std::vector<Variable> originals_;
  VariableMap<int> leaf_numbers_;
  VariableSet reached_;
  VariableSet updated_;
};

/// Restores the outputs' names. An output loses its name if rewriting merges it with another variable, or replaces it
/// by its input.
void keep_output_names(const Variables& outputs, std::vector<Variable>& results) {
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].name().empty() || results[i].name() == outputs[i].name()) continue;
    const Site site(outputs[i].node().origin());
    // The number keeps the new node from being merged with that of another output.
    results[i] = after(results[i], Variable(static_cast<std::int64_t>(i))).named(outputs[i].name());
  }
}

}  // namespace

FunctionGraph::FunctionGraph(const List<In>& given_inputs, const Variables& outputs, const FunctionOptions& options,
                             const Config& settings, std::span<const Shared> first_shared)
    : control(settings),
      input_count(static_cast<int>(given_inputs.size())),
      output_count(static_cast<int>(outputs.size())),
      has_outputs_on_device(options.outputs_on_device && settings.device != Device::Cpu) {
  const VariableMap<Variable> cuts = cut_at(given_inputs);
  for (const In& in : given_inputs) leaves.push_back(cuts.at(in.variable));

  Assembly assembly(*this, with_replacements(cuts, options.givens, "given"));
  for (const Shared& variable : first_shared) assembly.add_shared(variable);
  for (const Variable& output : outputs) assembly.add_output(output);
  for (const auto& [target, value] : options.updates) assembly.add_update(target, value);
  assembly.add_default_updates(options.no_default_updates);
  assembly.check_replacements();

  for (int i = 0; i < input_count; ++i) {
    if (assembly.uses(leaves[i])) continue;
    complain<GraphError>(options.on_unused_input,
                         fmt::format("the input {} is unused; on_unused_input can allow that", leaves[i]));
  }
  results = prepare_calls(results);
  if (settings.mode == Mode::Debug) {
    written = results;
    users_rules = options.rewrites;
  }
  results =
      stabilize(options.rewrites.empty() ? results : apply_users_rules(results, options.rewrites, control), control);
  keep_output_names(outputs, results);
  reference_results = users_rules.empty() ? results : stabilize(written, control.unobserved());
}

}  // namespace kroton
