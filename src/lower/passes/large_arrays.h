#pragma once

// What `tile_for_memory` knows of the arrays that should not be stored whole, and how it computes such an array again.

#include <unordered_map>
#include <unordered_set>

#include "lower/ir/staged_variant.h"

namespace kroton {

/// An array is *large* if it does not fit in the cores' own caches, and is several times the size of the arrays that
/// it is computed from, as the scores of attention are. What follows from it element by element is large too.
class LargeArrays {
 public:
  explicit LargeArrays(StagedVariant& variant);

  bool empty() const { return producers_.empty(); }
  bool contains(BufferId array) const { return producers_.contains(array); }
  /// Whether the stage is one that `recompute_for` has added.
  bool is_recomputation(const Stage& stage) const;
  /// Whether a stage after the array's own run reads it.
  bool is_read_in_later_run(BufferId array) const { return read_in_later_run_.contains(array); }
  /// Whether computing the array again is possible for all its readers, and cheap beside the memory that this saves.
  bool is_worth_recomputing(BufferId array);

  /// Notes that the array is not stored beyond its region, so that `recompute_for` must serve its later readers.
  void drop(BufferId array) { dropped_.insert(array); }
  bool has_dropped_any() const { return !dropped_.empty(); }
  /// Has the stages read new copies of the dropped arrays. Each copy is computed just before its first reader. The
  /// stages lie within `depth` tiling regions.
  StageList recompute_for(StageList stages, std::size_t depth);
  /// Notes the stage as it now is in a region, in case its arrays must be computed again.
  void update_producer(const Stage& stage);

 private:
  using Copies = std::unordered_map<BufferId, BufferId>;

  bool is_large(const Stage& stage, const codegen::Store& store) const;
  double cycles_to_recompute(BufferId array);
  void read_copies(Stage& reader, std::size_t depth, Copies& copies, StageList& stages);
  BufferId add_copy(BufferId array, std::size_t depth, Copies& copies, StageList& stages);

  StagedVariant& variant_;
  /// For each large array, a stage that computes it and nothing else.
  std::unordered_map<BufferId, Stage> producers_;
  std::unordered_set<BufferId> read_in_later_run_;
  /// The arrays, large or not, whose memory a scatter goes on to change.
  std::unordered_set<BufferId> overwritten_;
  /// Those with many readers, or with a reader that is no kernel or that runs more often than the array is computed.
  std::unordered_set<BufferId> needed_whole_;
  std::unordered_set<BufferId> dropped_;
  std::unordered_set<BufferId> copies_;
  std::unordered_map<BufferId, double> cycles_to_recompute_;
};

/// The bytes of an array, in the call at hand or if the free extents turn out large.
double likely_bytes(StagedVariant& variant, BufferId array);
double bytes_if_large(StagedVariant& variant, BufferId array);

}  // namespace kroton
