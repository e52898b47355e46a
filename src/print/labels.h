#pragma once

// The pieces of text that every dump is made of. Each piece is one line of valid UTF-8, and has a bounded length.

#include <kroton/graph.h>

#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "function/description.h"

namespace kroton {

/// `text` with control characters and invalid UTF-8 written as C escapes, and cut short if it is very long.
std::string printable(std::string_view text);

/// All the elements of a small constant, or the first few of a large constant.
std::string value_label(const Tensor& value);

/// "sum{axis=[0]}"
std::string op_label(const Op& op);

/// " (in a loop)", " (in 2 loops)", or nothing for a depth of 0.
std::string loop_note(int depth);

/// "kernel 2 (in a loop): map [100]"
std::string kernel_label(const FunctionDescription& function, std::size_t kernel);

/// Throws a GraphError that names `caller` if any of `variables` is undefined.
void expect_defined(std::span<const Variable> variables, std::string_view caller);

/// Numbers the nodes that `roots` depend on, each after its inputs.
class NodeIds {
 public:
  explicit NodeIds(std::span<const Variable> roots);

  /// In the order of their numbers.
  const std::vector<const Apply*>& nodes() const { return nodes_; }
  std::size_t number(const Apply& node) const { return numbers_.at(&node); }
  /// "#4", or "#4.1" for one of a node's several results.
  std::string label(const Variable& variable) const;

 private:
  std::vector<const Apply*> nodes_;
  std::unordered_map<const Apply*, std::size_t> numbers_;
};

/// The outputs, then the updates' values.
std::vector<Variable> results_of(const FunctionDescription& function);
/// Every variable that a dump of `function` mentions, with the inputs first.
std::vector<Variable> roots_of(const FunctionDescription& function);

/// What follows a node's text to pick out `variable`: ".1", or nothing if it is the only result.
std::string result_suffix(const Variable& variable);

}  // namespace kroton
