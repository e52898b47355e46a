#pragma once

// Ops that combine or order the elements along axes.

#include <kroton/axes.h>
#include <kroton/variable.h>

#include <concepts>

namespace kroton {

/// A bool that no number converts to, so that `sum(x, {0, 1})` cannot be read as an axis and `keepdims`.
class StrictBool {
 public:
  template <std::same_as<bool> Bool>
  StrictBool(Bool value) : value_(value) {}
  operator bool() const { return value_; }

 private:
  bool value_;
};

struct ReduceOptions {
  Axes axis{};
  /// Keep each reduced axis, with an extent of 1.
  StrictBool keepdims = false;
};

struct VarianceOptions {
  Axes axis{};
  StrictBool keepdims = false;
  /// The divisor is the number of elements minus `ddof`.
  int ddof = 0;
};

struct StandardizeOptions {
  Axes axis{};
  /// Added to the variance.
  double epsilon = 0;
};

/// Bools and narrow integers are summed and multiplied in 64 bits.
Variable sum(const Operand& x, const ReduceOptions& options = {});
Variable prod(const Operand& x, const ReduceOptions& options = {});
Variable mean(const Operand& x, const ReduceOptions& options = {});
Variable var(const Operand& x, const VarianceOptions& options = {});
/// The standard deviation. Its slope is 0 where all the elements are equal.
Variable std(const Operand& x, const VarianceOptions& options = {});
/// (x - mean) / sqrt(var + epsilon). It stays accurate where the variance itself would overflow or underflow.
Variable standardize(const Operand& x, const StandardizeOptions& options = {});

/// The result is NaN if any element is NaN. Ties divide the gradient evenly. An empty axis is a ValueError.
Variable max(const Operand& x, const ReduceOptions& options = {});
Variable min(const Operand& x, const ReduceOptions& options = {});
/// The position of the first NaN, or else of the first extreme. Positions count along one axis, or within the flattened
/// tensor.
Variable argmax(const Operand& x, const ReduceOptions& options = {});
Variable argmin(const Operand& x, const ReduceOptions& options = {});

Variable all(const Operand& x, const ReduceOptions& options = {});
Variable any(const Operand& x, const ReduceOptions& options = {});

/// log(sum(exp(x))), without overflow.
Variable logsumexp(const Operand& x, const ReduceOptions& options = {});
/// Along the last axis by default.
Variable softmax(const Operand& x, AxisOption option = {});
Variable log_softmax(const Operand& x, AxisOption option = {});

/// Running sums. By default they run over the flattened tensor.
Variable cumsum(const Operand& x, AxisOption option = {});

/// Ascending and stable, with NaN last; along the last axis by default.
Variable sort(const Operand& x, AxisOption option = {});
Variable argsort(const Operand& x, AxisOption option = {});

struct TopK {
  Variable values;
  /// They are int64.
  Variable positions;
};

/// The `count` largest elements in descending order, along the last axis by default. NaN counts as the largest, and
/// equal elements come by rising position. A count above the extent is a ShapeError.
TopK top_k(const Operand& x, std::int64_t count, AxisOption option = {});

}  // namespace kroton
