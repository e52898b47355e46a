#pragma once

// The first step of lowering: from the graph to stages.

#include <map>

#include "lower/build/variant_request.h"
#include "lower/ir/staged_variant.h"

namespace kroton {

/// Free extents of leaves that are known to equal another such extent or a constant, by their symbols.
struct ExtentIdentities {
  std::map<int, int> same_as;
  std::map<int, std::int64_t> constant;
  /// Those of the constants that are 1 because they are broadcast.
  std::vector<int> broadcast_extents;

  bool empty() const { return same_as.empty() && constant.empty(); }
};

/// Runs every node's shape rule, and has each node whose value is needed define its arrays. Returns what the rules
/// force of the free extents, beyond what was `known`.
ExtentIdentities build_stages(const VariantRequest& request, StagedVariant& variant, const ExtentIdentities& known);

}  // namespace kroton
