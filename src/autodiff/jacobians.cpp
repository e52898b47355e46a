// Dense Jacobians and Hessians.

#include <kroton/indexing.h>

#include <algorithm>
#include <optional>

#include "autodiff/differentiation.h"
#include "autodiff/jacobian_products.h"
#include "graph/diagnostics.h"
#include "graph/site.h"
#include "ops/elementwise/scalar_op.h"

namespace kroton {
namespace {

/// By `y`, and then by variable.
using Blocks = std::vector<std::vector<Variable>>;

Variable total_size(const Variables& variables) {
  Variable total = size(variables.front());
  for (const Variable& variable : std::span(variables).subspan(1)) total = total + size(variable);
  return total;
}

/// The total size, if the variables' types tell it.
std::optional<std::int64_t> declared_size(const Variables& variables) {
  std::int64_t total = 0;
  for (const Variable& variable : variables) {
    const Shape shape = variable.type().shape;
    if (std::ranges::count(shape, unknown) != 0) return std::nullopt;
    total = std::min(total + shape.element_count(), max_elements);
  }
  return total;
}

/// The flattened blocks. If `is_used` is defined and false, they are empty vectors that cost nothing.
Blocks flat_blocks(const Variables& ys, const Variables& wrt, bool forward, const Variable& is_used,
                   Policy disconnected) {
  const LinearMap map(ys, wrt, forward, disconnected);
  Variables starts{0};
  for (const Variable& seeded : map.seeded) starts.push_back(starts.back() + size(seeded));
  const auto unit_vectors = [&](const Variable& numbers) {
    Variables seeds;
    for (const Variable& x : map.seeded) {
      Extents extents = shape(x);
      extents.insert(extents.begin(), shape(numbers, 0));
      seeds.push_back(reshape(seeds_where(starts[seeds.size()] + arange(size(x)), numbers, x.dtype()), extents));
    }
    return seeds;
  };
  const std::optional<std::int64_t> declared = declared_size(map.seeded);
  const Variable count = declared ? constant(Tensor(*declared)) : starts.back();
  const std::vector<Variable> products =
      products_in_chunks(map, is_used.defined() ? select(is_used, count, 0) : count, unit_vectors);
  Blocks blocks(ys.size());
  for (std::size_t y = 0; y < ys.size(); ++y) {
    for (std::size_t x = 0; x < wrt.size(); ++x) {
      const std::size_t seed = forward ? x : y;
      Variable rows = products[forward ? y : x];
      if (map.seeded.size() > 1) rows = rows[slice(starts[seed], starts[seed + 1])];
      blocks[y].push_back(cast(flatten(forward ? transpose(rows) : rows), wrt[x].dtype()));
    }
  }
  return blocks;
}

Blocks jacobian_blocks(const Variables& ys, const Variables& wrt, const JacobianOptions& options) {
  if (wrt.empty()) return Blocks(ys.size());
  std::ranges::for_each(ys, require_float);
  std::ranges::for_each(wrt, require_float);
  const auto is_one_scalar = [](const Variables& list) { return list.size() == 1 && list.front().ndim() == 0; };
  Direction direction = options.direction == Direction::Cheaper ? direction_between(ys, wrt) : options.direction;
  if (direction == Direction::Cheaper && is_one_scalar(ys)) direction = Direction::Reverse;
  if (direction == Direction::Cheaper && is_one_scalar(wrt)) direction = Direction::Forward;
  const std::optional<std::int64_t> rows = declared_size(ys), columns = declared_size(wrt);
  if (direction == Direction::Cheaper && rows && columns)
    direction = *columns <= *rows ? Direction::Forward : Direction::Reverse;

  // If either will do, both directions are in the graph, and the sizes at the call leave one direction empty.
  const bool has_both = direction == Direction::Cheaper;
  const Variable uses_first = has_both ? total_size(wrt) <= total_size(ys) : Variable();
  Blocks blocks = flat_blocks(ys, wrt, direction != Direction::Reverse, uses_first, options.disconnected_inputs);
  const Blocks in_reverse = has_both ? flat_blocks(ys, wrt, false, !uses_first, Policy::Ignore) : Blocks();
  for (std::size_t y = 0; y < ys.size(); ++y) {
    for (std::size_t x = 0; x < wrt.size(); ++x) {
      Extents extents = shape(ys[y]);
      for (const Variable& extent : shape(wrt[x])) extents.push_back(extent);
      blocks[y][x] = reshape(has_both ? concatenate({blocks[y][x], in_reverse[y][x]}) : blocks[y][x], extents);
    }
  }
  return blocks;
}

}  // namespace

std::vector<Variable> jacobian(const Operand& y, const Variables& wrt, const JacobianOptions& options) {
  const Site site(y, "jacobian");
  return jacobian_blocks(Variables(y), wrt, options).front();
}

std::vector<std::vector<Variable>> hessian(const Operand& cost, const Variables& wrt, const JacobianOptions& options) {
  const Site site(cost, "hessian");
  const Direction direction = options.direction == Direction::Cheaper ? Direction::Reverse : options.direction;
  return jacobian_blocks(grad(cost, wrt, {.disconnected_inputs = options.disconnected_inputs}), wrt,
                         {direction, Policy::Ignore});
}

}  // namespace kroton
