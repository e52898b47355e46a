#pragma once

// Derivatives of tensors. Each derivative is an ordinary graph, so derivatives nest to any order.

#include <kroton/grad.h>

#include <cstdint>

namespace kroton {

/// The vector-Jacobian product: the gradient of `sum(y * v)` with `v` held fixed. `v` has the dtype and shape of `y`.
Variable Lop(const Operand& y, const Variable& wrt, const Variable& v, const GradOptions& options = {});
/// The vector-Jacobian product summed over several `ys`, with a result for each variable in `wrt`.
std::vector<Variable> Lop(const std::vector<Variable>& ys, const Variables& wrt, const Variables& vs,
                          const GradOptions& options = {}, Location where = Location::current());

/// The Jacobian-vector product: how `y` changes as `wrt` moves along `v`, which has the dtype and shape of `wrt`.
Variable Rop(const Operand& y, const Variable& wrt, const Variable& v, Policy disconnected_inputs = Policy::Raise);
/// How each of `ys` changes as all the variables in `wrt` move together along `vs`.
std::vector<Variable> Rop(const std::vector<Variable>& ys, const Variables& wrt, const Variables& vs,
                          Policy disconnected_inputs = Policy::Raise, Location where = Location::current());

/// How a Jacobian is computed. `Forward` pushes a batch of tangents, one for each element of `wrt`. `Reverse` pulls
/// back a batch of cotangents, one for each element of `y`.
enum class Direction : std::uint8_t { Cheaper, Forward, Reverse };

struct JacobianOptions {
  /// `Cheaper` chooses in each call, by the sizes of `y` and `wrt`. Exception: if the two directions could give
  /// different values, `Cheaper` means `Reverse`.
  Direction direction = Direction::Cheaper;
  Policy disconnected_inputs = Policy::Raise;
};

/// A block for each variable in `wrt`, with that variable's dtype. A block's shape is the shape of `y` followed by the
/// shape of the variable. The blocks share their work.
std::vector<Variable> jacobian(const Operand& y, const Variables& wrt, const JacobianOptions& options = {});

inline std::vector<Variable> jacobian(const Operand& y, std::initializer_list<Variable> wrt,
                                      const JacobianOptions& options = {}) {
  return jacobian(y, Variables(wrt), options);
}

inline Variable jacobian(const Operand& y, const Variable& wrt, const JacobianOptions& options = {}) {
  return jacobian(y, Variables(wrt), options).front();
}

/// The Jacobian of the gradient of a scalar. Block `[i][j]` is that of the gradient in `wrt[i]`, by `wrt[j]`.
std::vector<std::vector<Variable>> hessian(const Operand& cost, const Variables& wrt,
                                           const JacobianOptions& options = {});

inline std::vector<std::vector<Variable>> hessian(const Operand& cost, std::initializer_list<Variable> wrt,
                                                  const JacobianOptions& options = {}) {
  return hessian(cost, Variables(wrt), options);
}

inline Variable hessian(const Operand& cost, const Variable& wrt, const JacobianOptions& options = {}) {
  return hessian(cost, Variables(wrt), options).front().front();
}

/// The Hessian times `v`, for about the cost of two gradients.
Variable hessian_vector_product(const Operand& cost, const Variable& wrt, const Variable& v);

}  // namespace kroton
