#pragma once

// Cuts a function out of a graph, so that it can be applied to other variables.

#include <kroton/variable.h>

#include <functional>

namespace kroton {

/// Whether it is an extent, or a step of scalar integer arithmetic.
bool is_extent_arithmetic(const Variable& variable);

/// A copy of the graph with `to` in place of `from`. Its variables may be undefined.
Variables substituted(Variables graph, const Variables& from, const Variables& to);

/// A closed graph. What its outputs took from outside has become further parameters, after the explicit ones.
struct Closure {
  /// The graph from `inputs` to `outputs`.
  Closure(const Variables& inputs, const Variables& outputs);
  /// The graph that `build` makes from placeholders like these variables.
  static Closure of(const Variables& examples, const std::function<Variables(const Variables&)>& build);

  /// A copy of the graph. `arguments` are for all the parameters, the captured ones included.
  Variables operator()(const Variables& arguments) const { return substituted(results, parameters, arguments); }

  Variables parameters;
  Variables results;
  /// The variables outside that the last parameters stand for.
  Variables captured;
};

/// `build` of the arguments. It works on placeholders, so its derivatives see each argument as independent of the
/// others. Its results may be undefined.
Variables on_placeholders(const Variables& arguments, const std::function<Variables(const Variables&)>& build);

Variables joined(Variables first, const Variables& second);
Variables picked(const Variables& all, const std::vector<std::size_t>& positions);

}  // namespace kroton
