#pragma once

// Defining rewrite rules of your own, and the names of Kroton's rewrites.

#include <kroton/graph.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace kroton {

/// A local rewrite, for `FunctionOptions::rewrites`. Kroton checks that the rule preserves dtypes and shapes. The
/// rule's author must make sure that it preserves values. Copies are handles to the same rule.
class RewriteRule {
 public:
  struct Impl;
  /// Returns the replacement for the node's only result, or an undefined `Variable` to leave the node as it is.
  using Replace = std::function<Variable(const Apply& node)>;

  /// A rule from two graphs of elementwise ops over the same inputs. Those inputs match any float variables.
  RewriteRule(std::string name, const Variable& before, const Variable& after, Location where = Location::current());
  /// A rule from a function, which is tried on each node whose op has the name `op`.
  RewriteRule(std::string name, std::string op, Replace replace, Location where = Location::current());

  const Impl& impl() const { return *impl_; }

 private:
  std::shared_ptr<const Impl> impl_;
};

/// The names of all of Kroton's rewrites that can be traced or switched off.
std::vector<std::string> rewrite_names();

}  // namespace kroton
