#pragma once

// Ops that read shapes, make tensors of a shape, and move elements about.
// An extent may be a literal or any integer scalar variable: `reshape(x, {shape(x, 0), -1})`.

#include <kroton/axes.h>
#include <kroton/variable.h>

#include <optional>
#include <vector>

namespace kroton {

using Extents = List<Variable>;

/// One extent of `x`, as an int64 scalar. Using it never causes the value of `x` to be computed.
Variable shape(const Operand& x, int axis);
/// Every extent.
Extents shape(const Operand& x);
/// The number of elements.
Variable size(const Operand& x);
/// `x`, checked to have these extents. An extent of -1 allows any extent.
Variable specify_shape(const Operand& x, const Extents& extents);

/// One extent may be the literal -1, which is inferred from the number of elements.
Variable reshape(const Operand& x, const Extents& extents);
Variable flatten(const Operand& x);

/// Reverses the axes.
Variable transpose(const Operand& x);
Variable transpose(const Operand& x, const std::vector<int>& axes);
/// Reorders axes, with 'x' for a new axis of extent 1: `dimshuffle(m, {1, 'x', 0})`. An axis that is left out must have
/// an extent of 1.
Variable dimshuffle(const Operand& x, const std::vector<int>& pattern);
Variable expand_dims(const Operand& x, int axis);
Variable squeeze(const Operand& x, int axis);

Variable broadcast_to(const Operand& x, const Extents& extents);
/// The adjoint of `broadcast_to`: sums over the axes along which a tensor of `extents` would broadcast to `x`.
Variable sum_to(const Operand& x, const Extents& extents);

/// Along axis 0 by default.
Variable concatenate(const Variables& parts, AxisOption option = {}, Location where = Location::current());
Variable stack(const Variables& parts, AxisOption option = {}, Location where = Location::current());
/// Repeats the whole of `x`. The counts in `reps` apply to the last axes. If there are more counts than axes, axes are
/// added in front.
Variable tile(const Operand& x, const Extents& reps);
/// Repeats each element next to itself. By default the tensor is flattened first.
Variable repeat(const Operand& x, const Variable& repeats, AxisOption option = {});

/// The dtype is `floatX` by default.
Variable zeros(const Extents& extents, std::optional<DType> dtype = {}, Location where = Location::current());
Variable ones(const Extents& extents, std::optional<DType> dtype = {}, Location where = Location::current());
Variable zeros_like(const Operand& x);
Variable ones_like(const Operand& x);

/// The dtype is int64 for integer bounds, and otherwise the bounds' promoted float dtype. A step of 0 is a ValueError.
Variable arange(const Operand& stop);
Variable arange(const Operand& start, const Operand& stop, const Operand& step = 1);

}  // namespace kroton
