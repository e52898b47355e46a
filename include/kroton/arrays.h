#pragma once

// NumPy's further array functions: running totals, searching, order statistics, counting and rearranging.

#include <kroton/reductions.h>
#include <kroton/shaping.h>

namespace kroton {

// Like `cumsum`, these three run over the flattened tensor by default. They are NaN from the first NaN on.

Variable cumprod(const Operand& x, AxisOption option = {});
/// If several elements tie for a maximum, the last of them gets the gradient.
Variable cummax(const Operand& x, AxisOption option = {});
/// log(cumsum(exp(x))), without overflow.
Variable logcumsumexp(const Operand& x, AxisOption option = {});

/// Whether a value goes before or after the elements that it equals.
enum class Side : std::uint8_t { Left, Right };

struct SearchOptions {
  Side side = Side::Left;
};

/// For each value, the int64 position at which it would go into the ascending vector `sorted`. NaN is the largest.
Variable searchsorted(const Operand& sorted, const Operand& values, SearchOptions options = {});

/// The piecewise linear function through the points (`knots`, `values`), at each `x`. The knots must increase strictly.
/// Outside them the function keeps its first or its last value.
Variable interp(const Operand& x, const Operand& knots, const Operand& values);

/// Linear between the sorted elements around position q (n - 1). It is NaN if any element is NaN.
Variable quantile(const Operand& x, double q, const ReduceOptions& options = {});
Variable median(const Operand& x, const ReduceOptions& options = {});

/// The distinct elements, as an ascending vector.
Variable unique(const Operand& x);

struct BincountOptions {
  /// If defined, each element counts for its weight.
  Variable weights{};
  Variable minlength = 0;
};

/// How often each number from 0 up occurs in a vector of integers. A negative number is a ValueError.
Variable bincount(const Operand& x, const BincountOptions& options = {});
/// `count` rows, of which row i is the sum of the rows of `x` whose id is i. Any other id is an IndexError.
Variable segment_sum(const Operand& x, const Operand& ids, const Variable& count);

struct FlipOptions {
  Axes axis{};
};

/// Reverses the order of the elements along some axes, or by default along all.
Variable flip(const Operand& x, const FlipOptions& options = {});
/// Moves the elements towards higher positions, and round to the start. By default it goes over the flattened tensor,
/// and restores the shape.
Variable roll(const Operand& x, const Variable& shift, AxisOption option = {});

struct DiffOptions {
  /// How many times over.
  int n = 1;
  int axis = -1;
};

/// Each element minus the one before it.
Variable diff(const Operand& x, DiffOptions options = {});

/// `count` evenly spaced numbers, along a new first axis. The last is exactly `stop`.
Variable linspace(const Operand& start, const Operand& stop, const Variable& count);

/// Cuts `x` into equal parts, along axis 0 by default. An extent that does not divide is a ShapeError.
std::vector<Variable> split(const Operand& x, int parts, AxisOption option = {});
/// Cuts `x` into parts of these extents, which must add up to its own.
std::vector<Variable> split(const Operand& x, const Extents& sizes, AxisOption option = {});

inline std::vector<Variable> split(const Operand& x, std::initializer_list<Variable> sizes, AxisOption option = {}) {
  return split(x, Extents(sizes), option);
}

}  // namespace kroton
