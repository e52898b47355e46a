// The public derivatives: `grad`, `Lop`, `Rop`, Jacobians and Hessians. All are built from the two modes in
// differentiation.h.

#include <kroton/derivatives.h>
#include <kroton/elementwise.h>
#include <kroton/indexing.h>
#include <kroton/shaping.h>

#include <algorithm>

#include "autodiff/differentiation.h"
#include "autodiff/rules/user_rules.h"
#include "autodiff/vectorize.h"
#include "graph/diagnostics.h"
#include "graph/site.h"
#include "graph/traversal.h"
#include "ops/control/loop.h"
#include "ops/effects/effect.h"
#include "ops/elementwise/scalar_op.h"

namespace kroton {
namespace {

std::vector<Seed> paired(std::span<const Variable> variables, std::span<const Variable> vectors) {
  if (variables.size() != vectors.size())
    reject<TypeError>("there are {} vectors for {} variables", vectors.size(), variables.size());
  std::vector<Seed> seeds;
  for (std::size_t i = 0; i < variables.size(); ++i) {
    seeds.push_back({variables[i], {conform_derivative(vectors[i], variables[i], "the vector for")}});
  }
  return seeds;
}

std::vector<Variable> values_of(const std::vector<Derivative>& gradients) {
  std::vector<Variable> values;
  for (const Derivative& gradient : gradients) values.push_back(gradient.value);
  return values;
}

std::vector<Variable> tangents_of(const Variables& ys, std::span<const Seed> seeds, Policy disconnected) {
  std::vector<Variable> tangents;
  for (const Derivative& tangent : push_forward(seeds, ys, disconnected)) {
    const Variable& y = ys[tangents.size()];
    tangents.push_back(tangent.defined() ? specify_shape(unmasked(tangent).value, shape(y)) : zeros_like(y));
  }
  return tangents;
}

/// The direction that the nodes between `wrt` and `y` require, or `Cheaper` if both directions give the same Jacobian.
Direction direction_between(const Variable& y, const Variable& wrt) {
  std::vector<const Apply*> deciding;
  for (const Apply* node : nodes_in_order({&y, 1})) {
    // Each process would choose a direction by its own sizes, and the two directions exchange different data.
    if (as_effect(*node) != nullptr) return Direction::Reverse;
    const Loop* loop = as_loop(*node);
    const bool is_truncated = loop != nullptr && loop->options.truncate_gradient;
    // At a singular matrix, reverse mode throws and forward mode gives NaN.
    const bool is_log_determinant = is_op(*node, "logabsdet") || is_op(*node, "slogdet");
    if (rules_of(*node) != nullptr || is_truncated || is_log_determinant) deciding.push_back(node);
  }
  const VariableSet active = deciding.empty() ? VariableSet() : variables_between({&y, 1}, wrt);
  Direction direction = Direction::Cheaper;
  for (const Apply* node : deciding) {
    if (std::ranges::none_of(node->outputs(), [&](const Variable& x) { return active.contains(x) && !is(x, wrt); }))
      continue;
    const Direction needed =
        rules_of(*node) != nullptr ? rules_of(*node)->direction_through(*node) : Direction::Reverse;
    if (needed == Direction::Reverse) return needed;
    if (needed == Direction::Forward) direction = needed;
  }
  return direction;
}

/// A batch of masked tensors of the shape of `x`. Each has a 1 at one of the flat `positions`, and the rest is absent.
Variable basis_for(const Variable& x, const Variable& positions) {
  Extents extents = shape(x);
  extents.insert(extents.begin(), shape(positions, 0));
  return reshape(select(expand_dims(positions, 1) == arange(size(x)), 1, filler(x.dtype(), Masking::Lasting)), extents);
}

/// The flattened Jacobian if `is_used` is true, and otherwise an empty vector that costs nothing.
Variable flat_jacobian(const Variable& y, const Variable& wrt, bool forward, const Variable& is_used,
                       Policy disconnected) {
  const Variable& seeded = forward ? wrt : y;
  const Variable& other = forward ? y : wrt;
  const Variable count = select(is_used, size(seeded), 0);
  const Variable v = input(seeded.type());
  const std::array seeds{Seed{seeded, {specify_shape(v, shape(seeded)), Masking::Lasting}}};
  const Variable product = forward ? tangents_of(y, seeds, disconnected).front()
                                   : pull_back(seeds, wrt, {.disconnected_inputs = disconnected}).front().value;

  // Compute the rows in chunks of equal length, so that memory stays within a fixed multiple of one sweep's memory.
  constexpr int max_chunk_length = 64;
  const Variable chunks = floor_div(count + (max_chunk_length - 1), max_chunk_length);
  const Variable length = floor_div(count - 1, maximum(chunks, 1)) + 1;
  const Variable chunk = new_step(chunks);
  const Variable batch = batch_graph(product, {{v, basis_for(seeded, chunk * length + arange(length))}}).front();
  const Variable stacked = make_loop({.step = chunk, .collected = {batch}})->output();
  const Variable rows = reshape(stacked, {chunks * length, size(other)})[slice(none, count)];
  return cast(flatten(forward ? transpose(rows) : rows), wrt.dtype());
}

}  // namespace

std::vector<Variable> grad(const Operand& cost, const Variables& wrt, const GradOptions& options) {
  const Site site(cost, "grad");
  if (!cost.defined()) return values_of(pull_back({}, wrt, options));
  if (cost.ndim() != 0) reject<GradientError>("the cost {} is not a scalar", cost);
  return values_of(pull_back(std::array{Seed{cost, {ones_like(cost)}}}, wrt, options));
}

std::vector<Variable> Lop(const std::vector<Variable>& ys, const Variables& wrt, const Variables& vs,
                          const GradOptions& options, Location where) {
  const Site site(where, "Lop");
  return values_of(pull_back(paired(ys, vs), wrt, options));
}

Variable Lop(const Operand& y, const Variable& wrt, const Variable& v, const GradOptions& options) {
  return Lop(std::vector<Variable>{y}, wrt, v, options, y.where()).front();
}

std::vector<Variable> Rop(const std::vector<Variable>& ys, const Variables& wrt, const Variables& vs,
                          Policy disconnected_inputs, Location where) {
  const Site site(where, "Rop");
  return tangents_of(ys, paired(wrt, vs), disconnected_inputs);
}

Variable Rop(const Operand& y, const Variable& wrt, const Variable& v, Policy disconnected_inputs) {
  return Rop(std::vector<Variable>{y}, wrt, v, disconnected_inputs, y.where()).front();
}

Variable jacobian(const Operand& y, const Variable& wrt, const JacobianOptions& options) {
  const Site site(y, "jacobian");
  require_float(y);
  require_float(wrt);
  Direction direction = options.direction == Direction::Cheaper ? direction_between(y, wrt) : options.direction;
  if (direction == Direction::Cheaper && y.ndim() == 0) direction = Direction::Reverse;
  if (direction == Direction::Cheaper && wrt.ndim() == 0) direction = Direction::Forward;

  Variable flat;
  if (direction == Direction::Cheaper) {
    // Both directions are in the graph, and the sizes at the call leave one direction empty.
    const Variable goes_forward = size(wrt) <= size(y);
    flat = concatenate({flat_jacobian(y, wrt, true, goes_forward, options.disconnected_inputs),
                        flat_jacobian(y, wrt, false, !goes_forward, Policy::Ignore)});
  } else {
    flat = flat_jacobian(y, wrt, direction == Direction::Forward, true, options.disconnected_inputs);
  }
  Extents extents = shape(y);
  for (const Variable& extent : shape(wrt)) extents.push_back(extent);
  return reshape(flat, extents);
}

Variable hessian(const Operand& cost, const Variable& wrt, const JacobianOptions& options) {
  const Site site(cost, "hessian");
  const Direction direction = options.direction == Direction::Cheaper ? Direction::Reverse : options.direction;
  return jacobian(grad(cost, wrt, {.disconnected_inputs = options.disconnected_inputs}), wrt,
                  {direction, Policy::Ignore});
}

Variable hessian_vector_product(const Operand& cost, const Variable& wrt, const Variable& v) {
  const Site site(cost, "hessian_vector_product");
  return Rop(grad(cost, wrt), wrt, v, Policy::Ignore);
}

}  // namespace kroton
