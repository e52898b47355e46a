#pragma once

// The disk cache's entries for whole variants. Their keys are made from the optimised graph, so a process that finds
// one need not lower the graph. An entry holds a call plan, as one line of JSON, and then the object code.

#include <kroton/config.h>

#include <optional>
#include <span>
#include <string>

#include "analysis/node_order.h"
#include "codegen/target.h"
#include "compile/function_graph.h"
#include "lower/ir/call_plan.h"
#include "lower/ir/lowering_options.h"

namespace kroton {

/// Writes and reads the entries of one function.
class VariantEntries {
 public:
  /// Empty if the graph has an op that only this process can identify, such as a user's, or if hashing its constants
  /// would take longer than lowering.
  static std::optional<VariantEntries> of(const FunctionGraph& graph, const NodeOrder& order,
                                          const codegen::Target& target, const Config& settings);

  /// Equal only for requests that lowering turns into the same variant.
  std::string key(std::span<const LeafExtent> extents, std::span<const int> borrowed_leaves) const;

  std::string write(const CallPlan& plan, std::string_view objects) const;
  struct Contents {
    CallPlan plan;
    /// It points into the entry.
    std::string_view objects;
  };
  Contents read(std::string_view entry) const;

 private:
  VariantEntries(const NodeOrder& order, std::string function_key)
      : order_(&order), function_key_(std::move(function_key)) {}

  const NodeOrder* order_;
  /// A hash of all that the function's variants have in common.
  std::string function_key_;
};

}  // namespace kroton
