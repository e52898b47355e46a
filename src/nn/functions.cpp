// The parts of a network that have no parameters: activations, one-hot encoding and attention.

#include <kroton/assertion.h>
#include <kroton/linalg.h>
#include <kroton/nn/functions.h>
#include <kroton/products.h>
#include <kroton/reductions.h>
#include <kroton/shaping.h>

#include <cmath>
#include <numbers>

#include "nn/checks.h"

namespace kroton::nn {
namespace {

/// Which keys each query sees, or an undefined variable if every query sees every key.
Variable visible_keys(const Variable& scores, const AttentionOptions& options) {
  Variable visible = options.mask;
  if (visible.defined()) require_bool(visible);
  if (options.causal) {
    const Variable is_earlier = arange(shape(scores, -1)) <= expand_dims(arange(shape(scores, -2)), 1);
    visible = visible.defined() ? visible && is_earlier : is_earlier;
  }
  return visible.defined() ? broadcast_to(visible, shape(scores)) : visible;
}

}  // namespace

Variable leaky_relu(const Operand& x, double slope) {
  const CallSite site(x, "leaky_relu");
  require_float(x);
  // A `where` around x itself would make every gradient upstream pay for masking.
  return x * where(x > 0, cast(1, x.dtype()), slope);
}

Variable gelu(const Operand& x) {
  const CallSite site(x, "gelu");
  require_float(x);
  // Use erfc, because 1 + erf would cancel for negative x.
  // Past these bounds erfc is 0 or 2. Clipping keeps an infinite x from being multiplied by that 0, or by erfc's slope
  // of 0, which would give NaN.
  constexpr double bound = 64;
  return 0.5 * clip(x, -bound, HUGE_VAL) * erfc(clip(x, -bound, bound) * (-1 / std::numbers::sqrt2));
}

Variable flatten_each(const Operand& x) {
  const CallSite site(x, "flatten_each");
  require_axes(x, 1);
  // An extent of -1 could not be inferred for an empty batch.
  Variable rest = 1;
  for (int axis = 1; axis < x.ndim(); ++axis) rest *= shape(x, axis);
  return reshape(x, {shape(x, 0), rest});
}

Variable one_hot(const Operand& ids, const Variable& count, DType dtype) {
  const CallSite site(ids, "one_hot");
  if (!is_integer(ids.dtype())) refuse<TypeError>("the ids {} are not integers", CallSite::describe(ids));
  const Variable positions = cast(ids, DType::Int64);
  return cast(expand_dims(assert_that(positions, ids < count, "an id is too large"), -1) == arange(count), dtype);
}

Variable most_likely(const Operand& logits) {
  const CallSite site(logits, "most_likely");
  return cast(argmax(logits, {.axis = -1, .keepdims = true}) == arange(shape(logits, -1)), logits.dtype());
}

Variable attention(const Operand& queries, const Operand& keys, const Operand& values,
                   const AttentionOptions& options) {
  const CallSite site(queries, "attention");
  for (const Operand* operand : {&queries, &keys, &values}) {
    require_axes(*operand, 2);
    require_float(*operand);
  }
  const Variable scale = options.scale ? *options.scale : 1 / sqrt(cast(shape(queries, -1), queries.dtype()));
  const Variable scores = matmul(queries * scale, matrix_transpose(keys));
  const Variable visible = visible_keys(scores, options);
  if (!visible.defined()) return matmul(softmax(scores), values);

  return masked_matmul(softmax(where(visible, scores, -HUGE_VAL)), visible, values);
}

}  // namespace kroton::nn
