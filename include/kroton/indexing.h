#pragma once

// NumPy's indexing: reading the selected elements of a variable, and making a copy in which they are changed.

#include <kroton/variable.h>

#include <concepts>
#include <utility>
#include <variant>
#include <vector>

namespace kroton {

/// Python's `start:stop:step`. An undefined bound is an open end.
struct Slice {
  Variable start{};
  Variable stop{};
  Variable step{};
};

/// An open end of a slice.
inline const Variable none{};

/// The whole axis.
inline Slice slice() { return {}; }
/// `slice(1, none)`, `slice(none, none, -1)`, `slice(3 * i, 3 * i + 3)`
inline Slice slice(Variable start, Variable stop, Variable step = {}) {
  return {std::move(start), std::move(stop), std::move(step)};
}

struct NewAxis {};
struct Ellipsis {};
/// A new axis of extent 1.
inline constexpr NewAxis newaxis;
/// As many whole axes as the other items leave.
inline constexpr Ellipsis ellipsis;

/// One item of an index: an integer, an integer tensor, a boolean mask, a slice, `newaxis` or `ellipsis`.
class Index {
 public:
  using Item = std::variant<Variable, Slice, NewAxis, Ellipsis>;

  template <std::convertible_to<Variable> T>
  Index(const T& positions, Location where = Location::current()) : item_(Variable(positions)), where_(where) {}
  Index(Slice range, Location where = Location::current()) : item_(std::move(range)), where_(where) {}
  Index(NewAxis item, Location where = Location::current()) : item_(item), where_(where) {}
  Index(Ellipsis item, Location where = Location::current()) : item_(item), where_(where) {}

  const Item& item() const { return item_; }
  Location where() const { return where_; }

 private:
  Item item_;
  Location where_;
};

/// `x(items...)`, for a list made at run time. A position out of range is an IndexError.
Variable subtensor(const Operand& x, const std::vector<Index>& items);

template <class... More>
Variable Variable::operator()(const Index& first, const More&... more) const {
  return subtensor(Operand(*this, first.where()), {first, Index(more)...});
}

/// For a `part` that is `x[items]`, returns a copy of `x` with `values` broadcast and written to that part. If a
/// position is repeated, the last value wins.
[[nodiscard]] Variable set_subtensor(const Operand& part, const Operand& values);
/// For a `part` that is `x[items]`, returns a copy of `x` with `values` added to that part. A position that is repeated
/// gets every value that is meant for it.
[[nodiscard]] Variable inc_subtensor(const Operand& part, const Operand& values);

/// For each axis, the positions of the elements that are not zero, in row-major order.
std::vector<Variable> nonzero(const Operand& x);

/// Picks elements along `axis` by `positions`, which has the rank of `x`, like the result of `argsort`.
Variable take_along_axis(const Operand& x, const Operand& positions, int axis);

}  // namespace kroton
