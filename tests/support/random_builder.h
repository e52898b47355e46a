#pragma once

// The raw material of random graphs: axes, and operands that fit them.

#include <kroton/kroton.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "support/random_data.h"

namespace kroton::testing {

/// A graph is called in rounds, and an axis has an extent for each.
struct Axis {
  bool is_fixed() const;
  bool may_be_empty() const;
  std::int64_t longest() const;
  friend bool operator==(const Axis& a, const Axis& b) { return a.extents == b.extents && is(a.late, b.late); }

  /// Only upper bounds, if `late` is defined.
  std::vector<std::int64_t> extents;
  /// The extent, if values decide it.
  Variable late{};
};

/// An axis whose extents follow from those of two others. If either is late, `extent` gives it.
Axis combined(const Axis& a, const Axis& b, const std::function<std::int64_t(std::int64_t, std::int64_t)>& combine,
              const Variable& extent);

using AxisList = std::vector<Axis>;

/// The most elements that a tensor with these axes has in any round, and at least 1.
std::int64_t most_elements(const AxisList& axes);

struct Value {
  int ndim() const { return variable.ndim(); }
  DType dtype() const { return variable.dtype(); }

  Variable variable;
  AxisList axes;
};

/// Axis i of the result is axis `order[i]` of `x`.
Value transposed(const Value& x, const std::vector<int>& order);

/// An input or a shared variable, which takes numbers from -`spread` to `spread`.
struct Leaf : Value {
  Shape shape_in(int round) const;

  int spread;
};

class GraphBuilder {
 public:
  GraphBuilder(Random& source, int round_count, std::int64_t element_limit)
      : random(source), rounds(round_count), size_limit(element_limit) {}

  DType any_dtype();
  /// Mostly the dtype of `x`.
  DType dtype_beside(const Value& x);

  /// An axis no longer than `limit`, whose extents lie near those at which schedules change.
  Axis any_axis(std::int64_t limit);
  /// One that can join `others` without passing the size limit.
  Axis axis_beside(const AxisList& others) { return any_axis(size_limit / most_elements(others)); }
  Axis fixed_axis(std::int64_t extent) const { return {std::vector(rounds, extent)}; }
  /// Mostly false for an axis that may be empty, so that few calls end in an error.
  bool dares_to_need_an_element(const Axis& axis) { return !axis.may_be_empty() || random.percent(10); }

  /// A view of a new leaf: perhaps transposed, reversed, strided or cropped.
  Value fresh(const AxisList& axes, DType dtype, int spread = 3);
  /// An earlier value if one has these axes in any order, or else a fresh one.
  Variable operand(const AxisList& axes, DType dtype);
  /// An operand that broadcasts to these axes, perhaps only in some rounds.
  Variable broadcast_operand(const AxisList& axes, DType dtype);
  /// An earlier value, most likely the last.
  Value recent();

  Random& random;
  const int rounds;
  const std::int64_t size_limit;
  std::vector<Value> values;
  std::vector<Leaf> leaves;

 private:
  std::int64_t any_extent(std::int64_t limit);
  Variable new_leaf(const AxisList& axes, DType dtype, int spread);
  std::optional<Value> earlier(const AxisList& axes);

  AxisList axes_;
};

/// `x` under a random index: slices, positions or a mask.
Value random_part(GraphBuilder& builder, const Value& x);

/// Applies a random op to a recent value. The result is undefined if the op does not suit that value.
Value random_step(GraphBuilder& builder);

}  // namespace kroton::testing
