#pragma once

// The part of a tensor that an index picks out: common ground for reading it and for writing it.

#include <string>
#include <vector>

#include "ops/core/loaders.h"
#include "ops/core/primitive.h"
#include "ops/core/reference_helpers.h"

namespace kroton {

/// An index with its variables taken out. They are a node's last inputs, in the order written.
struct IndexPattern {
  struct Item {
    enum class Kind : std::uint8_t { Slice, NewAxis, Positions };
    Kind kind = Kind::Slice;
    bool has_start = false;
    bool has_stop = false;
    bool has_step = false;

    friend bool operator==(const Item&, const Item&) = default;

    int operand_count() const {
      return kind == Kind::Positions
                 ? 1
                 : static_cast<int>(has_start) + static_cast<int>(has_stop) + static_cast<int>(has_step);
    }
  };

  /// They cover every axis of the source.
  std::vector<Item> items;
  /// NumPy puts the position arrays' axes where the arrays stand, but first if anything stands between them.
  bool positions_first = false;
  /// Whether a negative position counts from the end, as an index does and a class label does not.
  bool wraps = true;

  Use use_of(int operand) const;
  /// "[1:, i]", given the operands' texts.
  std::string format(std::span<const std::string> operands) const;
  /// The same with a "_" for each operand.
  std::string signature() const;

  Fields fields() const;
  /// The pattern of a saved node, whose source is its first input, and its checked operands.
  static std::pair<IndexPattern, Variables> load(const SavedNode& node, int first_operand);
};

/// A pattern applied to a node's shapes. The source is the node's first input.
class Selection {
 public:
  Selection(const IndexPattern& pattern, ShapeContext& context, int first_operand);

  const ExtentList& shape() const { return shape_; }
  /// Whether two points may name the same element of the source.
  bool may_repeat() const { return positions_rank_ > 0; }
  /// Marks the axes of the selection that come from arrays of positions.
  std::vector<bool> axes_of_positions() const;

  /// Each point's offset in the source. Throws for a position out of range.
  Offsets offsets(const Evaluation& evaluation) const;

  /// Has every position checked against its axis.
  void check_positions(Lowering& lowering);
  /// After that, a point's coordinates in the source. They stay in range even before the check has run.
  Scalars locate(Lowering& lowering, const Scalars& point) const;

 private:
  /// One axis of the source: a run of it along one axis of the selection, or the positions in one input.
  struct Axis {
    Extent extent;
    int positions_input = -1;
    int selection_axis = -1;
    Extent start = 0;
    Extent step = 1;
    /// The positions, counted from the start and in range.
    Array coordinates{};
  };

  Extent read_slice(const IndexPattern::Item& item, ShapeContext& context, int input, Axis& axis);
  ExtentList positions_shape() const;
  Array checked_coordinates(Lowering& lowering, int number) const;

  ExtentList shape_;
  std::vector<Axis> axes_;
  int positions_at_ = 0;
  int positions_rank_ = 0;
  bool wraps_;
};

}  // namespace kroton
