#pragma once

#include <kroton/graph.h>

#include <functional>
#include <optional>
#include <vector>

#include "graph/traversal.h"
#include "rewrite/rewrite_control.h"

namespace kroton {

struct Rule;

/// How a rule looks at what lies below the node that it is tried on.
///
/// The optimiser looks at the graph as it is. `grad` may not look inside some variables, sees others in their stable
/// forms, and needs to know which ones a rule looked through.
class Matcher {
 public:
  /// What to see in a variable's place; undefined if it may not be looked into.
  using Sight = std::function<Variable(const Variable&)>;

  explicit Matcher(const RewriteControl& control, Sight sight = {}) : control_(control), sight_(std::move(sight)) {}

  const RewriteControl& control() const { return control_; }

  /// The node behind the variable, a leaf's too; null if it may not be looked into.
  const Apply* open(const Variable& variable);
  /// The same, but null unless the node's op is Kroton's own of this name.
  const Apply* open(const Variable& variable, std::string_view op);
  /// Whether a rule may bring a variable that it has not looked through into its result.
  bool may_use(const Variable& variable) const { return !sight_ || sight_(variable).defined(); }
  /// The value of a rank-0 constant, through any casts.
  std::optional<double> number(const Variable& variable);
  /// Whether two variables are one, or are the same few ops on the same inputs.
  bool same(const Variable& a, const Variable& b, int depth = 4);

  /// Whether `node` has the form of `pattern`, a graph of elementwise ops whose inputs stand for anything.
  /// If so, `bindings` says for what.
  bool match(const Apply& pattern, const Apply& node, VariableMap<Variable>& bindings);

  /// The variables that have been looked into.
  std::vector<Variable> opened;
  /// The rule that applied last.
  const Rule* applied = nullptr;

 private:
  bool match(const Variable& pattern, const Variable& variable, VariableMap<Variable>& bindings);

  const RewriteControl& control_;
  Sight sight_;
};

}  // namespace kroton
