#include "ops/matrix/matrices.h"

#include <kroton/grad.h>
#include <kroton/indexing.h>
#include <kroton/linalg.h>
#include <kroton/reductions.h>

#include "codegen/math/floats.h"
#include "graph/diagnostics.h"
#include "graph/site.h"
#include "ops/core/axes.h"
#include "ops/core/loaders.h"
#include "ops/core/pass_through.h"
#include "ops/core/promotion.h"
#include "ops/core/unique_op.h"
#include "ops/elementwise/scalar_op.h"
#include "ops/reduce/reduce.h"
#include "ops/shape/shape_ops.h"

namespace kroton {
namespace {

class Triangle final : public PassThrough {
 public:
  explicit Triangle(Part part) : part_(part) {}

  Part part() const { return part_; }
  std::string_view name() const override { return "triangle"; }
  Attributes attribute_list() const override { return {{"lower", part_ == Part::Lower}}; }
  std::string format(std::span<const std::string> inputs) const override { return inputs[0]; }

 private:
  Part part_;
};

/// For each element, the number of its diagonal: 0 for the main one, and positive above it.
Variable diagonal_numbers(const Variable& a) {
  require_matrices(a);
  return positions_along(a, a.ndim() - 1) - positions_along(a, a.ndim() - 2);
}

/// Uses `where`, so that not even a NaN among the dropped elements reaches a derivative.
Variable kept_where(const Variable& is_kept, const Variable& a) { return where(is_kept, a, cast(0, a.dtype())); }

}  // namespace

void require_matrices(const Variable& a) {
  if (a.ndim() < 2) reject<ShapeError>("{} is not a matrix", a);
}

Variable as_float_matrices(const Variable& a) {
  require_matrices(a);
  return float_or_float64(a);
}

Variable as_square(const Variable& a) {
  require_matrices(a);
  return expect_extent(a, -2, shape(a, -1), "a matrix of {} by {} is not square");
}

Part mirrored(Part part) {
  if (part == Part::Whole) return part;
  return part == Part::Lower ? Part::Upper : Part::Lower;
}

Variable on_diagonal(const Variable& a) { return diagonal_numbers(a) == 0; }
Variable identity_like(const Variable& a) { return cast(on_diagonal(a), a.dtype()); }
Variable for_each_matrix(const Variable& numbers) { return expand_dims(expand_dims(numbers, -1), -1); }
Variable from_lower_triangle(const Variable& a) {
  return select(diagonal_numbers(a) <= 0, tril(a), matrix_transpose(tril(a)));
}

Variable nan_unless(const Variable& ok, const Variable& matrices) {
  return matrices * select(for_each_matrix(ok), cast(1, matrices.dtype()), NAN);
}

// The error of an eigenvalue is a few roundings of the largest one.
Variable rounding_of_spectrum(const Variable& values) {
  const double rounding = detail::by_precision(values.dtype(), 32, 1024) * codegen::math::epsilon.of(values.dtype());
  return rounding * sqrt(cast(shape(values, -1), values.dtype())) *
         max_or_lowest(abs(stop_gradient(values)), {-1, true});
}

Variable marked_as_triangle(const Variable& a, Part part) {
  return is_float(a.dtype()) ? apply<Triangle>({a}, part) : a;
}

Part known_part(const Variable& a) {
  if (const auto* triangle = op_as<Triangle>(a)) return triangle->part();
  if (!is_op(a.node(), "dimshuffle")) return Part::Whole;
  const Variable& source = a.node().inputs()[0];
  const bool is_transpose = source.ndim() >= 2 && key_of(matrix_transpose(source).node().op()) == key_of(a.node().op());
  return is_transpose ? mirrored(known_part(source)) : Part::Whole;
}

Variable matrix_transpose(const Operand& a) {
  const Site site(a, "matrix_transpose");
  require_matrices(a);
  std::vector<int> axes = all_axes(a.ndim());
  std::swap(axes[a.ndim() - 2], axes.back());
  return transpose(a, axes);
}

Variable diagonal(const Operand& a) {
  const Site site(a, "diagonal");
  require_matrices(a);
  const Variable positions = arange(minimum(shape(a, -2), shape(a, -1)));
  return subtensor(a, {ellipsis, positions, positions});
}

Variable trace(const Operand& a) {
  const Site site(a, "trace");
  return sum(diagonal(a), {.axis = -1});
}

Variable diag(const Operand& x) {
  const Site site(x, "diag");
  if (x.ndim() == 2) return diagonal(x);
  if (x.ndim() != 1) reject<ShapeError>("{} is neither a vector nor a matrix", x);
  return select(eye(shape(x, 0), DType::Bool), x, cast(0, x.dtype()));
}

Variable tril(const Operand& a, int k) {
  const Site site(a, "tril");
  const Variable kept = kept_where(diagonal_numbers(a) <= k, a);
  return k == 0 ? marked_as_triangle(kept, Part::Lower) : kept;
}

Variable triu(const Operand& a, int k) {
  const Site site(a, "triu");
  const Variable kept = kept_where(diagonal_numbers(a) >= k, a);
  return k == 0 ? marked_as_triangle(kept, Part::Upper) : kept;
}

Variable eye(const Operand& size, std::optional<DType> dtype) {
  const Site site(size, "eye");
  return cast(on_diagonal(zeros({size, size}, DType::Bool)), dtype ? *dtype : config().floatX);
}

Loaders triangle_loaders() {
  const auto load = [](const SavedNode& node) {
    return marked_as_triangle(as_float_matrices(node.only_input()), node.flag("lower") ? Part::Lower : Part::Upper);
  };
  return {{"triangle", load}};
}

}  // namespace kroton
