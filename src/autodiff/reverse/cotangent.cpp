#include "autodiff/reverse/cotangent.h"

#include <kroton/elementwise.h>
#include <kroton/scan.h>

#include <algorithm>

#include "graph/leaves.h"
#include "ops/control/branch.h"
#include "ops/core/unique_op.h"
#include "ops/index/subtensor.h"
#include "ops/shape/shape_ops.h"

namespace kroton {
namespace {

/// A gradient that is zero except in a few parts, like the gradient of indexing. If it has branches, both sides are
/// sparse.
class SparseTerm {
 public:
  static bool describes(const Variable& term) { return SparseTerm().check(term); }

  /// Computes `total + term` by adding to the term's nonzero parts only.
  static Variable added_to(const Variable& total, const Variable& term) {
    const Apply& node = term.node();
    if (is_zeros(node)) return total;
    std::vector<Variable> inputs = node.inputs();
    if (const Branch* branch = as_branch(node)) {
      const auto side = [&](int number) { return added_to(total, inputs[branch->input_for(number, term.index())]); };
      return ifelse(inputs[0], side(0), side(1));
    }
    inputs[0] = added_to(total, inputs[0]);
    return node.with_inputs(std::move(inputs))->output();
  }

  /// Takes a term that is not masked, and makes every element outside its nonzero parts absent.
  static Variable with_rest_absent(const Variable& term) {
    const Apply& node = term.node();
    std::vector<Variable> inputs = node.inputs();
    if (is_zeros(node)) return absent_like(inputs[0]);
    if (const Branch* branch = as_branch(node)) {
      const auto side = [&](int number) { return with_rest_absent(inputs[branch->input_for(number, term.index())]); };
      return ifelse(inputs[0], side(0), side(1));
    }
    inputs[0] = with_rest_absent(inputs[0]);
    if (is_scatter(node)) inputs[1] = masked({inputs[1]}, Masking::Lasting).value;
    return node.with_inputs(std::move(inputs))->output();
  }

 private:
  /// Only a gradient's own zeros count, because a later derivative may be taken with respect to a user's zeros.
  static bool is_zeros(const Apply& node) {
    return (is_op(node, "zeros_like") || is_op(node, "absent_like")) && node.origin().is_gradient;
  }

  bool check(const Variable& term) {
    const Apply& node = term.node();
    if (is_zeros(node)) return true;
    if (!node.origin().is_gradient || nodes_left_ == 0) return false;
    --nodes_left_;
    if (const Branch* branch = as_branch(node)) {
      const auto side = [&](int number) { return check(node.inputs()[branch->input_for(number, term.index())]); };
      return side(0) && side(1);
    }
    return (is_op(node, "inc_subtensor") || is_op(node, "specify_shape")) && check(node.inputs()[0]);
  }

  /// Limits the search. Otherwise a long chain would be searched again at each of its links.
  int nodes_left_ = 32;
};

}  // namespace

Variable sum_of_gradients(std::vector<Variable> terms) {
  if (terms.size() <= 1) return terms.empty() ? Variable() : terms.front();
  const auto first_sparse = std::ranges::stable_partition(terms, std::not_fn(SparseTerm::describes)).begin();
  Variable total = terms.front();
  for (auto term = terms.begin() + 1; term != terms.end(); ++term)
    total = term < first_sparse ? total + *term : SparseTerm::added_to(total, *term);
  return total;
}

Masking Cotangent::masking() const {
  Masking strongest = Masking::None;
  for (const Derivative& term : terms) strongest = std::max(strongest, term.masking);
  const auto is_whole = [](const Derivative& term) { return !term.is_masked() && !SparseTerm::describes(term.value); };
  return strongest == Masking::None || std::ranges::any_of(terms, is_whole) ? Masking::None : strongest;
}

std::vector<Variable> Cotangent::values(Masking masking) const {
  std::vector<Variable> values;
  for (const Derivative& term : terms) {
    const bool is_sparse = masking != Masking::None && !term.is_masked() && SparseTerm::describes(term.value);
    values.push_back(is_sparse ? SparseTerm::with_rest_absent(term.value) : masked(term, masking).value);
  }
  return values;
}

Derivative Cotangent::total(Masking at_least) const {
  const Masking own = masking();
  if (own == Masking::None && terms.size() > 1) {
    const Derivative sum{sum_of_gradients(values(own))};
    return Cotangent{{sum}}.total(at_least);
  }
  return {sum_of_gradients(values(std::max(own, at_least))), std::max(own, at_least)};
}

}  // namespace kroton
