// Turns the index that a user writes into a pattern and its operands.

#include <algorithm>
#include <limits>

#include "ops/core/axes.h"
#include "ops/elementwise/scalar_op.h"
#include "ops/index/subtensor.h"
#include "ops/shape/shape_ops.h"

namespace kroton {
namespace {

using Kind = IndexPattern::Item::Kind;

bool is_mask(const Variable& positions) { return positions.dtype() == DType::Bool; }

int axes_consumed(const Index& index) {
  const auto* positions = std::get_if<Variable>(&index.item());
  if (positions == nullptr) return std::holds_alternative<Slice>(index.item()) ? 1 : 0;
  if (!positions->defined()) reject<TypeError>("an index is `none` or unassigned; NumPy's None is `newaxis` here");
  return is_mask(*positions) ? positions->ndim() : 1;
}

class PatternBuilder {
 public:
  PatternBuilder(const Variable& source, const std::vector<Index>& items) : source_(source) {
    ellipsis_axes_ = source.ndim();
    for (const Index& item : items) ellipsis_axes_ -= axes_consumed(item);
    if (ellipsis_axes_ < 0)
      reject<IndexError>("the index covers {} axes of {}", source.ndim() - ellipsis_axes_, source);
    for (const Index& item : items) {
      const bool gives_positions = std::holds_alternative<Variable>(item.item());
      if (gives_positions && positions_ended_) pattern_.positions_first = true;
      std::visit([&](const auto& alternative) { add(alternative); }, item.item());
      positions_ended_ = !gives_positions && has_positions_;
    }
    if (!has_ellipsis_) add(ellipsis);
  }

  Variable result() const { return gather(source_, pattern_, operands_); }

 private:
  void add(NewAxis /*item*/) { pattern_.items.push_back({Kind::NewAxis}); }

  void add(Ellipsis /*item*/) {
    if (has_ellipsis_) reject<IndexError>("the index of {} has more than one ellipsis", source_);
    has_ellipsis_ = true;
    for (int i = 0; i < ellipsis_axes_; ++i) add(slice());
  }

  void add(const Slice& range) {
    pattern_.items.push_back({Kind::Slice, range.start.defined(), range.stop.defined(), range.step.defined()});
    for (const Variable& bound : {range.start, range.stop, range.step}) {
      if (bound.defined()) operands_.push_back(as_extent(bound));
    }
    ++axis_;
  }

  void add(const Variable& positions) {
    if (is_mask(positions) && positions.ndim() > 0) {
      add_mask(positions);
      return;
    }
    if (!is_integer(positions.dtype())) {
      reject<TypeError>("{} cannot index {}: it is neither integers nor a mask with an axis", positions, source_);
    }
    check_if_known(positions);
    // A huge uint64 must stay out of range, not wrap round to count from the end.
    operands_.push_back(saturated_int64(positions));
    pattern_.items.push_back({Kind::Positions});
    has_positions_ = true;
    ++axis_;
  }

  void check_if_known(const Variable& positions) const {
    const Tensor* values = constant_value(positions);
    const std::int64_t extent = source_.type().shape[axis_];
    if (values == nullptr || values->ndim() != 0 || extent == unknown) return;
    const auto position = values->item<double>();
    if (position >= static_cast<double>(-extent) && position < static_cast<double>(extent)) return;
    reject<IndexError>("index {} is out of range for axis {}, which has extent {}; operand: {}", to_string(*values),
                       axis_, extent, source_);
  }

  void add_mask(const Variable& mask) {
    Extents covered;
    for (int i = 0; i < mask.ndim(); ++i) covered.push_back(shape(source_, axis_ + i));
    const Variable checked =
        expect_shape(mask, covered, Failure::Kind::Index, "a mask of extent {} indexes an axis of extent {}");
    for (const Variable& positions : nonzero(checked)) add(positions);
  }

  Variable source_;
  IndexPattern pattern_;
  std::vector<Variable> operands_;
  int axis_ = 0;
  int ellipsis_axes_ = 0;
  bool has_ellipsis_ = false;
  bool has_positions_ = false;
  bool positions_ended_ = false;
};

}  // namespace

Variable subtensor(const Operand& x, const std::vector<Index>& items) {
  const Site site(x, "subtensor");
  return PatternBuilder(x, items).result();
}

Variable Variable::operator[](const Index& item) const { return subtensor(Operand(*this, item.where()), {item}); }

Variable index_along(const Variable& x, int axis, const Index& item) {
  std::vector<Index> items(axis, slice());
  items.push_back(item);
  return subtensor(x, items);
}

Variable take_along_axis(const Operand& x, const Operand& positions, int axis) {
  const Site site(x, "take_along_axis");
  if (positions.ndim() != x.ndim()) reject<ShapeError>("{} and {} differ in rank", x, positions);
  if (!is_integer(positions.dtype())) reject<TypeError>("the positions {} are not integers", positions);
  std::vector<Index> items;
  for (int other = 0; other < x.ndim(); ++other) items.emplace_back(positions_along(x, other));
  items[checked_axis(axis, x)] = Variable(positions);
  return subtensor(x, items);
}

}  // namespace kroton
