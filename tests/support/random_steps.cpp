// The ops of random graphs. Each takes whole numbers to whole numbers, so that results seldom round.

#include <algorithm>
#include <array>
#include <functional>
#include <string>

#include "support/random_builder.h"

namespace kroton::testing {
namespace {

using Unary = Variable (*)(const Operand&);
using Binary = Variable (*)(const Operand&, const Operand&);
using Reducer = Variable (*)(const Operand&, const ReduceOptions&);

Variable numeric(const Variable& x) { return x.dtype() == DType::Bool ? cast(x, DType::Int8) : x; }
Variable floating(const Variable& x) { return is_float(x.dtype()) ? x : cast(x, DType::Float32); }

Value unary(GraphBuilder& builder, const Value& x) {
  static constexpr auto ops = std::to_array<Unary>({
      abs,
      sign,
      square,
      relu,
      operator-,
      operator!,
      stop_gradient,
      [](const Operand& y) { return y * 2 + 1; },
      [](const Operand& y) { return pow(y, 3); },
      [](const Operand& y) { return y % 5; },
      [](const Operand& y) { return floor_div(y, 2); },
      [](const Operand& y) { return clip(y, 1, 4); },
      [](const Operand& y) { return round(y / 2); },
      [](const Operand& y) { return right_shift(left_shift(cast(y % 9, DType::Int32), 3), 2); },
  });
  return {builder.random.pick(ops)(numeric(x.variable)), x.axes};
}

/// At the integers from -3 to 3, none of these functions comes within 0.01 of a half.
Value rounded_math(GraphBuilder& builder, const Value& x) {
  const auto op = builder.random.pick<Unary>({
      exp,
      expm1,
      tanh,
      sin,
      cos,
      erf,
      softplus,
      atan,
      sinh,
      log_ndtr,
      j0,
      j1,
      i0e,
      i1e,
      [](const Operand& y) { return hypot(y, 1); },
      [](const Operand& y) { return 2 * ndtr(y); },
      [](const Operand& y) { return gammainc(2, y + 4); },
      [](const Operand& y) { return gammaincc(2, y + 4); },
      [](const Operand& y) { return betainc(2, 3, (y + 4) / 8); },
      [](const Operand& y) { return betaln(y + 4, 3); },
      [](const Operand& y) { return polygamma(2, y + 4); },
      [](const Operand& y) { return ndtri((y + 4) / 8); },
      [](const Operand& y) { return 2 * logit((y + 4) / 8); },
      [](const Operand& y) { return xlog1py(y, 2); },
  });
  return {rint(op(floor(clip(floating(x.variable), -3, 3)))), x.axes};
}

/// In about one call of six, a divisor is 0.
Value integer_quotient(GraphBuilder& builder, const Value& x) {
  const Variable divisor = builder.fresh(x.axes, DType::Int32, 3 * static_cast<int>(most_elements(x.axes))).variable;
  return {cast(floor_div(cast(x.variable, DType::Int32) * 1000, divisor), x.dtype()), x.axes};
}

Value converted(GraphBuilder& builder, const Value& x) { return {cast(x.variable, builder.any_dtype()), x.axes}; }

Value binary(GraphBuilder& builder, const Value& x) {
  static constexpr auto ops = std::to_array<Binary>({
      operator+,
      operator+,
      operator+,
      operator-,
      operator-,
      operator*,
      operator*,
      operator*,
      maximum,
      minimum,
      fmax,
      operator<,
      operator==,
      operator&&,
      [](const Operand& a, const Operand& b) { return a % where(b == 0, 2, b); },
      [](const Operand& a, const Operand& b) { return bitwise_xor(cast(a, DType::Int32), cast(b, DType::UInt8)); },
  });
  Variable a = numeric(x.variable);
  Variable b = builder.broadcast_operand(x.axes, builder.dtype_beside(x));
  if (builder.random.percent(40)) std::swap(a, b);
  return {builder.random.pick(ops)(a, b), x.axes};
}

Value choice(GraphBuilder& builder, const Value& x) {
  const Variable condition = builder.broadcast_operand(x.axes, builder.any_dtype()) > 0;
  const Variable other = builder.random.percent(30) ? 0 : builder.broadcast_operand(x.axes, builder.dtype_beside(x));
  return {where(condition, x.variable, other), x.axes};
}

Value reduction(GraphBuilder& builder, const Value& x) {
  Random& random = builder.random;
  const auto product_of_signs = [](const Operand& y, const ReduceOptions& options) {
    return prod(where(y == 0, 1, sign(numeric(y))), options);
  };
  const auto op = random.pick<Reducer>({sum, sum, sum, sum, sum, max, min, all, any, product_of_signs});
  const bool keepdims = random.percent(30);
  std::vector<int> reduced;
  AxisList kept;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    const bool reduces =
        random.percent(55) && ((op != max && op != min) || builder.dares_to_need_an_element(x.axes[axis]));
    if (reduces) reduced.push_back(axis);
    if (!reduces || keepdims) kept.push_back(reduces ? builder.fixed_axis(1) : x.axes[axis]);
  }
  if (reduced.empty()) return {};
  const Variable result = op(x.variable, {reduced, keepdims});
  if (keepdims && random.percent(70)) return {numeric(x.variable) - result, x.axes};
  return {result, kept};
}

Value position_of_extreme(GraphBuilder& builder, const Value& x) {
  const int axis = builder.random.below(x.ndim());
  if (!builder.dares_to_need_an_element(x.axes[axis])) return {};
  Value result{builder.random.pick<Reducer>({argmax, argmin})(x.variable, {.axis = axis}), x.axes};
  result.axes.erase(result.axes.begin() + axis);
  return result;
}

Value along_an_axis(GraphBuilder& builder, const Value& x) {
  const auto op = builder.random.pick({cumsum, cumsum, sort, argsort});
  return {op(x.variable, {builder.random.below(x.ndim())}), x.axes};
}

Value array_function(GraphBuilder& builder, const Value& x) {
  using V = const Variable&;
  const auto op = builder.random.pick<Variable (*)(V, int)>({
      [](V y, int axis) { return cummax(y, {axis}); },
      [](V y, int axis) { return cumprod(clip(y, -1, 1), {axis}); },
      [](V y, int axis) { return rint(exp(logcumsumexp(log(floor(clip(floating(y), 1, 3))), {axis}))); },
      [](V y, int axis) { return flip(y, {axis}); },
      [](V y, int axis) { return roll(y, -3, {axis}); },
      [](V y, int /*axis*/) { return searchsorted(arange(-4, 5, 2), y); },
      [](V y, int /*axis*/) { return interp(floating(y), array({-2.0F, 0.0F, 4.0F}), array({1.0F, -3.0F, 5.0F})); },
  });
  return {op(numeric(x.variable), builder.random.below(x.ndim())), x.axes};
}

Value padded(GraphBuilder& builder, const Value& x) {
  const int axis = builder.random.below(x.ndim());
  if (!builder.dares_to_need_an_element(x.axes[axis])) return {};
  std::vector<PadWidth> widths(x.ndim(), {0, 0});
  const int before = builder.random.pick({0, 1, 3}), after = 3;
  widths[axis] = {before, after};
  const PadMode mode = builder.random.pick({PadMode::Edge, PadMode::Reflect, PadMode::Wrap});
  Value result{pad(numeric(x.variable), widths, {.mode = mode}), x.axes};
  const bool takes_differences = builder.random.percent(50);
  if (takes_differences) result.variable = diff(result.variable, {.axis = axis});
  result.axes[axis] = combined(x.axes[axis], builder.fixed_axis(before + after - (takes_differences ? 1 : 0)),
                               std::plus(), shape(result.variable, axis));
  return result;
}

Value segment_totals(GraphBuilder& builder, const Value& x) {
  const Variable ids = builder.fresh({x.axes.front()}, DType::Int32).variable % 5;
  Value result{segment_sum(numeric(x.variable), ids, 5), x.axes};
  result.axes.front() = builder.fixed_axis(5);
  return result;
}

Value through_the_spectrum(GraphBuilder& builder, const Value& x) {
  if (!builder.dares_to_need_an_element(x.axes.back())) return {};
  const Variable y = floor(clip(floating(x.variable), -9, 9));
  return {
      abs(rint(builder.random.percent(50) ? irfft(conj(rfft(y)), shape(y, -1)) : imag(ifft(fft(to_complex(1, y)))))),
      x.axes};
}

Value sorted_by_another(GraphBuilder& builder, const Value& x) {
  const int axis = builder.random.below(x.ndim());
  return {take_along_axis(x.variable, argsort(builder.operand(x.axes, builder.any_dtype()), {axis}), axis), x.axes};
}

Value shuffled(GraphBuilder& builder, const Value& x) { return transposed(x, builder.random.permutation(x.ndim())); }

Value reversed(GraphBuilder& builder, const Value& x) {
  std::vector<Index> items(x.ndim(), slice());
  items[builder.random.below(x.ndim())] = slice(none, none, -1);
  return {subtensor(x.variable, items), x.axes};
}

/// Deals the elements out to the same extents in another order, and perhaps merges the first two.
Value reshaped(GraphBuilder& builder, const Value& x) {
  Extents extents;
  AxisList axes;
  for (const int axis : builder.random.permutation(x.ndim())) {
    extents.push_back(shape(x.variable, axis));
    axes.push_back(x.axes[axis]);
  }
  if (builder.random.percent(50)) {
    extents[1] *= extents[0];
    axes[1] = combined(axes[0], axes[1], std::multiplies(), extents[1]);
    extents.erase(extents.begin());
    axes.erase(axes.begin());
  }
  return {reshape(x.variable, extents), axes};
}

Value repeated(GraphBuilder& builder, const Value& x) {
  const int axis = builder.random.below(x.ndim());
  const int times = builder.random.pick({2, 3});
  Extents counts(std::vector(x.ndim(), 1));
  counts[axis] = times;
  Value result{builder.random.percent(50) ? tile(x.variable, counts) : repeat(x.variable, times, {axis}), x.axes};
  result.axes[axis] =
      combined(x.axes[axis], builder.fixed_axis(times), std::multiplies(), shape(result.variable, axis));
  return result;
}

/// Adds an axis, along which either nothing changes or the position is added.
Value widened(GraphBuilder& builder, const Value& x) {
  if (x.ndim() >= 4) return {};
  const int axis = builder.random.below(x.ndim() + 1);
  Value result{expand_dims(x.variable, axis), x.axes};
  result.axes.insert(result.axes.begin() + axis, builder.axis_beside(x.axes));
  Extents extents = shape(result.variable);
  extents[axis] = shape(builder.operand({result.axes[axis]}, x.dtype()), 0);
  std::vector<int> pattern(result.ndim(), 'x');
  pattern[axis] = 0;
  result.variable = builder.random.percent(50)
                        ? broadcast_to(result.variable, extents)
                        : result.variable + dimshuffle(cast(arange(extents[axis]) % 7, x.dtype()), pattern);
  return result;
}

Value joined(GraphBuilder& builder, const Value& x) {
  const int axis = builder.random.below(x.ndim());
  Value result = x;
  Variables parts{x.variable};
  for (int more = builder.random.pick({1, 1, 2}); more > 0; --more) {
    AxisList axes = x.axes;
    if (builder.random.percent(60)) axes[axis] = builder.any_axis(x.axes[axis].longest() + 3);
    const Variable part = builder.operand(axes, builder.dtype_beside(x));
    parts.insert(parts.begin() + builder.random.below(parts.size() + 1), part);
    result.variable = concatenate(parts, {axis});
    result.axes[axis] = combined(result.axes[axis], axes[axis], std::plus(), shape(result.variable, axis));
  }
  return result;
}

Value stacked(GraphBuilder& builder, const Value& x) {
  const int axis = builder.random.below(x.ndim() + 1);
  Value result{stack({x.variable, builder.operand(x.axes, x.dtype())}, {axis}), x.axes};
  result.axes.insert(result.axes.begin() + axis, builder.fixed_axis(2));
  return result;
}

Value scattered(GraphBuilder& builder, const Value& x) {
  const Value part = random_part(builder, {numeric(x.variable), x.axes});
  const Variable values = builder.broadcast_operand(part.axes, part.dtype());
  return {builder.random.pick({set_subtensor, inc_subtensor})(part.variable, values), x.axes};
}

Value matrix_product(GraphBuilder& builder, const Value& x) {
  Random& random = builder.random;
  AxisList result(x.axes.begin(), x.axes.end() - 1);
  AxisList right{x.axes.back()};
  const bool is_batched = x.ndim() > 2 && random.percent(50);
  if (is_batched) right.insert(right.begin(), x.axes[x.ndim() - 3]);
  if (is_batched || random.percent(85)) {
    right.push_back(builder.axis_beside(most_elements(result) > most_elements(right) ? result : right));
    result.push_back(right.back());
  }
  const Variable y = builder.operand(right, builder.dtype_beside(x));
  if (is_batched) return {matmul(x.variable, y), result};
  return {random.percent(70) ? dot(x.variable, y) : tensordot(x.variable, y, 1), result};
}

/// A product with the elementwise work that would join its stores.
Value layer(GraphBuilder& builder, const Value& x) {
  const Value product = matrix_product(builder, {floating(x.variable), x.axes});
  builder.values.push_back(product);
  return binary(builder, product);
}

/// Each axis of `x` is a batch, a row or summed. The other operand adds columns, and orders its axes at random.
Value contraction(GraphBuilder& builder, const Value& x) {
  Random& random = builder.random;
  AxisList all = x.axes;
  const auto axes_of = [&](const std::string& labels) {
    AxisList axes;
    for (const char label : labels) axes.push_back(all[label - 'a']);
    return axes;
  };
  const auto in_any_order = [&](const std::string& labels) {
    std::string mixed;
    for (const int i : random.permutation(labels.size())) mixed += labels[i];
    return mixed;
  };
  const std::string left = std::string("abcdefgh").substr(0, x.ndim());
  std::string right;
  std::string result;
  for (const char label : left) {
    const bool is_summed = random.percent(45);
    if (is_summed || random.percent(25)) right += label;
    if (!is_summed) result += label;
  }
  for (int columns = random.pick({0, 1, 1, 1, 2}); columns > 0 && result.size() < 4; --columns) {
    right += static_cast<char>('a' + all.size());
    result += right.back();
    all.push_back(builder.fixed_axis(1));
    all.back() =
        builder.any_axis(builder.size_limit / std::max(most_elements(axes_of(right)), most_elements(axes_of(result))));
  }
  // A repeated label takes a diagonal.
  if (!right.empty() && most_elements(axes_of(right + right.front())) <= builder.size_limit && random.percent(10))
    right += right.front();
  right = in_any_order(right);
  if (random.percent(40)) result = in_any_order(result);
  const Variable y = builder.operand(axes_of(right), builder.dtype_beside(x));
  return {einsum(left + "," + right + "->" + result, {x.variable, y}), axes_of(result)};
}

}  // namespace

Value random_step(GraphBuilder& builder) {
  struct Step {
    Value (*apply)(GraphBuilder&, const Value&);
    int least_rank;
    int weight;
  };
  // clang-format off
  static constexpr auto steps = std::to_array<Step>({
      {unary, 0, 8}, {binary, 0, 16}, {choice, 0, 5}, {converted, 0, 3}, {rounded_math, 0, 3}, {integer_quotient, 0, 1},
      {widened, 0, 4}, {stacked, 0, 1}, {joined, 1, 3}, {repeated, 1, 2}, {reshaped, 2, 5},
      {shuffled, 2, 3}, {reversed, 1, 2}, {random_part, 1, 8}, {scattered, 1, 8},
      {reduction, 1, 10}, {position_of_extreme, 1, 2}, {along_an_axis, 1, 4}, {sorted_by_another, 1, 1},
      {array_function, 1, 4}, {padded, 1, 2}, {segment_totals, 1, 1}, {through_the_spectrum, 1, 1},
      {matrix_product, 1, 5}, {layer, 2, 8}, {contraction, 1, 8},
  });
  // clang-format on
  const Value x = builder.recent();
  std::vector<Step> lots;
  for (const Step& step : steps) lots.insert(lots.end(), x.ndim() >= step.least_rank ? step.weight : 0, step);
  return builder.random.pick(lots).apply(builder, x);
}

}  // namespace kroton::testing
