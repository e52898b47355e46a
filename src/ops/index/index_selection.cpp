#include "ops/index/index_selection.h"

#include <algorithm>
#include <limits>
#include <ranges>

#include "codegen/ir/analysis.h"
#include "ops/core/axes.h"

namespace kroton {
namespace {

using Kind = IndexPattern::Item::Kind;

/// How a saved function writes an item, with a "_" for each operand.
struct Spelling {
  std::string_view text;
  IndexPattern::Item item;
};

constexpr std::array spellings{
    Spelling{"newaxis", {Kind::NewAxis}},
    Spelling{"_", {Kind::Positions}},
    Spelling{":", {}},
    Spelling{"_:", {.has_start = true}},
    Spelling{":_", {.has_stop = true}},
    Spelling{"_:_", {.has_start = true, .has_stop = true}},
    Spelling{"::_", {.has_step = true}},
    Spelling{"_::_", {.has_start = true, .has_step = true}},
    Spelling{":_:_", {.has_stop = true, .has_step = true}},
    Spelling{"_:_:_", {.has_start = true, .has_stop = true, .has_step = true}},
};

/// Class labels and the ids of segments are the only positions that do not wrap.
Failure out_of_range(const Extent& position, int axis, const Extent& extent, bool wraps) {
  return {Failure::Kind::Index,
          wraps ? "index {} is out of range for axis {}, which has extent {}"
                : "index {} is out of range for axis {}, which has {} classes or segments. In nn::cross_entropy, "
                  "{.ignore_index = -100} leaves out a label such as PyTorch's -100",
          {position, axis, extent}};
}

/// Whether the positions step evenly along each axis, as sums of `arange`s do, and their two ends are in range in every
/// call.
bool is_even_and_within(Lowering& lowering, const Array& positions, Scalar extent) {
  const Scalars point = lowering.position_in(positions.shape);
  const Scalar position = lowering.read(positions, point);
  if (position.axes() == 0 || position.reads_memory() || !is_affine(position)) return false;
  Scalar lowest = lowering.read(positions, Scalars(point.size(), extent.like(0)));
  Scalar highest = lowest;
  Scalar holds = (0 <= lowest) & (lowest < extent);
  for (std::size_t axis = 0; axis < point.size(); ++axis) {
    if (point[axis].axes() == 0) continue;
    const Scalar stride = stride_along(position, static_cast<int>(point[axis].payload())).value();
    const Scalar steps = max(positions.shape[axis] - 1, 0);
    // This bound keeps the products below from wrapping round.
    const Scalar max_stride = extent / max(steps, 1);
    holds = holds & (-max_stride <= stride) & (stride <= max_stride);
    lowest = lowest + min(stride, 0) * steps;
    highest = highest + max(stride, 0) * steps;
  }
  return (holds & (0 <= lowest) & (highest < extent)).as_integer() == 1;
}

}  // namespace

Use IndexPattern::use_of(int operand) const {
  for (const Item& item : items) {
    operand -= item.operand_count();
    if (operand < 0) return item.kind == Kind::Positions ? Use::Value : Use::Extent;
  }
  throw InternalError("an index has fewer operands than its node");
}

std::string IndexPattern::format(std::span<const std::string> operands) const {
  auto next = operands.begin();
  const auto take_if = [&](bool present) { return present ? *next++ : std::string(); };
  std::vector<std::string> texts;
  for (const Item& item : items) {
    std::string& text = texts.emplace_back(item.kind == Kind::NewAxis ? "newaxis" : "");
    if (item.kind == Kind::Positions) text = *next++;
    if (item.kind != Kind::Slice) continue;
    text = take_if(item.has_start) + ":";
    text += take_if(item.has_stop);
    if (item.has_step) text += ":" + *next++;
  }
  while (texts.size() > 1 && texts.back() == ":") texts.pop_back();
  return fmt::format("[{}]", join(texts));
}

Attributes IndexPattern::attribute_list() const {
  std::vector<std::string> texts;
  for (const Item& item : items) texts.emplace_back(std::ranges::find(spellings, item, &Spelling::item)->text);
  const std::vector<std::string> blanks(3 * items.size(), "_");
  return {{"index", join(texts, ","), format(blanks)}, {"positions_first", positions_first}, {"labels", !wraps}};
}

std::pair<IndexPattern, Variables> IndexPattern::load(const SavedNode& node, int first_operand) {
  IndexPattern pattern{{}, node.flag("positions_first"), !node.flag("labels")};
  Variables operands;
  int covered = 0;
  for (const auto part : std::views::split(node.text("index"), ',')) {
    const auto* spelling = std::ranges::find(spellings, std::string_view(part.begin(), part.end()), &Spelling::text);
    SavedNode::require(spelling != spellings.end(), "its index has an unknown item");
    const Item& item = pattern.items.emplace_back(spelling->item);
    covered += item.kind == Kind::NewAxis ? 0 : 1;
    for (int i = 0; i < item.operand_count(); ++i) {
      const Variable& operand = node.input(first_operand + static_cast<int>(operands.size()));
      SavedNode::require(operand.dtype() == DType::Int64, "its index is not of int64");
      operands.push_back(item.kind == Kind::Positions ? operand : as_extent(operand));
    }
  }
  SavedNode::require(covered == node.inputs(first_operand + std::ssize(operands))[0].ndim(),
                     "its index does not cover its input's axes");
  return {pattern, operands};
}

Selection::Selection(const IndexPattern& pattern, ShapeContext& context, int first_operand) : wraps_(pattern.wraps) {
  const ExtentList source = context.shape(0);
  ExtentList positions;
  std::optional<int> first_positions;
  int input = first_operand;
  for (const IndexPattern::Item& item : pattern.items) {
    if (item.kind == Kind::NewAxis) {
      shape_.emplace_back(1);
      continue;
    }
    Axis& axis = axes_.emplace_back(Axis{source[axes_.size()]});
    if (item.kind == Kind::Positions) {
      axis.positions_input = input;
      positions = context.broadcast(positions, context.shape(input));
      if (!first_positions) first_positions = static_cast<int>(shape_.size());
    } else {
      axis.selection_axis = static_cast<int>(shape_.size());
      shape_.push_back(read_slice(item, context, input, axis));
    }
    input += item.operand_count();
  }

  positions_at_ = pattern.positions_first ? 0 : first_positions.value_or(0);
  positions_rank_ = static_cast<int>(positions.size());
  shape_.insert(shape_.begin() + positions_at_, positions.begin(), positions.end());
  for (Axis& axis : axes_) {
    if (axis.selection_axis >= positions_at_) axis.selection_axis += positions_rank_;
  }
}

/// Follows Python's rules. A negative bound counts from the end, and each bound is then clamped to the range that the
/// direction allows.
Extent Selection::read_slice(const IndexPattern::Item& item, ShapeContext& context, int input, Axis& axis) {
  if (item.operand_count() == 0) return axis.extent;
  if (item.has_step) {
    const Extent step = context.value(input + item.operand_count() - 1);
    context.require(differs(step, 0), {Failure::Kind::Value, "a slice's step is 0"});
    // Every step beyond the limit takes just one element, so clamping changes nothing, and it prevents overflow.
    axis.step = context.settle(larger(smaller(step, max_elements), -max_elements));
  }
  const Extent backwards = axis.step < 0;
  const Extent lowest = choose(backwards, -1, 0);
  const Extent highest = axis.extent + lowest;
  const auto next_bound = [&] {
    const Extent bound = context.value(input++);
    return choose(bound < 0, larger(bound + axis.extent, lowest), smaller(bound, highest));
  };
  axis.start = context.settle(item.has_start ? next_bound() : choose(backwards, highest, lowest));
  const Extent stop = item.has_stop ? next_bound() : choose(backwards, lowest, highest);
  const Extent distance = choose(backwards, axis.start - stop, stop - axis.start);
  const Extent stride = larger(choose(backwards, 0 - axis.step, axis.step), 1);
  const bool never_negative = !item.has_start || !item.has_stop;
  return ((never_negative ? distance : larger(distance, 0)) + (stride - 1)) / stride;
}

ExtentList Selection::positions_shape() const {
  return {shape_.begin() + positions_at_, shape_.begin() + positions_at_ + positions_rank_};
}

std::vector<bool> Selection::axes_of_positions() const {
  std::vector<bool> marks(shape_.size());
  std::fill_n(marks.begin() + positions_at_, positions_rank_, true);
  return marks;
}

Offsets Selection::offsets(const Evaluation& evaluation) const {
  const Shape shape = to_shape(shape_);
  const Shape positions = to_shape(positions_shape());
  const std::vector<std::int64_t> source_strides = strides_of(to_shape(evaluation.shapes.shape(0)));

  std::vector<std::int64_t> strides(shape.ndim());
  Offsets picked(positions.element_count());
  std::int64_t first = 0;
  for (int number = 0; number < std::ssize(axes_); ++number) {
    const Axis& axis = axes_[number];
    if (axis.positions_input < 0) {
      first += axis.start.constant().value() * source_strides[number];
      if (shape[axis.selection_axis] > 1)
        strides[axis.selection_axis] = axis.step.constant().value() * source_strides[number];
      continue;
    }
    const std::int64_t extent = axis.extent.constant().value();
    const auto along = broadcast_as<std::int64_t>(evaluation.input(axis.positions_input), positions);
    for (std::size_t i = 0; i < along.size(); ++i) {
      if (along[i] < (wraps_ ? -extent : 0) || along[i] >= extent)
        evaluation.shapes.fail(out_of_range(along[i], number, extent, wraps_));
      picked[i] += (along[i] < 0 ? along[i] + extent : along[i]) * source_strides[number];
    }
  }

  std::vector<std::int64_t> strides_among_picked(shape.ndim());
  std::ranges::copy(strides_of(positions), strides_among_picked.begin() + positions_at_);
  const Offsets among_picked = strided_offsets(shape, strides_among_picked);
  Offsets offsets = strided_offsets(shape, strides);
  for (std::size_t i = 0; i < offsets.size(); ++i) offsets[i] += first + picked[among_picked[i]];
  return offsets;
}

Array Selection::checked_coordinates(Lowering& lowering, int number) const {
  const Axis& axis = axes_[number];
  const Array& given = lowering.input(axis.positions_input);
  const Scalar extent = axis.extent.in(lowering.pool());
  if (lowering.has_bound(given, extent) || is_even_and_within(lowering, given, extent)) return given;
  const auto wrapped = [&](Scalar position) {
    return wraps_ ? select(position < 0, position + extent, position) : position;
  };
  const auto is_in_range = [&](Scalar position) {
    return cast(wrapped(position), DType::UInt64) < cast(extent, DType::UInt64);
  };
  const auto violation = [&](const Scalars& point) {
    const Scalar position = lowering.read_broadcast(given, point);
    return Lowering::Violation{~is_in_range(position), position};
  };
  lowering.check(lowering.to_scalars(positions_shape()), violation, out_of_range(0, number, axis.extent, wraps_));

  bool is_in_memory = false;
  const auto coordinate = [&](const Scalars& point) {
    const Scalar position = lowering.read(given, point);
    is_in_memory = position.reads_memory() && position.axes() != 0;
    return select(is_in_range(position), wrapped(position), 0);
  };
  const Array coordinates = lowering.view(given.shape, coordinate);
  // Store the coordinates, so that address computations load them from memory.
  return is_in_memory ? lowering.snapshot(coordinates) : coordinates;
}

void Selection::check_positions(Lowering& lowering) {
  const ExtentList positions = positions_shape();
  for (int number = 0; number < std::ssize(axes_); ++number) {
    Axis& axis = axes_[number];
    if (axis.positions_input < 0) continue;
    // An empty axis has no coordinate that is safe to read, so this much is checked before any kernel runs.
    lowering.shapes().require(either(0 < axis.extent, equals(product(positions), 0)),
                              {Failure::Kind::Index, "an index is out of range for axis {}, which is empty", {number}});
    // All gathers and scatters with the same positions reuse one check and one array of coordinates.
    Scalars key = lowering.to_scalars(positions);
    key.insert(key.end(), {axis.extent.in(lowering.pool()), lowering.pool().constant(DType::Bool, wraps_)});
    axis.coordinates = lowering.copy_once(axis.positions_input, key, [&] {
      return Lowering::Copy{checked_coordinates(lowering, number), lowering.input(axis.positions_input)};
    });
  }
}

Scalars Selection::locate(Lowering& lowering, const Scalars& point) const {
  codegen::ScalarPool& pool = lowering.pool();
  Scalars coordinates;
  for (const Axis& axis : axes_) {
    if (axis.positions_input < 0) {
      coordinates.push_back(point[axis.selection_axis] * axis.step.in(pool) + axis.start.in(pool));
      continue;
    }
    coordinates.push_back(
        lowering.read_broadcast(axis.coordinates, std::span(point).subspan(positions_at_, positions_rank_)));
  }
  return coordinates;
}

bool Selection::is_box() const {
  return std::ranges::all_of(axes_,
                             [](const Axis& axis) { return axis.positions_input < 0 && axis.step.constant() == 1; });
}

Selection::PointInBox Selection::point_at(Lowering& lowering, const Scalars& coordinates) const {
  codegen::ScalarPool& pool = lowering.pool();
  PointInBox found{pool.constant(DType::Bool, true), Scalars(shape_.size(), pool.integer(0))};
  for (std::size_t number = 0; number < axes_.size(); ++number) {
    const Axis& axis = axes_[number];
    const Scalar length = shape_[axis.selection_axis].in(pool);
    const Scalar position = coordinates[number] - axis.start.in(pool);
    const Scalar is_inside = length.is(axis.extent.in(pool))
                                 ? found.exists.like(true)
                                 : cast(position, DType::UInt64) < cast(length, DType::UInt64);
    found.exists = found.exists & is_inside;
    found.point[axis.selection_axis] = select(is_inside, position, 0);
  }
  return found;
}

}  // namespace kroton
