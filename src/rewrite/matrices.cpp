// The rules for linear algebra: no inverse where a solve will do, and no factorisation of a triangular matrix.

#include "rewrite/matrices.h"

#include <kroton/elementwise.h>
#include <kroton/linalg.h>
#include <kroton/reductions.h>

#include "ops/linalg/contraction.h"
#include "ops/matrix/factorizations.h"

namespace kroton {

Variable inverse_in_product(const Apply& node, Matcher& matcher) {
  const Contraction& labels = *as_contraction(node);
  if (labels.summed_axes_broadcast || labels.is_masked[0] || labels.is_masked[1]) return {};
  for (const int side : {0, 1}) {
    const Variable& operand = node.inputs()[side];
    const Apply* check = matcher.open(operand, "check_matrices");
    const Apply* inverse = check != nullptr ? matcher.open(check->inputs()[0], "solve") : nullptr;
    // An inverse that many steps of a loop use is worth its cost.
    if (inverse == nullptr || !as_solve(*inverse)->inverts || operand.node().open_loops() != node.open_loops())
      continue;

    const std::string& own = side == 0 ? labels.left : labels.right;
    const std::string& other = side == 0 ? labels.right : labels.left;
    const std::string batch = own.substr(0, own.size() - 2);
    const bool transposes = has_label(labels.result, own.back());
    const char summed = transposes ? own[batch.size()] : own.back();
    const char kept = transposes ? own.back() : own[batch.size()];
    std::string columns = other.starts_with(batch) ? other.substr(batch.size()) : "";
    const bool has_summed_first = columns.starts_with(summed);
    if (std::erase(columns, summed) == 0 || columns.size() > 1 || has_label(columns, kept)) continue;
    const bool has_kept_first = labels.result == batch + kept + columns;
    if (!has_kept_first && labels.result != batch + columns + kept) continue;

    const Variable& b = node.inputs()[1 - side];
    const Variable sides = columns.empty() ? expand_dims(b, -1) : has_summed_first ? b : matrix_transpose(b);
    // A sum of products is never -0.
    const Variable x = unchecked_solve(inverse->inputs()[0], sides, as_solve(*inverse)->part, transposes) + 0;
    const Variable result = columns.empty() ? squeeze(x, -1) : has_kept_first ? x : matrix_transpose(x);
    return check->with_inputs({result, check->inputs()[1], check->inputs()[2]})->output();
  }
  return {};
}

Variable solve_of_triangle(const Apply& node, Matcher& /*matcher*/) {
  const SolveOptions& options = *as_solve(node);
  const Part part = known_part(node.inputs()[0]);
  if (options.part != Part::Whole || part == Part::Whole) return {};
  // Substitution carries a NaN only to the later unknowns, and a factorisation to all of them.
  const Variable x = unchecked_solve(node.inputs()[0], node.inputs()[1], part, options.transposes);
  return where(any(isnan(x), {.axis = -2, .keepdims = true}), NAN, x);
}

Variable pivots_of_triangle(const Apply& node, Matcher& /*matcher*/) {
  const Variable& a = node.inputs()[0];
  if (known_part(a) == Part::Whole) return {};
  // Elimination would multiply an infinity off the diagonal by 0.
  const Variable gives_nan = isnan(a) || (isinf(a) && !on_diagonal(a));
  return where(expand_dims(any(gives_nan, {.axis = {-2, -1}}), -1), NAN, diagonal(a));
}

}  // namespace kroton
