#include "autodiff/jacobian_products.h"

#include <kroton/indexing.h>

#include <algorithm>

#include "autodiff/differentiation.h"
#include "autodiff/rules/user_rules.h"
#include "autodiff/vectorize.h"
#include "graph/leaves.h"
#include "ops/control/call.h"
#include "ops/control/loop.h"
#include "ops/effects/effect.h"
#include "ops/elementwise/scalar_op.h"

namespace kroton {

Direction direction_between(const Variables& ys, const Variables& wrt) {
  std::vector<const Apply*> deciding;
  for (const Apply* node : nodes_in_order(ys)) {
    // Each process would choose a direction by its own sizes, and the two directions exchange different data.
    if (as_effect(*node) != nullptr) return Direction::Reverse;
    const Loop* loop = as_loop(*node);
    const bool is_truncated = loop != nullptr && loop->options.truncate_gradient;
    // At a singular matrix, reverse mode throws and forward mode gives NaN.
    const bool is_log_determinant = is_op(*node, "logabsdet") || is_op(*node, "slogdet");
    if (rules_of(*node) != nullptr || is_truncated || is_log_determinant || as_call(*node) != nullptr)
      deciding.push_back(node);
  }
  const VariableSet active = deciding.empty() ? VariableSet() : variables_between(ys, wrt);
  const VariableSet starts(wrt.begin(), wrt.end());
  Direction direction = Direction::Cheaper;
  std::unordered_set<const Call*> seen_calls;
  for (const Apply* node : deciding) {
    if (std::ranges::none_of(node->outputs(),
                             [&](const Variable& x) { return active.contains(x) && !starts.contains(x); }))
      continue;
    Direction needed = rules_of(*node) != nullptr ? rules_of(*node)->direction_through(*node) : Direction::Reverse;
    if (const Call* call = as_call(*node)) {
      if (!seen_calls.insert(call).second) continue;
      needed = direction_between(floats_among(call->results()), floats_among(call->parameters()));
    }
    if (needed == Direction::Reverse) return needed;
    if (needed == Direction::Forward) direction = needed;
  }
  return direction;
}

LinearMap::LinearMap(const Variables& ys, const Variables& wrt, bool is_forward, Policy disconnected)
    : seeded(is_forward ? wrt : ys), seeds(placeholders_for(seeded)), others(is_forward ? ys : wrt) {
  std::vector<Seed> pairs;
  for (std::size_t i = 0; i < seeds.size(); ++i)
    pairs.push_back({seeded[i], {specify_shape(seeds[i], shape(seeded[i])), Masking::Lasting}});
  if (is_forward) {
    images = tangents_of(ys, pairs, disconnected);
    return;
  }
  for (const Derivative& gradient : pull_back(pairs, wrt, {.disconnected_inputs = disconnected}))
    images.push_back(gradient.value);
}

Variable seeds_where(const Variable& labels, const Variable& numbers, DType dtype) {
  std::vector<int> axes(labels.ndim() + 1, 'x');
  axes.front() = 0;
  return select(dimshuffle(numbers, axes) == labels, 1, filler(dtype, Masking::Lasting));
}

std::vector<Variable> products_in_chunks(const LinearMap& map, const Variable& count,
                                         const std::function<Variables(const Variable& numbers)>& seeds_for) {
  // Compute the rows in chunks of equal length, so that memory stays within a fixed multiple of one sweep's memory.
  constexpr int max_chunk_length = 64;
  const auto images_for = [&](const Variable& numbers) {
    Replacements batches;
    for (const Variable& seeds : seeds_for(numbers)) batches.emplace_back(map.seeds[batches.size()], seeds);
    return batch_graph(map.images, batches);
  };
  std::vector<Variable> products;
  // Outside a loop over chunks, a scan that carries tangents can merge with the scan that gives the values.
  const Tensor* const known = constant_value(count);
  if (known != nullptr && known->item<std::int64_t>() >= 1 && known->item<std::int64_t>() <= max_chunk_length) {
    for (const Variable& image : images_for(arange(count)))
      products.push_back(reshape(image, {count, size(map.others[products.size()])}));
    return products;
  }

  const Variable chunks = floor_div(count + (max_chunk_length - 1), max_chunk_length);
  const Variable length = floor_div(count - 1, maximum(chunks, 1)) + 1;
  const Variable chunk = new_step(chunks);
  const auto loop = make_loop({.step = chunk, .collected = images_for(chunk * length + arange(length))});
  for (int i = 0; i < loop->output_count(); ++i)
    products.push_back(reshape(loop->output(i), {chunks * length, size(map.others[i])})[slice(none, count)]);
  return products;
}

}  // namespace kroton
