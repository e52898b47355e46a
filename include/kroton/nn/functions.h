#pragma once

// The parts of a network that have no parameters.

#include <kroton/elementwise.h>

#include <optional>

namespace kroton::nn {

using kroton::relu;
using kroton::sigmoid;
using kroton::softsign;
using kroton::tanh;

/// x above 0, and `slope` times x elsewhere.
Variable leaky_relu(const Operand& x, double slope = 0.01);
/// x times the standard normal distribution function of x.
Variable gelu(const Operand& x);

/// Reshapes [batch, ...] to [batch, the product of the other extents].
Variable flatten_each(const Operand& x);

/// Adds a last axis of `count` elements, which are 1 at the id and 0 elsewhere. A negative id, such as padding, gives
/// only zeros. An id of `count` or more is a ValueError.
Variable one_hot(const Operand& ids, const Variable& count, DType dtype = DType::Float32);
/// 1 at the largest logit along the last axis, and 0 at the others.
Variable most_likely(const Operand& logits);

struct AttentionOptions {
  /// Bools that broadcast to [..., queries, keys], true where a query may see a key. A query that sees no key gives
  /// zeros.
  Variable mask{};
  /// Query i sees the keys 0 to i.
  bool causal = false;
  /// 1 / sqrt(features) by default.
  std::optional<double> scale{};
};

/// Scaled dot-product attention, from [..., queries, features], [..., keys, features] and [..., keys, outputs] to
/// [..., queries, outputs].
Variable attention(const Operand& queries, const Operand& keys, const Operand& values,
                   const AttentionOptions& options = {});

}  // namespace kroton::nn
