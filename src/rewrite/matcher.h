#pragma once

// Pattern matching for rewrite rules.

#include <kroton/graph.h>

#include <functional>
#include <optional>
#include <vector>

#include "graph/traversal.h"
#include "rewrite/rewrite_control.h"

namespace kroton {

struct Rule;

/// A rule uses a matcher to look at the nodes below the node that it is tried on.
///
/// The optimiser's matcher sees the graph as it is. The matcher of `grad` may not look inside some variables, sees
/// other variables in their stable forms, and records which variables a rule has looked through.
class Matcher {
 public:
  /// Gives what the matcher sees in a variable's place, or an undefined variable if it may not look inside.
  using Sight = std::function<Variable(const Variable&)>;

  explicit Matcher(const RewriteControl& control, Sight sight = {}) : control_(control), sight_(std::move(sight)) {}

  const RewriteControl& control() const { return control_; }

  /// The node that defines the variable, even if that is a leaf. Null if the matcher may not look inside the variable.
  const Apply* open(const Variable& variable);
  /// Like `open`, but also null unless the node's op is Kroton's own op of this name.
  const Apply* open(const Variable& variable, std::string_view op);
  /// Whether a rule may bring a variable that it has not looked through into its result.
  bool may_use(const Variable& variable) const { return !sight_ || sight_(variable).defined(); }
  /// The value of a rank-0 constant, through any casts.
  std::optional<double> number(const Variable& variable);
  /// Whether two variables are identical, or apply the same ops to identical inputs. It looks `depth` nodes deep.
  bool same(const Variable& a, const Variable& b, int depth = 4);

  /// Whether `node` has the form of `pattern`, which is a graph of elementwise ops whose inputs match any variable. If
  /// so, `bindings` maps each of those inputs to the variable that it matched.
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
