#include "support/random_builder.h"

#include <algorithm>
#include <array>
#include <string>

namespace kroton::testing {
namespace {

/// Vectors, unrolled vectors and tiles; panels and blocks of products; blocks of reductions; tasks.
constexpr std::array<std::int64_t, 21> boundaries{2,   4,   6,   8,   12,   16,   24,   32,   48,    64,   128,
                                                  144, 256, 288, 512, 1024, 2048, 4096, 8192, 16384, 65536};

}  // namespace

bool Axis::is_fixed() const { return !late.defined() && std::ranges::min(extents) == longest(); }
bool Axis::may_be_empty() const { return late.defined() || std::ranges::min(extents) == 0; }
std::int64_t Axis::longest() const { return std::ranges::max(extents); }

Axis combined(const Axis& a, const Axis& b, const std::function<std::int64_t(std::int64_t, std::int64_t)>& combine,
              const Variable& extent) {
  Axis result{a.extents, a.late.defined() || b.late.defined() ? extent : none};
  std::ranges::transform(a.extents, b.extents, result.extents.begin(), combine);
  return result;
}

std::int64_t most_elements(const AxisList& axes) {
  std::int64_t count = 1;
  for (const Axis& axis : axes) count *= std::max<std::int64_t>(axis.longest(), 1);
  return count;
}

Value transposed(const Value& x, const std::vector<int>& order) {
  Value result{std::ranges::is_sorted(order) ? x.variable : transpose(x.variable, order), {}};
  for (const int axis : order) result.axes.push_back(x.axes[axis]);
  return result;
}

Shape Leaf::shape_in(int round) const {
  Shape shape;
  for (const Axis& axis : axes) shape.push_back(axis.extents[round]);
  return shape;
}

DType GraphBuilder::any_dtype() {
  return random.percent(75) ? random.pick({DType::Float32, DType::Float32, DType::Float64}) : random.pick(all_dtypes);
}

DType GraphBuilder::dtype_beside(const Value& x) { return random.percent(85) ? x.dtype() : any_dtype(); }

std::int64_t GraphBuilder::any_extent(std::int64_t limit) {
  if (random.percent(2)) return 0;
  if (random.percent(5) || limit < boundaries.front()) return 1;
  const auto fitting = std::span(boundaries.begin(), std::ranges::upper_bound(boundaries, limit));
  const std::int64_t boundary =
      random.pick(random.percent(35) ? fitting.last(std::min<std::size_t>(fitting.size(), 3)) : fitting);
  return std::min(boundary + (random.percent(70) ? random.between(-1, 1) : random.between(2, 2 * boundary)), limit);
}

Axis GraphBuilder::any_axis(std::int64_t limit) {
  if (!axes_.empty() && random.percent(30)) {
    if (Axis again = random.pick(axes_); again.longest() <= limit) return again;
  }
  Axis axis = fixed_axis(any_extent(limit));
  if (random.percent(70)) {
    // Later rounds may be far longer than the first, for which the schedule was chosen.
    const std::int64_t longest = axis.longest();
    for (std::int64_t& extent : axis.extents) extent = any_extent(longest);
    axis.extents[random.below(rounds)] = longest;
  }
  return axes_.emplace_back(axis);
}

Variable GraphBuilder::new_leaf(const AxisList& axes, DType dtype, int spread) {
  Type type{dtype, {}};
  for (const Axis& axis : axes) type.shape.push_back(axis.is_fixed() ? axis.longest() : unknown);
  if (std::ranges::all_of(axes, &Axis::is_fixed) && random.percent(8))
    return constant(random.whole_numbers(type.shape, dtype, spread));

  for (int axis = 0; axis < type.ndim(); ++axis) type.shape[axis] = random.percent(10) ? type.shape[axis] : unknown;
  const std::string name = "x" + std::to_string(leaves.size());
  Leaf leaf{{input(type, name), axes}, spread};
  if (random.percent(30)) leaf.variable = shared(Tensor::zeros(leaf.shape_in(0), dtype), name);
  return leaves.emplace_back(leaf).variable;
}

Value GraphBuilder::fresh(const AxisList& axes, DType dtype, int spread) {
  std::vector<int> order = random.permutation(axes.size());
  if (random.percent(70)) std::ranges::sort(order);
  const bool is_sliced = !axes.empty() && random.percent(25);

  AxisList stored(axes.size());
  std::vector<Index> whole(axes.size(), slice());
  std::vector<Index> live(axes.size(), slice());
  bool has_late_axis = false;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const int step = is_sliced ? random.pick({1, 1, -1, -1, 2, -3}) : 1;
    const int skipped = is_sliced && step > 0 ? random.below(3) : 0;
    for (const std::int64_t extent : axes[i].extents)
      stored[order[i]].extents.push_back(extent * std::abs(step) + skipped);
    whole[order[i]] = slice(skipped > 0 ? Variable(skipped) : none, none, step);
    live[i] = slice(none, axes[i].late);
    has_late_axis |= axes[i].late.defined();
  }
  Value x{new_leaf(stored, dtype, spread), stored};
  if (is_sliced) x.variable = subtensor(x.variable, whole);
  x = transposed(x, order);
  return {has_late_axis ? subtensor(x.variable, live) : x.variable, axes};
}

std::optional<Value> GraphBuilder::earlier(const AxisList& axes) {
  for (const int candidate : random.permutation(values.size())) {
    const Value& x = values[candidate];
    if (!std::ranges::is_permutation(x.axes, axes)) continue;
    // At random, so that a square matrix meets its own transpose.
    std::vector<int> unused = random.permutation(axes.size());
    std::vector<int> order;
    for (const Axis& axis : axes) {
      const auto match = std::ranges::find(unused, axis, [&](int own) { return x.axes[own]; });
      order.push_back(*match);
      unused.erase(match);
    }
    return transposed(x, order);
  }
  return std::nullopt;
}

Variable GraphBuilder::operand(const AxisList& axes, DType dtype) {
  if (const std::optional<Value> x = earlier(axes); x && random.percent(60))
    return x->dtype() == dtype ? x->variable : cast(x->variable, dtype);
  return values.insert(values.begin(), fresh(axes, dtype))->variable;
}

Variable GraphBuilder::broadcast_operand(const AxisList& axes, DType dtype) {
  if (random.percent(45)) return operand(axes, dtype);
  AxisList own;
  std::vector<int> pattern;
  for (Axis axis : axes) {
    if (random.percent(40)) {
      if (!pattern.empty()) pattern.push_back('x');
      continue;
    }
    if (!axis.late.defined() && random.percent(35)) {
      for (std::int64_t& extent : axis.extents) extent = random.percent(50) ? 1 : extent;
    }
    pattern.push_back(static_cast<int>(own.size()));
    own.push_back(axis);
  }
  const Variable x = operand(own, dtype);
  return pattern.size() == own.size() ? x : dimshuffle(x, pattern);
}

Value GraphBuilder::recent() { return random.percent(65) ? values.back() : random.pick(values); }

}  // namespace kroton::testing
