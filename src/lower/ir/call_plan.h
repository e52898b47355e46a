#pragma once

// What a caller must know to run a variant's code. It has no expressions, so the disk cache can keep it with the code.

#include <kroton/graph.h>

#include <vector>

namespace kroton {

/// Where the caller finds or provides one result.
struct ResultPlan {
  int slot = 0;
  /// The symbols that hold its extents are consecutive, and this is the first.
  int first_symbol = 0;
  /// Its size is data-dependent, so the program allocates it.
  bool is_data_dependent = false;
  /// It is written over the leaf that it updates.
  bool in_place = false;
  /// With 0 for each extent that is not a constant.
  std::vector<std::int64_t> constant_extents{};
};

struct NodeAtSteps {
  const Apply* node;
  /// The symbols of the steps of the loops around it, outermost first.
  std::vector<int> steps;
};

/// A block of the program that computes cached arrays from shared variables which the function does not update.
struct PrecomputeBlock {
  /// For the caller to set: 1 if the block must run.
  int stale_symbol;
  std::vector<int> leaves;
};

/// An entry of the table whose memory the caller keeps from call to call.
struct CachedArray {
  int slot;
  std::int64_t bytes;
};

struct CallPlan {
  /// The lengths of the two arrays that the code is given.
  int symbol_count = 0;
  int table_size = 0;
  int arena_bytes_symbol = 0;
  int kernel_count = 0;
  /// The table's entries after the leaves.
  std::vector<const Tensor*> constants;
  std::vector<ResultPlan> results;
  std::vector<PrecomputeBlock> precompute_blocks;
  std::vector<CachedArray> cached;
  /// By the call-outs' numbers.
  std::vector<NodeAtSteps> call_outs;
  /// The leaves' extents that are free and yet held at 1, because they are broadcast.
  std::vector<int> broadcast_extents;
};

}  // namespace kroton
