// Sparse Jacobians and Hessians. The pattern is that of the derivative's own graph, so it follows every rule that the
// derivative follows, a user's included.

#include <kroton/elementwise.h>
#include <kroton/indexing.h>
#include <kroton/shaping.h>
#include <kroton/shared.h>
#include <kroton/sparse.h>

#include <algorithm>

#include "autodiff/differentiation.h"
#include "autodiff/jacobian_products.h"
#include "autodiff/rules/user_rules.h"
#include "autodiff/sparsity/coloring.h"
#include "autodiff/sparsity/dependences.h"
#include "graph/diagnostics.h"
#include "graph/site.h"
#include "ops/core/unique_op.h"
#include "ops/effects/after.h"
#include "ops/shape/shape_ops.h"

namespace kroton {
namespace {

/// The shapes of the variables in every call.
std::vector<Shape> fixed_shapes(const Variables& variables) {
  Variables stand_ins;
  for (const Variable& variable : variables) stand_ins.push_back(zeros_like(variable));
  std::vector<Shape> shapes;
  for (const Dependent& found : find_dependences(stand_ins, {})) {
    if (std::ranges::count(found.shape, unknown) != 0) {
      reject<ShapeError>("the extents of {} are not known before the call; give each input a type with all its extents",
                         variables[shapes.size()]);
    }
    shapes.push_back(found.shape);
  }
  return shapes;
}

std::int32_t total_size(const std::vector<Shape>& shapes) {
  std::int64_t total = 0;
  for (const Shape& shape : shapes) check_entry_count(total += shape.element_count());
  return static_cast<std::int32_t>(total);
}

class SparseJacobian {
 public:
  SparseJacobian(const Variables& ys, const Variables& wrt, const JacobianOptions& options)
      : ys_(ys),
        wrt_(wrt),
        direction_(options.direction == Direction::Cheaper ? direction_between(ys, wrt) : options.direction) {
    if (wrt.empty()) reject<ValueError>("there is no variable to differentiate by");
    std::ranges::for_each(ys, require_float);
    std::ranges::for_each(wrt, require_float);
    row_shapes_ = fixed_shapes(ys);
    column_shapes_ = fixed_shapes(wrt);
    const bool is_forward = direction_ != Direction::Reverse;
    pattern_ = pattern_of(map(is_forward, options.disconnected_inputs), is_forward);
  }

  SparseTensor pattern() const {
    return {pattern_.starts, pattern_.columns, Tensor::ones({std::ssize(pattern_.columns)}, DType::Bool),
            pattern_.column_count};
  }

  /// `is_of_gradient` promises that the matrix is symmetric. Its pattern need not be, as it may hold needless entries.
  SparseMatrix matrix(bool is_of_gradient) {
    const bool is_symmetric = is_of_gradient && pattern_.columns == pattern_.transposed().columns &&
                              pattern_.starts == pattern_.transposed().starts;
    const SparseTensor fixed = pattern();
    return constant(fixed).with_values(with_shape_checks(is_symmetric ? symmetric_values() : general_values()));
  }

 private:
  const LinearMap& map(bool is_forward, Policy disconnected = Policy::Ignore) {
    std::optional<LinearMap>& own = is_forward ? forward_ : reverse_;
    if (!own) own.emplace(ys_, wrt_, is_forward, disconnected);
    return *own;
  }

  Pattern pattern_of(const LinearMap& map, bool is_forward) const {
    const std::vector<Shape>& seed_shapes = is_forward ? column_shapes_ : row_shapes_;
    const std::vector<Shape>& image_shapes = is_forward ? row_shapes_ : column_shapes_;
    Pattern found{total_size(seed_shapes)};
    total_size(image_shapes);
    VariableMap<IndexSets> seeds;
    for (std::int64_t i = 0, first = 0; i < std::ssize(seed_shapes); first += seed_shapes[i++].element_count())
      seeds.emplace(map.seeds[i], IndexSets::counting(seed_shapes[i], first));
    const std::vector<Dependent> images = find_dependences(map.images, seeds);
    for (std::size_t i = 0; i < images.size(); ++i) {
      check_entry_count(std::ssize(found.columns) + images[i].sets.entry_count(image_shapes[i].element_count()));
      const IndexSets rows = images[i].sets.broadcast_to(image_shapes[i]);
      for (const IndexSet& row : rows.sets()) {
        if (row != nullptr) found.columns.insert(found.columns.end(), row->begin(), row->end());
        found.starts.push_back(static_cast<std::int32_t>(found.columns.size()));
      }
    }
    return is_forward ? found : found.transposed();
  }

  /// A vector of the products for all the colours, one product after the other.
  Variable products(bool is_forward, const Coloring& coloring) {
    if (coloring.count == 0) return zeros({0}, dtype());
    Variables labels;
    auto next = coloring.colors.begin();
    for (const Shape& shape : is_forward ? column_shapes_ : row_shapes_) {
      labels.push_back(constant(Tensor(std::vector(next, next + shape.element_count()))));
      next += shape.element_count();
    }
    Variables blocks = products_by_label(map(is_forward), labels, constant(Tensor(std::int64_t{coloring.count})));
    for (Variable& block : blocks) block = cast(block, dtype());
    return flatten(concatenate(blocks, {.axis = 1}));
  }

  DType dtype() const {
    const bool has_float64 = std::ranges::count(wrt_, DType::Float64, &Variable::dtype) != 0;
    return has_float64 ? DType::Float64 : DType::Float32;
  }

  /// `place_of` gives an entry's position among the products.
  Variable pick_entries(const Variable& all,
                        const std::function<std::int64_t(std::int64_t, std::int64_t)>& place_of) const {
    std::vector<std::int64_t> places;
    for (std::int32_t row = 0; row < pattern_.row_count(); ++row) {
      for (const std::int32_t column : pattern_.row(row)) places.push_back(place_of(row, column));
    }
    const bool fits_int32 = places.empty() || std::ranges::max(places) <= std::numeric_limits<std::int32_t>::max();
    return all[constant(Tensor(places).astype(fits_int32 ? DType::Int32 : DType::Int64))];
  }

  Variable general_values() {
    const Compression plan = compress(pattern_, direction_);
    const std::int64_t height = pattern_.row_count();
    const std::int64_t width = pattern_.column_count;
    const Variable all = concatenate({products(true, plan.columns), products(false, plan.rows)});
    return pick_entries(all, [&](std::int64_t row, std::int64_t column) {
      const bool is_forward =
          plan.columns_first ? plan.columns.colors[column] != Coloring::none : plan.rows.colors[row] == Coloring::none;
      return is_forward ? plan.columns.colors[column] * height + row
                        : plan.columns.count * height + plan.rows.colors[row] * width + column;
    });
  }

  Variable symmetric_values() {
    const Compression plan = compress_symmetric(pattern_);
    const std::vector<std::int32_t>& dense = plan.rows.colors;
    Coloring all{plan.columns.count + plan.rows.count, plan.columns.colors};
    for (std::size_t i = 0; i < dense.size(); ++i) {
      if (dense[i] != Coloring::none) all.colors[i] = plan.columns.count + dense[i];
    }
    const std::int64_t side = pattern_.row_count();
    return pick_entries(products(direction_ != Direction::Reverse, all), [&](std::int64_t row, std::int64_t column) {
      return dense[row] != Coloring::none ? all.colors[row] * side + column : all.colors[column] * side + row;
    });
  }

  /// The pattern holds only while the shared variables keep their shapes.
  Variable with_shape_checks(const Variable& values) const {
    Variables checked;
    for (const Variable& leaf : post_order(ys_)) {
      if (!is_shared(leaf) || leaf.ndim() == 0) continue;
      checked.push_back(expect_shape(leaf, Shared(leaf).get_shape(), Failure::Kind::Shape,
                                     "it has the extent {}, and had {} when the sparsity pattern was found"));
    }
    return after(values, checked);
  }

  Variables ys_;
  Variables wrt_;
  Direction direction_;
  std::vector<Shape> row_shapes_;
  std::vector<Shape> column_shapes_;
  std::optional<LinearMap> forward_;
  std::optional<LinearMap> reverse_;
  Pattern pattern_;
};

SparseJacobian of_gradient(const Variable& cost, const Variables& wrt, const JacobianOptions& options) {
  return {
      grad(cost, wrt, {.disconnected_inputs = options.disconnected_inputs}), wrt, {options.direction, Policy::Ignore}};
}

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

}  // namespace

SparseTensor jacobian_sparsity(const Operand& y, const Variables& wrt, const JacobianOptions& options) {
  const Site site(y, "jacobian_sparsity");
  return SparseJacobian(Variables(y), wrt, options).pattern();
}

SparseTensor hessian_sparsity(const Operand& cost, const Variables& wrt, const JacobianOptions& options) {
  const Site site(cost, "hessian_sparsity");
  return of_gradient(cost, wrt, options).pattern();
}

SparseMatrix sparse_jacobian(const Operand& y, const Variables& wrt, const JacobianOptions& options) {
  const Site site(y, "sparse_jacobian");
  return SparseJacobian(Variables(y), wrt, options).matrix(false);
}

SparseMatrix sparse_hessian(const Operand& cost, const Variables& wrt, const JacobianOptions& options) {
  const Site site(cost, "sparse_hessian");
  return of_gradient(cost, wrt, options).matrix(has_true_gradient(cost, wrt));
}

}  // namespace kroton
