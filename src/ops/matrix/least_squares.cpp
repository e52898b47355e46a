// `lstsq` and `pinv`. A tall matrix of full rank needs only its QR factors, and any other its singular vectors.

#include <kroton/convolution.h>
#include <kroton/grad.h>
#include <kroton/indexing.h>
#include <kroton/linalg.h>
#include <kroton/losses.h>
#include <kroton/products.h>
#include <kroton/scan.h>

#include "codegen/math/floats.h"
#include "graph/diagnostics.h"
#include "graph/site.h"
#include "ops/core/promotion.h"
#include "ops/elementwise/scalar_op.h"
#include "ops/elementwise/surrogates.h"
#include "ops/matrix/factorizations.h"
#include "ops/reduce/reduce.h"
#include "ops/shape/shape_ops.h"

namespace kroton {
namespace {

/// The usual rule grows with the matrix, and would drop true singular values of a tall float32 one. The rounding error
/// of the singular values does not grow like that, so the rule is capped.
Variable default_cutoff(const Variable& a) {
  constexpr double max_cutoff = 1e-4;
  const Variable longer_side = cast(maximum(shape(a, -2), shape(a, -1)), a.dtype());
  return minimum(longer_side * codegen::math::epsilon.of(a.dtype()), max_cutoff);
}

/// The pseudoinverse times `b`, or the pseudoinverse itself if `b` is undefined. It has no derivatives. It applies one
/// factor after the other, which leaves a smaller residual than their product would.
Variable apply_pseudoinverse(const Variable& matrices, const Variable& b, CutoffOption option) {
  if (option.cutoff && !(*option.cutoff >= 0)) reject<ValueError>("the cutoff {} is not 0 or more", *option.cutoff);
  const Variable a = stop_gradient(matrices);
  const Variable rows = shape(a, -2);
  const Variable columns = shape(a, -1);
  const auto projected = [&](const Variable& basis) {
    return b.defined() ? matmul(matrix_transpose(basis), stop_gradient(b)) : matrix_transpose(basis);
  };
  const Variable cutoff = option.cutoff ? cast(*option.cutoff, a.dtype()) : default_cutoff(a);

  const auto [u, s, vt] = svd(a);
  const Variable values = expand_dims(s, -2);
  const Variable divisors = select(values <= cutoff * max_or_lowest(values, {-1, true}), HUGE_VAL, values);
  const Variable by_svd = matmul(matrix_transpose(vt) / divisors, projected(u));

  // These extents are those of a tall matrix. They are written so as to fit a wide one too, which never gets here.
  const auto [q, whole_r] = qr(a);
  const Variable r = whole_r(ellipsis, slice(0, shape(q, -1)));
  std::vector<PadWidth> widths(by_svd.ndim(), {0, 0});
  widths.end()[-2] = {0, columns - shape(q, -1)};
  const Variable by_qr = specify_shape(pad(unchecked_solve(r, projected(q), Part::Upper), widths), shape(by_svd));

  // The product of these norms is at least the largest singular value over the smallest.
  const NormOptions whole{.axis = {-2, -1}};
  const Variable condition = norm(r, whole) * norm(unchecked_solve(r, identity_like(r), Part::Upper), whole);
  const Variable have_full_rank = ifelse(rows >= columns, all(condition * cutoff < 0.1), false);
  return ifelse(have_full_rank, by_qr, by_svd);
}

/// P b - x, where P is the pseudoinverse of `a` and x is the solution, held constant. It has the derivatives of P b.
/// But P's own derivative, whose error grows with the condition number cubed, multiplies only the residual and a zero.
Variable correction_to(const Variable& x, const Variable& a, const Variable& b, CutoffOption option) {
  const Variable p = pinv(a, option);
  // As (P A - I) A' is 0, (P A - I) x equals (P A - I) (x - A' y) for any y. This y makes the last factor 0.
  const Variable y = matmul(matrix_transpose(stop_gradient(p)), x);
  const Variable zero = known_zero(x - matmul(matrix_transpose(a), y));
  return matmul(p, b - matmul(a, x - zero)) - zero;
}

}  // namespace

Variable pinv(const Operand& a, CutoffOption option) {
  const Site site(a, "pinv");
  const Variable matrices = as_float_matrices(a);
  return with_derivatives_of_pinv(matrices, apply_pseudoinverse(matrices, {}, option));
}

Variable lstsq(const Operand& a, const Operand& b, CutoffOption option) {
  const Site site(a, "lstsq");
  if (b.ndim() == 1) return squeeze(lstsq(a, expand_dims(b, 1), option), -1);
  const std::vector<Variable> both = promoted({as_float_matrices(a), as_float_matrices(b)});
  const Variable sides = expect_extent(both[1], -2, shape(a, -2), "the right-hand side has {} rows, and the matrix {}");
  const Variable solution = apply_pseudoinverse(both[0], sides, option);
  return with_derivatives_of(correction_to(stop_gradient(solution), both[0], sides, option), solution);
}

}  // namespace kroton
