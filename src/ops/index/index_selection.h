#pragma once

// The part of a tensor that an index picks out. The ops that read such a part and the ops that write it both use this.

#include <string>
#include <vector>

#include "ops/core/loaders.h"
#include "ops/core/primitive.h"
#include "ops/core/reference_helpers.h"

namespace kroton {

/// The form of an index, without its variables. Those variables are the node's last inputs, in the order written.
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

  /// The items cover every axis of the source.
  std::vector<Item> items;
  /// NumPy puts the axes of the position arrays where those arrays stand in the index. If anything else stands between
  /// two of the arrays, it puts their axes first.
  bool positions_first = false;
  /// Whether a negative position counts from the end. It does in an index, but not in a class label.
  bool wraps = true;

  Use use_of(int operand) const;
  /// "[1:, i]", given the operands' texts.
  std::string format(std::span<const std::string> operands) const;

  Attributes attribute_list() const;
  /// Reads the pattern of a saved node, and returns it with the checked operands. The source is the node's first input.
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

  /// Adds the checks that every position is in range for its axis.
  void check_positions(Lowering& lowering);
  /// A point's coordinates in the source. Call `check_positions` first. The coordinates are in range even if a kernel
  /// runs before the check does.
  Scalars locate(Lowering& lowering, const Scalars& point) const;

  /// Whether the index has only slices with a step of 1.
  bool is_box() const;
  struct PointInBox {
    Scalar exists;
    /// It is in range even where it does not exist, unless the box is empty.
    Scalars point;
  };
  /// The inverse of `locate`, for a box.
  PointInBox point_at(Lowering& lowering, const Scalars& coordinates) const;

 private:
  /// One axis of the source. Either a slice of it runs along one axis of the selection, or one input gives positions in
  /// it.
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
