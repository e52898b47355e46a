#pragma once

#include <kroton/outputs.h>

#include <span>
#include <vector>

#include "compile/function_graph.h"
#include "graph/shared/shared_value.h"
#include "runtime/memory_trimmer.h"

namespace kroton {

/// The tensors that one call reads and updates. It is kept from call to call, so that a warm one allocates nothing.
class CallState {
 public:
  /// The `variables` stand for the graph's leaves.
  CallState(const FunctionGraph& graph, std::span<const Variable> variables, MemoryTrimmer& trimmer);

  /// Points the shared leaves and the targets at the shared variables' own values.
  void use_shared_values() {
    if (has_staged_shared_) unstage_shared_values();
  }
  /// Points the leaves that are updated, and the targets, at copies.
  void use_copies_of_targets();

  /// Whether the leaf is a shared variable's own value, and no copy.
  bool is_own_value(int leaf) const {
    return leaf >= graph_.input_count && leaves[leaf] == shared_values_[leaf - graph_.input_count];
  }

  /// Has a leaf read from memory of this state's own, for the caller to fill with its value.
  Tensor& stage(int leaf) {
    trimmer_.ask_for_review_if_large(leaves[leaf]->size() * size_of(DType::Float64));
    leaves[leaf] = &staged_[leaf];
    has_staged_shared_ = has_staged_shared_ || leaf >= graph_.input_count;
    return staged_[leaf];
  }
  /// Stages a copy of each leaf that the call would write over while it still reads it.
  void separate_from_writes(const Outputs& outputs) {
    if (may_alias(outputs)) stage_aliases(outputs);
  }

  /// To be called once the updates have landed.
  void advance_versions() {
    for (Version* version : updated_versions_) version->advance();
  }

  /// Shows the staged copies to the trimmer.
  void review_memory();

  /// A ShapeError if the update's target is borrowed memory of another shape.
  void check_fits(int update, const Shape& shape) const;
  /// Makes `value` the target's. It cannot fail, and may leave the old value in `value`.
  void commit(int update, Tensor& value);
  /// Hands out a whole set of results: the outputs, then the updates' values.
  void commit_all(std::vector<Tensor> results, Outputs& outputs);

  /// The value of each input and shared variable.
  std::vector<const Tensor*> leaves;
  /// Where each update lands.
  std::vector<Tensor*> targets;

 private:
  /// The memory of an output or a target, by its number among the results.
  struct Write {
    std::uintptr_t begin;
    std::uintptr_t end;
    int result;
  };

  static bool is_among(const Tensor* tensor, const Outputs& outputs) {
    return !std::less<>()(tensor, outputs.begin()) && std::less<>()(tensor, outputs.end());
  }

  /// Tensors that are not views each have memory of their own.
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
  /// Sorts them by address. Two that overlap are a ValueError.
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
