#include <kroton/derivatives.h>
#include <kroton/elementwise.h>
#include <kroton/indexing.h>
#include <kroton/shaping.h>
#include <kroton/transform.h>

#include "autodiff/reverse.h"
#include "graph/diagnostics.h"
#include "graph/site.h"
#include "graph/traversal.h"
#include "ops/effect.h"
#include "ops/loop.h"
#include "ops/scalar_op.h"

namespace kroton {
namespace {

std::vector<Seed> paired(std::span<const Variable> variables, std::span<const Variable> vectors) {
  if (variables.size() != vectors.size())
    reject<TypeError>("there are {} vectors for {} variables", vectors.size(), variables.size());
  std::vector<Seed> seeds;
  for (std::size_t i = 0; i < variables.size(); ++i) {
    seeds.push_back({variables[i], conform_derivative(vectors[i], variables[i], "the vector for")});
  }
  return seeds;
}

/// A batch of tensors of the shape of `x`, each with a single 1 at one of the flat `positions`.
Variable basis_for(const Variable& x, const Variable& positions) {
  Extents extents = shape(x);
  extents.insert(extents.begin(), shape(positions, 0));
  return reshape(cast(expand_dims(positions, 1) == arange(size(x)), x.dtype()), extents);
}

/// The flattened Jacobian if `is_used`, and otherwise an empty vector that costs nothing.
Variable flat_jacobian(const Variable& y, const Variable& wrt, bool forward, const Variable& is_used,
                       Policy disconnected) {
  const Variable& seeded = forward ? wrt : y;
  const Variable& other = forward ? y : wrt;
  const Variable count = select(is_used, size(seeded), 0);
  const Variable v = input(seeded.type());
  const Variable product =
      forward ? Rop(y, wrt, v, disconnected) : Lop(y, wrt, v, {.disconnected_inputs = disconnected});

  // In even chunks, so that memory stays within a fixed multiple of one pass's.
  constexpr int longest_chunk = 64;
  const Variable chunks = floor_div(count + (longest_chunk - 1), longest_chunk);
  const Variable length = floor_div(count - 1, maximum(chunks, 1)) + 1;
  const Variable chunk = new_step(chunks);
  const Variable batch = vectorize(product, {{v, basis_for(seeded, chunk * length + arange(length))}});
  const Variable stacked = make_loop({.step = chunk, .collected = {batch}})->output();
  const Variable rows = reshape(stacked, {chunks * length, size(other)})[slice(none, count)];
  return cast(flatten(forward ? transpose(rows) : rows), wrt.dtype());
}

}  // namespace

std::vector<Variable> grad(const Operand& cost, const Variables& wrt, const GradOptions& options) {
  const Site site(cost, "grad");
  if (!cost.defined()) return pull_back({}, wrt, options);
  if (cost.ndim() != 0) reject<GradientError>("the cost {} is not a scalar", cost);
  return pull_back(std::array{Seed{cost, ones_like(cost)}}, wrt, options);
}

std::vector<Variable> Lop(const std::vector<Variable>& ys, const Variables& wrt, const Variables& vs,
                          const GradOptions& options, Location where) {
  const Site site(where, "Lop");
  return pull_back(paired(ys, vs), wrt, options);
}

Variable Lop(const Operand& y, const Variable& wrt, const Variable& v, const GradOptions& options) {
  return Lop(std::vector<Variable>{y}, wrt, v, options, y.where()).front();
}

// A pullback is linear in its cotangent, so its own pullback with respect to that cotangent is the pushforward.
// That takes the same arithmetic as a forward rule for each op would, and the cotangent's value drops out.
std::vector<Variable> Rop(const std::vector<Variable>& ys, const Variables& wrt, const Variables& vs,
                          Policy disconnected_inputs, Location where) {
  const Site site(where, "Rop");
  std::vector<Seed> tangents = paired(wrt, vs);
  Variables cotangents;
  std::vector<Seed> seeds;
  for (const Variable& y : ys) {
    require_float(y);
    // Bare zeros could be left out of a sum, if a gradient's rule is the caller.
    seeds.push_back({y, cotangents.emplace_back(abs(zeros_like(y)))});
  }
  const std::vector<Variable> pulled =
      pull_back(seeds, wrt, {.disconnected_inputs = disconnected_inputs}, Seeds::StandIns);
  for (std::size_t i = 0; i < tangents.size(); ++i) tangents[i].variable = pulled[i];
  return pull_back(tangents, cotangents, {.disconnected_inputs = Policy::Ignore});
}

Variable Rop(const Operand& y, const Variable& wrt, const Variable& v, Policy disconnected_inputs) {
  return Rop(std::vector<Variable>{y}, wrt, v, disconnected_inputs, y.where()).front();
}

Variable jacobian(const Operand& y, const Variable& wrt, const JacobianOptions& options) {
  const Site site(y, "jacobian");
  require_float(y);
  require_float(wrt);
  Direction direction = options.direction;
  // Each process would choose by its own sizes, and the two directions exchange different things.
  const bool has_effects = std::ranges::any_of(nodes_in_order(std::vector<Variable>{y}),
                                               [](const Apply* node) { return as_effect(*node) != nullptr; });
  if (direction == Direction::Cheaper && (y.ndim() == 0 || has_effects)) direction = Direction::Reverse;
  if (direction == Direction::Cheaper && wrt.ndim() == 0) direction = Direction::Forward;

  Variable flat;
  if (direction == Direction::Cheaper) {
    // Both are in the graph, and the sizes leave one of them empty.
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
