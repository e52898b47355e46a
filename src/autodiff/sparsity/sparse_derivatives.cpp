// The public sparse Jacobians and Hessians.

#include <kroton/elementwise.h>
#include <kroton/indexing.h>
#include <kroton/shared.h>
#include <kroton/sparse.h>

#include <algorithm>
#include <limits>

#include "autodiff/rules/user_rules.h"
#include "autodiff/sparsity/compressed_jacobian.h"
#include "autodiff/sparsity/local_variables.h"
#include "graph/site.h"
#include "graph/substitution.h"
#include "ops/core/unique_op.h"
#include "ops/effects/after.h"
#include "ops/shape/shape_ops.h"

namespace kroton {
namespace {

/// Whether `grad` gives the cost's true gradient, whose Jacobian is symmetric.
bool has_true_gradient(const Variable& cost, const Variables& wrt) {
  VariableSet depends(wrt.begin(), wrt.end());
  for (const Variable& variable : post_order({&cost, 1})) {
    const Apply& node = variable.node();
    if (std::ranges::none_of(node.inputs(), [&](const Variable& input) { return depends.contains(input); })) continue;
    // One of `wrt` that is computed from another is no independent variable.
    if (!depends.insert(variable).second || is_op(node, "stop_gradient") || is_op(node, "straight_through") ||
        rules_of(node) != nullptr)
      return false;
  }
  return direction_between(Variables(cost), wrt) == Direction::Cheaper;
}

/// The pattern holds only while the shared variables keep their shapes.
Variable with_shape_checks(const Variable& values, const Variable& y) {
  Variables checked;
  for (const Variable& leaf : post_order({&y, 1})) {
    if (!is_shared(leaf) || leaf.ndim() == 0) continue;
    checked.push_back(expect_shape(leaf, Shared(leaf).get_shape(), Failure::Kind::Shape,
                                   "it has the extent {}, and had {} when the sparsity pattern was found"));
  }
  return after(values, checked);
}

Variable as_positions(const std::vector<std::int64_t>& positions) {
  const bool are_small = positions.empty() || std::ranges::max(positions) <= std::numeric_limits<std::int32_t>::max();
  return constant(Tensor(positions).astype(are_small ? DType::Int32 : DType::Int64));
}

SparseTensor as_tensor(const Pattern& pattern) {
  return {pattern.starts, pattern.columns, Tensor::ones({std::ssize(pattern.columns)}, DType::Bool),
          pattern.column_count};
}

/// The true pattern, and the entry of it that each local entry adds to.
struct Assembly {
  /// A Hessian's rows are those of its variables too.
  Assembly(const Pattern& local, std::span<const std::int32_t> sources, std::int32_t count, bool is_hessian)
      : pattern{count} {
    const auto row_of = [&](std::int32_t row) { return is_hessian ? sources[row] : row; };
    std::vector<std::vector<std::int32_t>> rows(is_hessian ? count : local.row_count());
    for (std::int32_t row = 0; row < local.row_count(); ++row) {
      for (const std::int32_t column : local.row(row)) rows[row_of(row)].push_back(sources[column]);
    }
    for (std::vector<std::int32_t>& row : rows) {
      std::ranges::sort(row);
      std::ranges::unique_copy(row, std::back_inserter(pattern.columns));
      pattern.starts.push_back(static_cast<std::int32_t>(pattern.columns.size()));
    }
    for (std::int32_t row = 0; row < local.row_count(); ++row) {
      const std::span own = pattern.row(row_of(row));
      for (const std::int32_t column : local.row(row))
        targets.push_back(std::to_address(std::ranges::lower_bound(own, sources[column])) - pattern.columns.data());
    }
  }

  /// Each entry's first term is gathered, which is quicker than the scatter that adds the others.
  Variable values(const CompressedJacobian::Products& local) const {
    std::vector<std::int64_t> first_places(pattern.columns.size(), -1);
    std::vector<std::int64_t> other_places;
    std::vector<std::int64_t> other_targets;
    for (std::size_t i = 0; i < targets.size(); ++i) {
      if (first_places[targets[i]] < 0) {
        first_places[targets[i]] = local.places[i];
      } else {
        other_places.push_back(local.places[i]);
        other_targets.push_back(targets[i]);
      }
    }
    const Variable first = local.all[as_positions(first_places)];
    return other_places.empty()
               ? first
               : inc_subtensor(first[as_positions(other_targets)], local.all[as_positions(other_places)]);
  }

  Pattern pattern;
  std::vector<std::int64_t> targets;
};

/// The Jacobian of `y`, or that of its gradient.
CompressedJacobian derivative_of(const Variable& y, const Variables& wrt, bool is_hessian,
                                 const JacobianOptions& options) {
  if (!is_hessian) return {Variables(y), wrt, options};
  return {grad(y, wrt, {.disconnected_inputs = options.disconnected_inputs}), wrt, {options.direction, Policy::Ignore}};
}

SparseMatrix sparse_derivative(const Variable& y, const Variables& wrt, bool is_hessian,
                               const JacobianOptions& options) {
  CompressedJacobian whole = derivative_of(y, wrt, is_hessian, options);
  const bool is_symmetric = is_hessian && has_true_gradient(y, wrt);
  const auto matrix_of = [&](const Pattern& pattern, const Variable& values) {
    return constant(as_tensor(pattern)).with_values(with_shape_checks(values, y));
  };
  const auto directly = [&](const Pattern& pattern, const Compression& plan) {
    const CompressedJacobian::Products products = whole.products(pattern, plan);
    return matrix_of(pattern, products.all[as_positions(products.places)]);
  };
  const std::vector<Shape> shapes = fixed_shapes(wrt);
  const std::optional<LocalVariables> local = find_local_variables(Variables(y), wrt, shapes);
  if (!local) {
    const Pattern pattern = whole.find_pattern();
    return directly(pattern, whole.plan_for(pattern, is_symmetric));
  }

  CompressedJacobian by_parts =
      derivative_of(local->results.front(), local->wrt, is_hessian, {options.direction, Policy::Ignore});
  const Pattern pattern = by_parts.find_pattern();
  const Assembly assembly(pattern, local->sources, total_size(shapes), is_hessian);
  const Compression plan = by_parts.plan_for(pattern, is_symmetric);
  const Compression whole_plan = whole.plan_for(assembly.pattern, is_symmetric);
  // Local variables that overlap, as the shifted slices of a stencil do, can make more work than they save.
  if (plan.product_count() > 2 * whole_plan.product_count() ||
      pattern.columns.size() > 4 * assembly.pattern.columns.size())
    return directly(assembly.pattern, whole_plan);
  Substitution restore({local->meanings.begin(), local->meanings.end()});
  return matrix_of(assembly.pattern, restore(assembly.values(by_parts.products(pattern, plan))));
}

}  // namespace

SparseTensor jacobian_sparsity(const Operand& y, const Variables& wrt, const JacobianOptions& options) {
  const Site site(y, "jacobian_sparsity");
  return as_tensor(derivative_of(y, wrt, false, options).find_pattern());
}

SparseTensor hessian_sparsity(const Operand& cost, const Variables& wrt, const JacobianOptions& options) {
  const Site site(cost, "hessian_sparsity");
  return as_tensor(derivative_of(cost, wrt, true, options).find_pattern());
}

SparseMatrix sparse_jacobian(const Operand& y, const Variables& wrt, const JacobianOptions& options) {
  const Site site(y, "sparse_jacobian");
  return sparse_derivative(y, wrt, false, options);
}

SparseMatrix sparse_hessian(const Operand& cost, const Variables& wrt, const JacobianOptions& options) {
  const Site site(cost, "sparse_hessian");
  return sparse_derivative(cost, wrt, true, options);
}

}  // namespace kroton
