#pragma once

// Derivatives of tensors. Each is ordinary graph, so they nest to any order.

#include <kroton/grad.h>

#include <cstdint>

namespace kroton {

/// The vector-Jacobian product: the gradient of `sum(y * v)` with `v` held fixed. `v` has the dtype and shape of `y`.
Variable Lop(const Operand& y, const Variable& wrt, const Variable& v, const GradOptions& options = {});
/// Summed over several `ys`, with a result for each of `wrt`.
std::vector<Variable> Lop(const std::vector<Variable>& ys, const Variables& wrt, const Variables& vs,
                          const GradOptions& options = {}, Location where = Location::current());

/// The Jacobian-vector product: how `y` changes as `wrt` moves along `v`, which has the dtype and shape of `wrt`.
Variable Rop(const Operand& y, const Variable& wrt, const Variable& v, Policy disconnected_inputs = Policy::Raise);
/// As all of `wrt` move together, with a result for each of `ys`.
std::vector<Variable> Rop(const std::vector<Variable>& ys, const Variables& wrt, const Variables& vs,
                          Policy disconnected_inputs = Policy::Raise, Location where = Location::current());

/// A Jacobian takes one batched pass: of as many tangents as `wrt` has elements, or as many cotangents as `y` has.
enum class Direction : std::uint8_t { Cheaper, Forward, Reverse };

struct JacobianOptions {
  /// `Cheaper` goes by the sizes in each call, unless the directions could give different values: then it is `Reverse`.
  Direction direction = Direction::Cheaper;
  Policy disconnected_inputs = Policy::Raise;
};

/// The shape is that of `y` and then that of `wrt`; the dtype is that of `wrt`.
Variable jacobian(const Operand& y, const Variable& wrt, const JacobianOptions& options = {});
/// The Jacobian of the gradient of a scalar.
Variable hessian(const Operand& cost, const Variable& wrt, const JacobianOptions& options = {});
/// The Hessian times `v`, for about the cost of two gradients.
Variable hessian_vector_product(const Operand& cost, const Variable& wrt, const Variable& v);

}  // namespace kroton
