// The public derivatives: `grad`, `Lop` and `Rop`. All are built from the two modes in differentiation.h.

#include <kroton/derivatives.h>
#include <kroton/elementwise.h>
#include <kroton/shaping.h>

#include "autodiff/differentiation.h"
#include "graph/diagnostics.h"
#include "graph/site.h"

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

}  // namespace

std::vector<Variable> tangents_of(const Variables& ys, std::span<const Seed> seeds, Policy disconnected) {
  std::vector<Variable> tangents;
  for (const Derivative& tangent : push_forward(seeds, ys, disconnected)) {
    const Variable& y = ys[tangents.size()];
    tangents.push_back(tangent.defined() ? specify_shape(unmasked(tangent).value, shape(y)) : zeros_like(y));
  }
  return tangents;
}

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

Variable hessian_vector_product(const Operand& cost, const Variable& wrt, const Variable& v) {
  const Site site(cost, "hessian_vector_product");
  return Rop(grad(cost, wrt), wrt, v, Policy::Ignore);
}

}  // namespace kroton
