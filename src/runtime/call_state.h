#pragma once

// The tensors that one call reads and updates, on any device. This is where a call copies an argument that overlaps an
// output, and commits its updates.

#include <kroton/outputs.h>

#include <span>
#include <vector>

#include "compile/function_graph.h"
#include "graph/shared/shared_value.h"
#include "runtime/memory_trimmer.h"

namespace kroton {

/// Points at the tensors of one call. It is kept from call to call, so that a warm call allocates nothing.
class CallState {
 public:
  /// `variables` are the function's own leaves, which replace those of the graph.
  CallState(const FunctionGraph& graph, std::span<const Variable> variables, MemoryTrimmer& trimmer);

  /// Points the shared leaves and the targets at the shared variables' own values.
  void use_shared_values() {
    if (has_staged_shared_) unstage_shared_values();
  }
  /// Points the leaves that are updated, and the targets, at copies.
  void use_copies_of_targets();

  /// Whether the leaf points at a shared variable's own value, and not at a copy.
  bool is_own_value(int leaf) const {
    return leaf >= graph_.input_count && leaves[leaf] == shared_values_[leaf - graph_.input_count];
  }

  /// Points the leaf at a buffer that this state owns, and returns the buffer. The caller fills it with the leaf's
  /// value.
  Tensor& stage(int leaf) {
    trimmer_.ask_for_review_if_large(leaves[leaf]->size() * size_of(DType::Float64));
    leaves[leaf] = &staged_[leaf];
    has_staged_shared_ = has_staged_shared_ || leaf >= graph_.input_count;
    return staged_[leaf];
  }
  /// Copies each leaf that the call would overwrite while still reading it, and points the leaf at the copy.
  void separate_from_writes(const Outputs& outputs) {
    if (may_alias(outputs)) stage_aliases(outputs);
  }

  /// Call this once the updates have been committed.
  void advance_versions() {
    for (Version* version : updated_versions_) version->advance();
  }

  /// Has the trimmer review the copies of leaves.
  void review_memory();

  /// Throws a ShapeError if the update's target is borrowed memory of a different shape.
  void check_fits(int update, const Shape& shape) const;
  /// Stores `value` in the update's target. This cannot fail, and may leave the old value in `value`.
  void commit(int update, Tensor& value);
  /// Delivers a whole call's results, which are the outputs followed by the updates' values.
  void commit_all(std::vector<Tensor> results, Outputs& outputs);

  /// The value of each input and shared variable.
  std::vector<const Tensor*> leaves;
  /// The tensor that each update is committed to.
  std::vector<Tensor*> targets;

 private:
  /// The address range of an output or a target, and its number among the results.
  struct Write {
    std::uintptr_t begin;
    std::uintptr_t end;
    int result;
  };

  static bool is_among(const Tensor* tensor, const Outputs& outputs) {
    return !std::less<>()(tensor, outputs.begin()) && std::less<>()(tensor, outputs.end());
  }

  /// A quick, conservative test. A tensor that is not a view owns its memory, so it can overlap only itself or a view.
  bool may_alias(const Outputs& outputs) const {
    for (const Tensor& output : outputs) {
      if (output.is_view()) return true;
    }
    for (const Tensor* leaf : leaves) {
      if (leaf->is_view() || is_among(leaf, outputs)) return true;
    }
    return false;
  }

  void unstage_shared_values();
  /// Fills `writes_`, sorted by address. Two writes that overlap are a ValueError.
  void list_writes(const Outputs& outputs);
  bool overlaps_a_write(const Tensor& tensor) const;
  void stage_aliases(const Outputs& outputs);

  const FunctionGraph& graph_;
  std::span<const Variable> variables_;
  MemoryTrimmer& trimmer_;
  std::vector<Tensor*> shared_values_;
  std::vector<Version*> updated_versions_;
  std::vector<Tensor> staged_;
  std::vector<Tensor> target_copies_;
  std::vector<bool> is_updated_;
  std::vector<Write> writes_;
  bool has_staged_shared_ = true;
};

}  // namespace kroton
