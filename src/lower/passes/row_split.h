#pragma once

#include <map>
#include <optional>

#include "lower/ir/stages.h"

namespace kroton {

/// Finds out whether some stages can be run apart for different rows, with no thread waiting for another.
///
/// A kernel with an axis of the rows does its own rows. What it sums over them is a *share* of the sum, and the shares
/// are added up afterwards; a loop may go on adding shares to each other. What depends on no row, each part repeats.
class RowSplit {
 public:
  /// What the parts do with an array's memory.
  enum class Role : std::uint8_t { Common, Shares, Repeated };

  RowSplit(StagedVariant& variant, Scalar rows) : variant_(&variant), rows_(rows) {}

  /// Each changes nothing unless it succeeds. The stages of a loop come without those that open and close it.
  bool add_kernel(const Stage& stage);
  bool add_loop(std::span<const Stage> body);

  Scalar rows() const { return rows_; }
  /// For each kernel so far, the axis of the rows, if it has one.
  const std::vector<std::optional<int>>& axes() const { return axes_; }
  Role role_of(BufferId root) const;
  bool touches(BufferId root) const { return uses_.contains(root); }
  bool writes(BufferId root) const;

 private:
  struct Use {
    unsigned kinds = 0;
    BufferId last_written = -1;
  };

  bool try_axis(const Stage& stage, int axis);
  bool add_rowless(std::span<const Stage* const> stages);
  bool stays_in_its_row(BufferId array, Scalar offset, int axis) const;
  bool has_data_dependent_extent(const Kernel& kernel) const;
  bool note(BufferId array, unsigned kind);

  StagedVariant* variant_;
  Scalar rows_;
  std::vector<std::optional<int>> axes_;
  /// By home.
  std::map<BufferId, Use> uses_;
};

}  // namespace kroton
