#pragma once

// From a case's expressions to a graph.

#include <kroton/variable.h>

#include <functional>
#include <map>
#include <string>

#include "case.h"

namespace kroton::cases {

/// The names that an expression can see.
class Scope {
 public:
  void define(const std::string& name, const Variable& variable) { names_[name] = variable; }
  const Variable& lookup(const std::string& name) const;

  /// Builds a name, a literal or `[op, operand..., {options}]`.
  Variable build(const Json& expression) const;

 private:
  Variable build_call(const Json& list) const;

  std::map<std::string, Variable> names_;
};

/// One use of an op, with its operands built.
struct Call {
  Variables operands;
  Json options;
  /// For options that hold expressions.
  const Scope* scope;

  template <class T>
  T option(const char* key) const {
    return options.at(key).get<T>();
  }
};

/// How to build one op of the case language.
struct OpBuilder {
  static constexpr int any_count = -1;

  int operand_count;
  std::function<Variable(const Call&)> build;
};

/// Every op that Kroton has, by the name that cases use.
const std::map<std::string, OpBuilder>& op_builders();

}  // namespace kroton::cases
