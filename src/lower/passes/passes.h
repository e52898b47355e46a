#pragma once

// The passes of `lower`, in the order that they run.

#include <map>

#include "lower/ir/stages.h"

namespace kroton {

/// The name under which both `fuse_stages` and the inlining in `inline_stages` are switched off.
inline constexpr std::string_view fusion = "fusion";
/// The same for `cache_stages`.
inline constexpr std::string_view preparation = "caching between calls";
/// And for a choice of `schedule_stages`.
inline constexpr std::string_view winograd = "winograd";

/// Free leaf extents that are known to equal another or a constant, by their symbols.
struct ExtentIdentities {
  std::map<int, int> same_as;
  std::map<int, std::int64_t> constant;
  /// Those of the constants that are 1 because they stretch.
  std::vector<int> broadcast_extents;

  bool empty() const { return same_as.empty() && constant.empty(); }
};

/// Runs every node's shape rule, and has each node whose value is needed define its arrays.
/// Returns what the rules force of the free extents, beyond what was `known`.
ExtentIdentities build_stages(StagedVariant& variant, const ExtentIdentities& known);

/// Drops stages that nothing needs, and moves each elementwise one into its readers unless storing it is cheaper.
/// Afterwards every access is a load.
void inline_stages(StagedVariant& variant);

/// Finds the steady arrays, and moves the stages that compute them to the front.
void cache_stages(StagedVariant& variant);

/// Joins stages over one domain into one kernel, and elementwise stages to the products that they follow.
void fuse_stages(StagedVariant& variant);

/// Puts stages back in the graph's own order, which keeps few arrays alive, but with updates as late as can be.
void order_stages(StagedVariant& variant);

/// Brings together stages that go over the same rows, such as a softmax's, so that they can be one nest.
void group_rows(StagedVariant& variant);

/// Makes the two sides of a copy in a loop one memory, where no value is lost by that. `reuse_memory` runs it first.
void merge_copies(StagedVariant& variant);

/// Lets an array take over the memory of one that it is the last to read, and an update that of its variable.
void reuse_memory(StagedVariant& variant);

/// Has threads divide a run of small kernels, or a loop of them, by its rows.
void split_rows(StagedVariant& variant);

/// Turns the stages into the program's steps.
void schedule_stages(StagedVariant& variant);

/// Gives each buffer of the scheduled program its place: in the arena, on the stack, or in memory asked for late.
void plan_memory(StagedVariant& variant);

}  // namespace kroton
