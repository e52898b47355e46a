#pragma once

// Assembles the graph of a function from its inputs, outputs, updates and givens. Every mode starts from this graph.

#include <kroton/function.h>

#include <optional>
#include <vector>

#include "rewrite/rewrite_control.h"

namespace kroton {

/// A function's graph after it has been cut at its inputs, given its replacements and default updates, and stabilised.
struct FunctionGraph {
  /// The variables in `first_shared` come first among the shared leaves, whether the graph uses them or not.
  FunctionGraph(const List<In>& given_inputs, const Variables& outputs, const FunctionOptions& options,
                const Config& settings, std::span<const Shared> first_shared = {});

  int update_count() const { return static_cast<int>(results.size()) - output_count; }
  /// The leaf that update number `update` is for.
  int leaf_of_update(int update) const { return updated_leaves[output_count + update].value(); }

  /// Controls both the rewrites that built this graph and the rewrites that follow.
  RewriteControl control;
  /// The inputs, then the shared variables.
  std::vector<Variable> leaves;
  int input_count = 0;
  /// The outputs, then the updates' values.
  std::vector<Variable> results;
  /// What the reference evaluator computes. In Debug mode the user's rules are not applied here, so that those rules
  /// are checked too.
  std::vector<Variable> reference_results;
  /// In Debug mode, the results before any rewrite and the user's rules, so that the rewriting can be repeated.
  std::vector<Variable> written;
  std::vector<RewriteRule> users_rules;
  int output_count = 0;
  bool has_outputs_on_device = false;
  /// For each result that is an update, the leaf that it updates.
  std::vector<std::optional<int>> updated_leaves;
};

}  // namespace kroton
