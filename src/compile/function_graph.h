#pragma once

#include <kroton/function.h>

#include <optional>
#include <vector>

#include "rewrite/rewrite_control.h"

namespace kroton {

/// A function's graph once it is cut at its inputs, givens are in place, default updates are added, and it is stable.
struct FunctionGraph {
  /// `first_shared` come first among the shared variables, whether they are used or not.
  FunctionGraph(const List<In>& given_inputs, const Variables& outputs, const FunctionOptions& options,
                const Config& settings, std::span<const Shared> first_shared = {});

  int update_count() const { return static_cast<int>(results.size()) - output_count; }
  /// The leaf that update number `update` is for.
  int leaf_of_update(int update) const { return updated_leaves[output_count + update].value(); }

  /// For the rewrites so far, and for those that follow.
  RewriteControl control;
  /// The inputs, then the shared variables.
  std::vector<Variable> leaves;
  int input_count = 0;
  /// The outputs, then the updates' values.
  std::vector<Variable> results;
  /// What the reference evaluator computes. In Debug mode it lacks the user's rules, so that they are checked too.
  std::vector<Variable> reference_results;
  /// In Debug mode, what it takes to do the rewriting again.
  std::vector<Variable> written;
  std::vector<RewriteRule> users_rules;
  int output_count = 0;
  bool has_outputs_on_device = false;
  /// For each result, the leaf that it is the next value of, if any.
  std::vector<std::optional<int>> updated_leaves;
};

}  // namespace kroton
