// Cross-entropies of probabilities.

#include <kroton/losses.h>
#include <kroton/reductions.h>
#include <kroton/special.h>

#include <limits>

#include "ops/core/promotion.h"
#include "ops/elementwise/scalar_op.h"
#include "ops/index/subtensor.h"
#include "ops/shape/shape_ops.h"

namespace kroton {
namespace {

/// For each row, the element that its label names.
Variable pick_by_label(const Variable& rows, const Variable& labels) {
  IndexPattern pattern{.items = std::vector(rows.ndim(), IndexPattern::Item{IndexPattern::Item::Kind::Positions}),
                       .wraps = false};
  Extents row_counts = shape(rows);
  row_counts.pop_back();
  const Variable checked = expect_shape(
      labels, row_counts, Failure::Kind::Shape,
      "the labels have an extent of {} where {} is expected. By default the classes are the last axis; for PyTorch's "
      "layout [batch, classes, ...], pass {.axis = 1} to nn::cross_entropy");
  std::vector<Variable> positions;
  for (int axis = 0; axis < labels.ndim(); ++axis) positions.push_back(positions_along(checked, axis));
  positions.push_back(cast(checked, DType::Int64));
  return gather(rows, pattern, positions);
}

/// x times a logarithm of y, but 0 where x is 0 and y is not NaN.
Variable times_logarithm(const Variable& x, const Variable& y, Variable (*logarithm)(const Operand&)) {
  const std::vector<Variable> both = promoted({x, y});
  const Variable factor = logarithm(both[1]);
  const Variable product = absorbing_mul(both[0], factor);
  return select(!isfinite(both[0]) && (isnan(both[0]) || factor == 0), std::numeric_limits<double>::quiet_NaN(),
                product) +
         select(isnan(both[1]), cast(std::numeric_limits<double>::quiet_NaN(), product.dtype()), 0);
}

}  // namespace

Variable xlogy(const Operand& x, const Operand& y) {
  const Site site(x, "xlogy");
  return times_logarithm(x, y, log);
}

Variable xlog1py(const Operand& x, const Operand& y) {
  const Site site(x, "xlog1py");
  return times_logarithm(x, y, log1p);
}

Variable binary_crossentropy(const Operand& probabilities, const Operand& targets) {
  const Site site(probabilities, "binary_crossentropy");
  const std::vector<Variable> both = promoted({probabilities, targets});
  return -absorbing_mul(both[1], log(both[0])) - absorbing_mul(1 - both[1], log(1 - both[0]));
}

Variable categorical_crossentropy(const Operand& probabilities, const Operand& targets) {
  const Site site(probabilities, "categorical_crossentropy");
  if (is_integer(targets.dtype()) && targets.ndim() + 1 == probabilities.ndim())
    return -log(pick_by_label(probabilities, targets));
  if (targets.ndim() != probabilities.ndim()) {
    reject<TypeError>("{} is neither a distribution nor an integer label for each row of {}", targets, probabilities);
  }
  // Without this check, a column of labels would broadcast across the classes.
  Extents classes = std::vector(targets.ndim(), unknown);
  if (!classes.empty()) classes.back() = shape(probabilities, -1);
  return -sum(absorbing_mul(specify_shape(targets, classes), log(probabilities)), {.axis = -1});
}

}  // namespace kroton
