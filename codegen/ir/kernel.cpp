#include "codegen/ir/kernel.h"

#include <bit>
#include <cmath>
#include <limits>

#include "codegen/ir/arithmetic.h"

namespace kroton::codegen {

namespace {

/// `extreme`, or NaN if `value` is NaN. A float whose bits are all ones is a NaN, and setting the bits is cheaper than
/// a blend.
Scalar unless_nan(Scalar value, Scalar extreme) {
  if (!is_float(value.dtype())) return extreme;
  const Scalar bits = bits_of(extreme);
  return bitcast(bits | -cast(is_nan(value), bits.dtype()), value.dtype());
}

}  // namespace

Scalar combine(Combine how, Scalar accumulated, Scalar value) {
  const bool is_logic = value.dtype() == DType::Bool;
  switch (how) {
    case Combine::Add:
      if (is_logic) return accumulated | value;
      if (value.opcode() == Opcode::Mul) return mul_add(value.operand(0), value.operand(1), accumulated);
      return accumulated + value;
    case Combine::Multiply:
      return accumulated * value;
    case Combine::Max:
      // An op writes max(x, -inf) to ask that NaNs be skipped. The max instruction already skips them.
      if (is_float(value.dtype()) && value.opcode() == Opcode::Select && value.is(max(value.operand(1), -HUGE_VAL)))
        return max(value.operand(1), accumulated);
      return is_logic ? accumulated | value : unless_nan(value, max(value, accumulated));
    case Combine::Min:
      return is_logic ? accumulated & value : unless_nan(value, min(value, accumulated));
    default:
      return value;
  }
}

Scalar identity_of(Combine how, ScalarPool& pool, DType dtype) {
  if (how != Combine::Max && how != Combine::Min) return pool.constant(dtype, how == Combine::Multiply ? 1 : 0);
  return visit_dtype(dtype, [&]<class T>(T) {
    using Limits = std::numeric_limits<T>;
    if constexpr (Limits::has_infinity) {
      return pool.constant(dtype, how == Combine::Max ? -Limits::infinity() : Limits::infinity());
    } else {
      return pool.constant(dtype, how == Combine::Max ? Limits::min() : Limits::max());
    }
  });
}

AxisSet Kernel::long_axes() const {
  AxisSet axes = 0;
  for (int axis = 0; axis < rank(); ++axis) {
    if (extents[axis].as_integer() != 1) axes |= axis_bit(axis);
  }
  return axes;
}

Scalar Kernel::count(AxisSet axes) const {
  Scalar points = pool().integer(1);
  for (const int axis : axes_in(axes)) points = points * extents[axis];
  return points;
}

Scalar Kernel::position(AxisSet axes) const {
  Scalar number = pool().integer(0);
  for (const int axis : axes_in(axes)) {
    // A schedule need not make a loop for an axis of extent 1, so its index must not appear.
    if (extents[axis].as_integer() != 1) number = number * extents[axis] + pool().index(axis);
  }
  return number;
}

std::vector<Scalar> Kernel::expressions() const {
  std::vector<Scalar> all;
  for (const Store& store : stores) all.insert(all.end(), {store.offset, store.value});
  if (term.defined()) all.push_back(term);
  return all;
}

std::vector<int> axes_in(AxisSet axes) {
  std::vector<int> list;
  for (; axes != 0; axes &= axes - 1) list.push_back(std::countr_zero(axes));
  return list;
}

}  // namespace kroton::codegen
