#include "run.h"

#include <fmt/format.h>
#include <kroton/function.h>

#include <numeric>

#include "compare.h"
#include "expression.h"

namespace kroton::cases {
namespace {

In declare(const NamedTensor& argument, bool free_extents) {
  const int rank = argument.value.ndim();
  const Type type{argument.value.dtype(), std::vector<std::int64_t>(rank, unknown)};
  std::vector<int> free_axes(free_extents ? rank : 0);
  std::iota(free_axes.begin(), free_axes.end(), 0);
  return {input(type, argument.name), {.free_axes = free_axes}};
}

Updates build_pairs(const Bindings& bindings, const Scope& scope) {
  Updates pairs;
  for (const auto& [name, expression] : bindings) pairs.emplace_back(scope.lookup(name), scope.build(expression));
  return pairs;
}

/// `scope` holds the shared variables.
Function build_function(const Case& test, Scope scope, const RunOptions& options) {
  List<In> inputs;
  for (const NamedTensor& argument : test.inputs) {
    inputs.push_back(declare(argument, options.free_extents));
    scope.define(argument.name, inputs.back().variable);
  }
  for (const auto& [name, expression] : test.let) scope.define(name, scope.build(expression));
  Variables outputs;
  for (const Json& expression : test.outputs) outputs.push_back(scope.build(expression));

  return function(inputs, outputs,
                  {.updates = build_pairs(test.updates, scope),
                   .givens = build_pairs(test.givens, scope),
                   .on_unused_input = Policy::Ignore,
                   .mode = options.mode});
}

void expect_outputs(const Outputs& outputs, const Case& test) {
  if (test.error) throw Failure(fmt::format("expected {}, and nothing was thrown", *test.error));
  if (outputs.size() != test.expect.size()) {
    throw Failure(fmt::format("there are {} outputs, not {}", outputs.size(), test.expect.size()));
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    expect_match(fmt::format("output {}", i), outputs[i], test.expect[i], test.tolerance);
  }
}

std::string_view class_of(const Error& error) {
  if (dynamic_cast<const TypeError*>(&error)) return "TypeError";
  if (dynamic_cast<const ShapeError*>(&error)) return "ShapeError";
  if (dynamic_cast<const IndexError*>(&error)) return "IndexError";
  if (dynamic_cast<const ValueError*>(&error)) return "ValueError";
  if (dynamic_cast<const GraphError*>(&error)) return "GraphError";
  if (dynamic_cast<const GradientError*>(&error)) return "GradientError";
  return "an error";
}

void expect_error(const Error& error, const Case& test) {
  if (test.error == class_of(error)) return;
  throw Failure(fmt::format("expected {}, got {}: {}", test.error.value_or("a result"), class_of(error), error.what()));
}

}  // namespace

void run_case(const Case& test, const RunOptions& options) {
  Scope state;
  for (const auto& [name, value] : test.shared) state.define(name, shared(value, name));
  try {
    expect_outputs(call_repeatedly(build_function(test, state, options), test, options), test);
  } catch (const Error& error) {
    expect_error(error, test);
  }
  for (const auto& [name, want] : test.expect_shared) {
    expect_match(fmt::format("shared \"{}\"", name), Shared(state.lookup(name)).get_value(), want, test.tolerance);
  }
}

}  // namespace kroton::cases
