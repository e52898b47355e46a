// The factorisations, determinants and the pseudoinverse as ops.

#include "ops/matrix/factorizations.h"

#include <kroton/grad.h>
#include <kroton/linalg.h>
#include <kroton/reductions.h>

#include <limits>

#include "ops/core/loaders.h"
#include "ops/elementwise/scalar_op.h"
#include "ops/matrix/derivatives.h"
#include "ops/matrix/lowerings.h"
#include "ops/matrix/matrix_function.h"

namespace kroton {
namespace {

constexpr MatrixFunction cholesky_function{
    .name = "cholesky",
    .results = "nn",
    .reference = dense::cholesky,
    .lower = lower_cholesky,
    .gradient = cholesky_gradient,
    .tangents = cholesky_tangents,
};

constexpr MatrixFunction lu_function{
    .name = "lu",
    .results = "nn,n,n",
    .integer_result = 1,
    .reference = dense::lu,
    .lower = lower_lu,
    .gradient = lu_gradient,
    .tangents = lu_tangents,
};

/// It marks the pivots as those of a matrix, so that a rule can take a triangular matrix's diagonal in their place.
constexpr MatrixFunction pivots_function{.name = "pivots", .results = "n", .helper = "n"};

constexpr MatrixFunction det_function{
    .name = "det",
    .results = "",
    .helper = "n",
    .reference = dense::det,
    .lower = lower_det,
    .gradient = det_gradient,
    .tangents = det_tangents,
};

constexpr MatrixFunction det_sign_function{
    .name = "det_sign",
    .results = "",
    .helper = "n",
    .reference = dense::det_sign,
    .lower = lower_det_sign,
};

constexpr MatrixFunction logabsdet_function{
    .name = "logabsdet",
    .results = "",
    .helper = "n",
    .reference = dense::logabsdet,
    .lower = lower_logabsdet,
    .gradient = logabsdet_gradient,
    .tangents = logabsdet_tangents,
    .has_separate_parts = true,
};

/// The helper is the cofactors by the inverse. It is not finite where that way fails.
constexpr MatrixFunction cofactors_function{
    .name = "cofactors",
    .results = "nn",
    .helper = "nn",
    .reference = dense::cofactors,
    .lower = lower_cofactors,
    .gradient = cofactors_gradient,
    .tangents = cofactors_tangents,
    .errs_in_norm = true,
};

constexpr MatrixFunction eigh_function{
    .name = "eigh",
    .results = "n,nn",
    .reference = dense::eigh,
    .lower = lower_eigh,
    .gradient = eigh_gradient,
    .tangents = eigh_tangents,
    .has_separate_parts = true,
    .errs_in_norm = true,
};

constexpr MatrixFunction qr_function{
    .name = "qr",
    .needs_square = false,
    .results = "mk,kn",
    .reference = dense::qr,
    .lower = lower_qr,
    .gradient = qr_gradient,
    .tangents = qr_tangents,
    .errs_in_norm = true,
};

constexpr MatrixFunction svd_function{
    .name = "svd",
    .needs_square = false,
    .results = "mk,k,kn",
    .reference = dense::svd,
    .lower = lower_svd,
    .gradient = svd_gradient,
    .tangents = svd_tangents,
    .has_separate_parts = true,
    .errs_in_norm = true,
};

/// Its helper may come from singular vectors. Those have no derivative where singular values repeat, but this op has.
constexpr MatrixFunction pinv_function{
    .name = "pinv",
    .needs_square = false,
    .results = "nm",
    .helper = "nm",
    .gradient = pinv_gradient,
    .tangents = pinv_tangents,
};

Variable from_pivots(const MatrixFunction& function, const Variable& a) {
  const Variable matrices = as_float_matrices(a);
  return apply(function, {matrices, factors_of(matrices).pivots});
}

Variable unchecked_cholesky(const Variable& a) { return apply(cholesky_function, {as_float_matrices(a)}); }

}  // namespace

Factors factors_of(const Variable& a) {
  const Variable both = apply(lu_function, {a});
  return {both, both.node().output(1), apply(pivots_function, {a, both.node().output(2)})};
}

Variable cofactors(const Variable& a) {
  const Variable determinant = for_each_matrix(det(a));
  const double smallest =
      detail::by_precision<double>(a.dtype(), std::numeric_limits<float>::min(), std::numeric_limits<double>::min());
  const Variable by_inverse =
      select(abs(determinant) < smallest, NAN, determinant) * matrix_transpose(unchecked_inverse(a));
  return apply(cofactors_function, {a, by_inverse});
}

Variable det(const Operand& a) {
  const Site site(a, "det");
  return from_pivots(det_function, a);
}

Variable logabsdet(const Operand& a) {
  const Site site(a, "logabsdet");
  return from_pivots(logabsdet_function, a);
}

SignAndLog slogdet(const Operand& a) {
  const Site site(a, "slogdet");
  return {stop_gradient(from_pivots(det_sign_function, a)), from_pivots(logabsdet_function, a)};
}

Variable cholesky(const Operand& a) {
  const Site site(a, "cholesky");
  const Variable factor = unchecked_cholesky(a);
  return marked_as_triangle(check_matrices(factor, a, diagonal(factor) <= 0, Fault::Indefinite), Part::Lower);
}

Attempt try_cholesky(const Operand& a) {
  const Site site(a, "try_cholesky");
  const Variable factor = unchecked_cholesky(a);
  const Variable ok = all(diagonal(factor) > 0 && isfinite(diagonal(factor)), {.axis = -1});
  return {nan_unless(ok, factor), ok};
}

LuFactors lu(const Operand& a) {
  const Site site(a, "lu");
  const Factors factors = factors_of(as_float_matrices(a));
  return {factors.order, marked_as_triangle(where(on_diagonal(a), 1, tril(factors.both)), Part::Lower),
          triu(factors.both)};
}

Eigenpairs eigh(const Operand& a) {
  const Site site(a, "eigh");
  const Variable values = apply(eigh_function, {as_float_matrices(a)});
  return {values, values.node().output(1)};
}

QrFactors qr(const Operand& a) {
  const Site site(a, "qr");
  const Variable q = apply(qr_function, {as_float_matrices(a)});
  return {q, marked_as_triangle(q.node().output(1), Part::Upper)};
}

SingularDecomposition svd(const Operand& a) {
  const Site site(a, "svd");
  const Variable u = apply(svd_function, {as_float_matrices(a)});
  return {u, u.node().output(1), u.node().output(2)};
}

Variable with_derivatives_of_pinv(const Variable& a, const Variable& value) { return apply(pinv_function, {a, value}); }

Loaders factorization_loaders() {
  // A loader builds the helpers again, and ignores those that the file has.
  const auto of_first = [](auto build) -> Loader {
    return [build](const SavedNode& node) { return build(as_float_matrices(node.input(0))); };
  };
  Loaders loaders{
      {"cholesky",
       [](const SavedNode& node) {
         return node.flag("unchecked") ? unchecked_cholesky(node.only_input()) : cholesky(node.only_input());
       }},
      {"pivots", of_first([](const Variable& a) { return factors_of(a).pivots; })},
      {"cofactors", of_first(cofactors)},
      {"pinv",
       [](const SavedNode& node) {
         const Variables& inputs = node.inputs(2);
         SavedNode::require(inputs[0].dtype() == inputs[1].dtype() && inputs[0].ndim() == inputs[1].ndim(),
                            "its inputs do not go together");
         return with_derivatives_of_pinv(as_float_matrices(inputs[0]), as_float_matrices(inputs[1]));
       }},
  };
  for (const MatrixFunction* function : {&det_function, &det_sign_function, &logabsdet_function})
    loaders[function->name] = of_first([function](const Variable& a) { return from_pivots(*function, a); });
  for (const MatrixFunction* function : {&lu_function, &eigh_function, &qr_function, &svd_function})
    loaders[function->name] = of_first([function](const Variable& a) { return apply(*function, {a}); });
  return loaders;
}

}  // namespace kroton
