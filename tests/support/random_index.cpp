#include <algorithm>
#include <functional>

#include "support/random_builder.h"

namespace kroton::testing {
namespace {

/// Builds an index an item at a time, and the axes of what it selects.
class RandomIndex {
 public:
  RandomIndex(GraphBuilder& builder, const Value& x) : builder_(builder), random_(builder.random), x_(x) {}

  Value select() {
    const int special = random_.below(x_.ndim());
    while (next_ < x_.ndim()) {
      if (random_.percent(5)) add(newaxis, builder_.fixed_axis(1));
      if (next_ == special) {
        std::invoke(random_.pick({&RandomIndex::add_slice, &RandomIndex::add_half, &RandomIndex::add_late_slice,
                                  &RandomIndex::add_end, &RandomIndex::add_positions, &RandomIndex::add_positions,
                                  &RandomIndex::add_mask}),
                    this);
      } else if (random_.percent(25)) {
        add_slice();
      } else {
        add(slice(), x_.axes[next_++]);
      }
    }
    const Variable part = subtensor(x_.variable, items_);
    for (const int axis : late_axes_) axes_[axis].late = shape(part, axis);
    return {part, axes_};
  }

 private:
  void add(const Index& item, const Axis& axis, bool is_data_dependent = false) {
    if (is_data_dependent) late_axes_.push_back(static_cast<int>(axes_.size()));
    items_.push_back(item);
    axes_.push_back(axis);
  }

  /// Drops a few elements from each end, and takes every `step`th of the rest.
  void add_slice() {
    const int first = random_.pick({0, 1, 1, 3});
    const int last = random_.pick({0, 0, 1, 2});
    const int step = random_.pick({1, 1, 1, 2, 3});
    Axis axis = x_.axes[next_++];
    for (std::int64_t& extent : axis.extents)
      extent = (std::max<std::int64_t>(extent - first - last, 0) + step - 1) / step;
    const Slice forwards = slice(first, last > 0 ? Variable(-last) : none, step);
    const Slice backwards = slice(-1 - first, last > 0 ? Variable(last - 1) : none, -step);
    add(random_.percent(70) ? forwards : backwards, axis, axis.late.defined());
  }

  /// Bounds that follow from a shape.
  void add_half() {
    const Variable middle = floor_div(shape(x_.variable, next_), 2);
    const bool is_first = random_.percent(50);
    Axis axis = x_.axes[next_++];
    for (std::int64_t& extent : axis.extents) extent = is_first ? extent / 2 : extent - extent / 2;
    add(is_first ? slice(none, middle) : slice(middle, none), axis, axis.late.defined());
  }

  void add_end() {
    if (!builder_.dares_to_need_an_element(x_.axes[next_])) return add_slice();
    items_.emplace_back(random_.pick({0, -1}));
    ++next_;
  }

  void add_late_slice() {
    const auto number = [&](int spread) { return builder_.fresh({}, DType::Int32, spread).variable; };
    const Axis& axis = x_.axes[next_++];
    const Variable start = random_.percent(70) ? number(static_cast<int>(axis.longest()) + 1) : none;
    const Variable stop = !start.defined() || random_.percent(30) ? number(static_cast<int>(axis.longest()) + 1) : none;
    add(slice(start, stop, random_.percent(30) ? number(3) | 1 : none), axis, true);
  }

  /// Positions for one axis or two, with repeats, with negative ones, and now and then out of range.
  void add_positions() {
    if (!builder_.dares_to_need_an_element(x_.axes[next_])) return add_slice();
    AxisList own;
    for (int rank = random_.pick({0, 1, 1, 1, 2}); rank > 0; --rank)
      own.push_back(builder_.any_axis(builder_.size_limit * x_.axes[next_].longest() / most_elements(x_.axes) /
                                      most_elements(own)));
    const int end = std::min(next_ + random_.pick({1, 1, 2}), x_.ndim());
    do {
      const Variable extent = shape(x_.variable, next_++);
      const int spread = random_.pick({3, 1 << 20});
      const Variable numbers = builder_.fresh(own, random_.pick({DType::Int32, DType::Int64}), spread).variable;
      const bool is_left_to_chance = spread == 3 && random_.percent(50);
      items_.emplace_back(is_left_to_chance ? numbers : numbers % maximum(2 * extent, 1) - extent);
    } while (next_ < end && !x_.axes[next_].may_be_empty());
    axes_.insert(axes_.end(), own.begin(), own.end());
  }

  void add_mask() {
    if (random_.percent(25)) {
      const Variable follows_from_shape = arange(shape(x_.variable, next_)) % 3 != 1;
      return add(follows_from_shape, x_.axes[next_++], true);
    }
    AxisList covered{x_.axes[next_++]};
    Axis count = covered.front();
    if (next_ < x_.ndim() && random_.percent(40))
      count = combined(count, covered.emplace_back(x_.axes[next_++]), std::multiplies(), none);
    add(builder_.operand(covered, builder_.any_dtype()) > 0, count, true);
  }

  GraphBuilder& builder_;
  Random& random_;
  const Value& x_;
  int next_ = 0;
  std::vector<Index> items_;
  AxisList axes_;
  std::vector<int> late_axes_;
};

}  // namespace

Value random_part(GraphBuilder& builder, const Value& x) { return RandomIndex(builder, x).select(); }

}  // namespace kroton::testing
