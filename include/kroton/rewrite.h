#pragma once

// A user's rewrite rules, and the names of Kroton's own.

#include <kroton/graph.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace kroton {

/// A local rewrite, for `FunctionOptions::rewrites`. Kroton checks that it keeps dtypes and shapes; that it keeps
/// values is its author's promise. Copies are handles to the same rule.
class RewriteRule {
 public:
  struct Impl;
  /// What is to replace the node's one result; undefined to leave it.
  using Replace = std::function<Variable(const Apply& node)>;

  /// From two graphs of elementwise ops over the same inputs, which stand for any float variables.
  RewriteRule(std::string name, const Variable& before, const Variable& after, Location where = Location::current());
  /// From a function, which is tried on each node whose op has the name `op`.
  RewriteRule(std::string name, std::string op, Replace replace, Location where = Location::current());

  const Impl& impl() const { return *impl_; }

 private:
  std::shared_ptr<const Impl> impl_;
};

/// The names of all of Kroton's rewrites that can be traced or switched off.
std::vector<std::string> rewrite_names();

}  // namespace kroton
