// Totals by group, which are scatters that add.

#include <kroton/arrays.h>
#include <kroton/assertion.h>
#include <kroton/indexing.h>

#include "ops/core/axes.h"
#include "ops/core/promotion.h"
#include "ops/elementwise/scalar_op.h"
#include "ops/index/subtensor.h"
#include "ops/reduce/reduce.h"
#include "ops/shape/shape_ops.h"

namespace kroton {
namespace {

void require_integer_vector(const Variable& ids) {
  if (is_float(ids.dtype())) reject<TypeError>("{} is not integers", ids);
  if (ids.ndim() != 1) reject<ShapeError>("{} is not a vector", ids);
}

}  // namespace

Variable segment_sum(const Operand& x, const Operand& ids, const Variable& count) {
  const Site site(x, "segment_sum");
  require_integer_vector(ids);
  if (x.ndim() == 0) reject<ShapeError>("{} has no rows", x);
  Extents extents = shape(x);
  extents.front() = count;
  IndexPattern pattern{.items = std::vector<IndexPattern::Item>(x.ndim()), .wraps = false};
  pattern.items.front().kind = IndexPattern::Item::Kind::Positions;
  const Variable places = gather(zeros(extents, x.dtype()), pattern, Variables(saturated_int64(ids)));
  return inc_subtensor(places, expect_rows(x, shape(ids, 0), "there are {} rows for {} ids"));
}

Variable bincount(const Operand& x, const BincountOptions& options) {
  const Site site(x, "bincount");
  require_integer_vector(x);
  if (options.weights.defined() && options.weights.ndim() != 1)
    reject<ShapeError>("{} is not a vector", options.weights);
  const Variable numbers = saturated_int64(x);
  const Variable highest = minimum(maximum(max_or_lowest(numbers, {}), -1), max_elements);
  // The smallest number is the largest of the complements, even if there are no numbers.
  const Variable is_valid = max_or_lowest(~numbers, {}) < 0 && as_extent(options.minlength) >= 0;
  const Variable count =
      assert_that(maximum(highest + 1, as_extent(options.minlength)), is_valid, "a number or `minlength` is negative");
  const Variable weights = options.weights.defined() ? expect_rows(widened_for_totals(options.weights), shape(x, 0),
                                                                   "there are {} weights for {} numbers")
                                                     : ones_like(numbers);
  return segment_sum(weights, maximum(numbers, 0), count);
}

}  // namespace kroton
