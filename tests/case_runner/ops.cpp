// The ops of the case language, in terms of the public API.

#include <fmt/format.h>
#include <kroton/kroton.h>

#include "expression.h"

namespace kroton::cases {
namespace {

using Integers = std::vector<std::int64_t>;
using AxisList = std::vector<int>;

OpBuilder unary(Variable (*op)(const Operand&)) {
  return {1, [op](const Call& call) { return op(call.operands[0]); }};
}

OpBuilder binary(Variable (*op)(const Operand&, const Operand&)) {
  return {2, [op](const Call& call) { return op(call.operands[0], call.operands[1]); }};
}

OpBuilder ternary(Variable (*op)(const Operand&, const Operand&, const Operand&)) {
  return {3, [op](const Call& call) { return op(call.operands[0], call.operands[1], call.operands[2]); }};
}

Axes read_axes(const Json& options) {
  if (!options.contains("axis")) return {};
  const Json& axis = options["axis"];
  return axis.is_array() ? Axes(axis.get<AxisList>()) : Axes(axis.get<int>());
}

template <class Options>
OpBuilder reduction(Variable (*op)(const Operand&, const Options&)) {
  return {1, [op](const Call& call) {
            const Options options{.axis = read_axes(call.options), .keepdims = call.options.value("keepdims", false)};
            return op(call.operands[0], options);
          }};
}

AxisOption read_axis(const Call& call) { return {.axis = call.option<int>("axis")}; }

OpBuilder along_axis(Variable (*op)(const Operand&, AxisOption)) {
  return {1, [op](const Call& call) { return op(call.operands[0], read_axis(call)); }};
}

OpBuilder joining(Variable (*op)(const Variables&, AxisOption, Location)) {
  return {OpBuilder::any_count,
          [op](const Call& call) { return op(call.operands, read_axis(call), Location::current()); }};
}

OpBuilder with_extents(Variable (*op)(const Operand&, const Extents&), const char* key) {
  return {1, [op, key](const Call& call) { return op(call.operands[0], call.option<Integers>(key)); }};
}

Index read_index_item(const Json& item, const Scope& scope) {
  if (item.is_number_integer()) return scope.build(item);
  if (item == "newaxis") return newaxis;
  if (item.contains("by")) return scope.build(item["by"]);
  if (!item.contains("slice")) throw Failure(fmt::format("{} is not an item of an index", item.dump()));
  const auto bound = [&](int which) {
    const Json& given = item["slice"].at(which);
    return given.is_null() ? none : scope.build(given);
  };
  return slice(bound(0), bound(1), bound(2));
}

Variable build_index(const Call& call) {
  std::vector<Index> items;
  for (const Json& item : call.options.at("at")) items.push_back(read_index_item(item, *call.scope));
  return subtensor(call.operands[0], items);
}

OpBuilder writing(Variable (*op)(const Operand&, const Operand&)) {
  return {2, [op](const Call& call) { return op(build_index(call), call.operands[1]); }};
}

Variable build_constant(const Call& call) { return constant(read_tensor(call.options)); }
Variable build_cast(const Call& call) { return cast(call.operands[0], read_dtype(call.options)); }
Variable build_shape(const Call& call) { return shape(call.operands[0], call.option<int>("axis")); }
Variable build_repeat(const Call& call) {
  return repeat(call.operands[0], call.scope->build(call.options.at("repeats")), read_axis(call));
}

Variable build_dimshuffle(const Call& call) {
  AxisList pattern;
  for (const Json& item : call.options.at("pattern")) pattern.push_back(item == "x" ? 'x' : item.get<int>());
  return dimshuffle(call.operands[0], pattern);
}

Variable build_tensordot(const Call& call) {
  const auto [left, right] = call.option<std::pair<AxisList, AxisList>>("axes");
  return tensordot(call.operands[0], call.operands[1], left, right);
}

Variable build_einsum(const Call& call) { return einsum(call.option<std::string>("spec"), call.operands); }
Variable build_ifelse(const Call& call) { return ifelse(call.operands[0], call.operands[1], call.operands[2]); }

Variable build_scan(const Call& call) {
  const auto listed = [&](const char* key) { return call.options.value(key, Json::array()); };
  ScanOptions options;
  for (const Json& pair : listed("sequences")) options.sequences.emplace_back(call.scope->build(pair[1]));
  for (const Json& pair : listed("states")) options.states.emplace_back(call.scope->build(pair[1]));
  if (call.options.contains("steps")) options.steps = call.scope->build(call.options["steps"]);

  ScanResults results = scan(options, [&](const ScanStep& step) {
    Scope scope = *call.scope;
    for (std::size_t i = 0; i < step.slices.size(); ++i) scope.define(listed("sequences")[i][0], step.slices[i]);
    for (std::size_t i = 0; i < step.states.size(); ++i) scope.define(listed("states")[i][0], step.states[i]);
    for (const Json& pair : listed("let")) scope.define(pair[0], scope.build(pair[1]));
    StepResults built;
    for (const Json& expression : listed("next")) built.next.push_back(scope.build(expression));
    for (const Json& expression : listed("collect")) built.collect.push_back(scope.build(expression));
    if (call.options.contains("until")) built.until = scope.build(call.options["until"]);
    return built;
  });
  results.states.insert(results.states.end(), results.collected.begin(), results.collected.end());
  return results.states.at(call.option<std::size_t>("result"));
}

Variable build_grad(const Call& call) { return grad(call.operands[0], call.operands[1]); }
Variable build_jacobian(const Call& call) { return jacobian(call.operands[0], call.operands[1]); }
Variable build_hessian(const Call& call) { return hessian(call.operands[0], call.operands[1]); }
Variable build_rop(const Call& call) { return Rop(call.operands[0], call.operands[1], call.operands[2]); }
Variable build_lop(const Call& call) { return Lop(call.operands[0], call.operands[1], call.operands[2]); }

Variable build_solve_triangular(const Call& call) {
  return solve_triangular(call.operands[0], call.operands[1], {.lower = call.option<bool>("lower")});
}

Variable build_top_k(const Call& call) {
  const auto [values, positions] = top_k(call.operands[0], call.option<std::int64_t>("k"), read_axis(call));
  return std::array{values, positions}.at(call.option<std::size_t>("result"));
}

Variable chosen_result(const Call& call, const Variables& results) {
  return std::vector<Variable>(results).at(call.option<std::size_t>("result"));
}

Variable build_slogdet(const Call& call) {
  const auto [sign, logarithm] = slogdet(call.operands[0]);
  return chosen_result(call, {sign, logarithm});
}

Variable build_eigh(const Call& call) {
  const auto [values, vectors] = eigh(call.operands[0]);
  return chosen_result(call, {values, vectors});
}

Variable build_qr(const Call& call) {
  const auto [q, r] = qr(call.operands[0]);
  return chosen_result(call, {q, r});
}

Variable build_svd(const Call& call) {
  const auto [u, s, vt] = svd(call.operands[0]);
  return chosen_result(call, {u, s, vt});
}

Size2d read_size(const Call& call, const char* key) { return call.option<std::array<int, 2>>(key); }

Variable build_conv2d(const Call& call) {
  return conv2d(call.operands[0], call.operands[1],
                {.stride = read_size(call, "stride"),
                 .padding = read_size(call, "padding"),
                 .dilation = read_size(call, "dilation"),
                 .groups = call.option<int>("groups")});
}

OpBuilder pooling(Variable (*op)(const Operand&, const Pool2dOptions&)) {
  return {1, [op](const Call& call) {
            return op(call.operands[0], {.window = read_size(call, "window"), .stride = read_size(call, "stride")});
          }};
}

Variable build_conv3d(const Call& call) {
  return conv3d(call.operands[0], call.operands[1],
                {.stride = call.option<AxisList>("stride"),
                 .padding = call.option<AxisList>("padding"),
                 .dilation = call.option<AxisList>("dilation"),
                 .groups = call.option<int>("groups")});
}

Variable build_pad(const Call& call) {
  const std::map<std::string, PadMode> modes{
      {"constant", PadMode::Constant}, {"edge", PadMode::Edge}, {"reflect", PadMode::Reflect}, {"wrap", PadMode::Wrap}};
  std::vector<PadWidth> widths;
  for (const Integers& pair : call.option<std::vector<Integers>>("widths")) widths.push_back({pair.at(0), pair.at(1)});
  return pad(call.operands[0], widths, {.mode = modes.at(call.option<std::string>("mode"))});
}

Variable build_searchsorted(const Call& call) {
  return searchsorted(call.operands[0], call.operands[1],
                      {call.option<std::string>("side") == "left" ? Side::Left : Side::Right});
}

Variable build_bincount(const Call& call) {
  return bincount(call.operands.at(0),
                  {call.operands.size() > 1 ? call.operands[1] : Variable(), call.option<std::int64_t>("minlength")});
}

Variable build_polygamma(const Call& call) { return polygamma(call.option<int>("n"), call.operands[0]); }
Variable build_quantile(const Call& call) {
  return quantile(call.operands[0], call.option<double>("q"), {read_axes(call.options)});
}
Variable build_flip(const Call& call) { return flip(call.operands[0], {read_axes(call.options)}); }
Variable build_roll(const Call& call) {
  return roll(call.operands[0], call.option<std::int64_t>("shift"), read_axis(call));
}
Variable build_diff(const Call& call) {
  return diff(call.operands[0], {call.option<int>("n"), call.option<int>("axis")});
}
Variable build_linspace(const Call& call) {
  return linspace(call.operands[0], call.operands[1], call.option<std::int64_t>("num"));
}
Variable build_segment_sum(const Call& call) {
  return segment_sum(call.operands[0], call.operands[1], call.option<std::int64_t>("count"));
}
Variable build_irfft(const Call& call) { return irfft(call.operands[0], call.option<std::int64_t>("n")); }

}  // namespace

const std::map<std::string, OpBuilder>& op_builders() {
  static const std::map<std::string, OpBuilder> builders{
      {"constant", {0, build_constant}},

      {"neg", unary(operator-)},
      {"abs", unary(abs)},
      {"sign", unary(sign)},
      {"square", unary(square)},
      {"sqrt", unary(sqrt)},
      {"reciprocal", unary(reciprocal)},
      {"exp", unary(exp)},
      {"exp2", unary(exp2)},
      {"expm1", unary(expm1)},
      {"log", unary(log)},
      {"log2", unary(log2)},
      {"log10", unary(log10)},
      {"log1p", unary(log1p)},
      {"log1mexp", unary(log1mexp)},
      {"sin", unary(sin)},
      {"cos", unary(cos)},
      {"tan", unary(tan)},
      {"asin", unary(asin)},
      {"acos", unary(acos)},
      {"atan", unary(atan)},
      {"sinh", unary(sinh)},
      {"cosh", unary(cosh)},
      {"tanh", unary(tanh)},
      {"asinh", unary(asinh)},
      {"acosh", unary(acosh)},
      {"atanh", unary(atanh)},
      {"erf", unary(erf)},
      {"erfc", unary(erfc)},
      {"erfcx", unary(erfcx)},
      {"lgamma", unary(lgamma)},
      {"digamma", unary(digamma)},
      {"ndtr", unary(ndtr)},
      {"log_ndtr", unary(log_ndtr)},
      {"ndtri", unary(ndtri)},
      {"logit", unary(logit)},
      {"i0e", unary(i0e)},
      {"i1e", unary(i1e)},
      {"j0", unary(kroton::j0)},
      {"j1", unary(kroton::j1)},
      {"polygamma", {1, build_polygamma}},
      {"sigmoid", unary(sigmoid)},
      {"softplus", unary(softplus)},
      {"softsign", unary(softsign)},
      {"relu", unary(relu)},
      {"floor", unary(floor)},
      {"ceil", unary(ceil)},
      {"round", unary(rint)},
      {"trunc", unary(trunc)},
      {"isnan", unary(isnan)},
      {"isinf", unary(isinf)},
      {"logical_not", unary(logical_not)},

      {"add", binary(operator+)},
      {"sub", binary(operator-)},
      {"mul", binary(operator*)},
      {"div", binary(operator/)},
      {"floor_div", binary(floor_div)},
      {"mod", binary(mod)},
      {"pow", binary(pow)},
      {"maximum", binary(maximum)},
      {"minimum", binary(minimum)},
      {"atan2", binary(atan2)},
      {"xlog1py", binary(xlog1py)},
      {"hypot", binary(hypot)},
      {"betaln", binary(betaln)},
      {"gammainc", binary(gammainc)},
      {"gammaincc", binary(gammaincc)},
      {"lt", binary(operator<)},
      {"le", binary(operator<=)},
      {"gt", binary(operator>)},
      {"ge", binary(operator>=)},
      {"eq", binary(operator==)},
      {"neq", binary(operator!=)},
      {"logical_and", binary(logical_and)},
      {"logical_or", binary(logical_or)},
      {"bit_and", binary(operator&)},
      {"bit_or", binary(operator|)},
      {"bit_xor", binary(bitwise_xor)},

      {"where", ternary(where)},
      {"clip", ternary(clip)},
      {"betainc", ternary(betainc)},
      {"cast", {1, build_cast}},

      {"sum", reduction(sum)},
      {"prod", reduction(prod)},
      {"mean", reduction(mean)},
      {"max", reduction(max)},
      {"min", reduction(min)},
      {"all", reduction(all)},
      {"any", reduction(any)},
      {"var", reduction(var)},
      {"std", reduction(kroton::std)},
      {"logsumexp", reduction(logsumexp)},
      {"argmax", reduction(argmax)},
      {"argmin", reduction(argmin)},
      {"cumsum", along_axis(cumsum)},
      {"cumprod", along_axis(cumprod)},
      {"cummax", along_axis(cummax)},
      {"logcumsumexp", along_axis(logcumsumexp)},
      {"median", reduction(median)},
      {"quantile", {1, build_quantile}},
      {"unique", unary(unique)},
      {"searchsorted", {2, build_searchsorted}},
      {"interp", ternary(interp)},
      {"bincount", {OpBuilder::any_count, build_bincount}},
      {"segment_sum", {2, build_segment_sum}},
      {"sort", along_axis(sort)},
      {"argsort", along_axis(argsort)},
      {"top_k", {1, build_top_k}},
      {"softmax", along_axis(softmax)},
      {"log_softmax", along_axis(log_softmax)},

      {"reshape", with_extents(reshape, "shape")},
      {"broadcast_to", with_extents(broadcast_to, "shape")},
      {"flatten", unary(flatten)},
      {"transpose", unary(transpose)},
      {"dimshuffle", {1, build_dimshuffle}},
      {"concatenate", joining(concatenate)},
      {"stack", joining(stack)},
      {"tile", with_extents(tile, "reps")},
      {"repeat", {1, build_repeat}},
      {"shape", {1, build_shape}},
      {"zeros_like", unary(zeros_like)},
      {"ones_like", unary(ones_like)},
      {"flip", {1, build_flip}},
      {"roll", {1, build_roll}},
      {"diff", {1, build_diff}},
      {"pad", {1, build_pad}},
      {"linspace", {2, build_linspace}},
      {"arange", ternary(arange)},

      {"index", {1, build_index}},
      {"set_subtensor", writing(set_subtensor)},
      {"inc_subtensor", writing(inc_subtensor)},

      {"dot", binary(dot)},
      {"matmul", binary(matmul)},
      {"outer", binary(outer)},
      {"tensordot", {2, build_tensordot}},
      {"einsum", {OpBuilder::any_count, build_einsum}},

      {"cholesky", unary(cholesky)},
      {"inv", unary(inv)},
      {"det", unary(det)},
      {"logabsdet", unary(logabsdet)},
      {"slogdet", {1, build_slogdet}},
      {"trace", unary(trace)},
      {"diag", unary(diag)},
      {"eigh", {1, build_eigh}},
      {"qr", {1, build_qr}},
      {"svd", {1, build_svd}},
      {"lstsq", binary([](const Operand& a, const Operand& b) { return lstsq(a, b); })},
      {"pinv", unary([](const Operand& a) { return pinv(a); })},
      {"cho_solve", binary(cho_solve)},
      {"expm", unary(expm)},
      {"kron", binary(kron)},
      {"cross", binary(cross)},
      {"solve", binary(solve)},
      {"solve_triangular", {2, build_solve_triangular}},

      {"binary_crossentropy", binary(binary_crossentropy)},
      {"categorical_crossentropy", binary(categorical_crossentropy)},

      {"conv2d", {2, build_conv2d}},
      {"conv3d", {2, build_conv3d}},
      {"max_pool2d", pooling(max_pool2d)},
      {"avg_pool2d", pooling(avg_pool2d)},

      {"fft", unary(fft)},
      {"ifft", unary(ifft)},
      {"rfft", unary(rfft)},
      {"irfft", {1, build_irfft}},

      {"ifelse", {3, build_ifelse}},
      {"scan", {0, build_scan}},

      {"grad", {2, build_grad}},
      {"jacobian", {2, build_jacobian}},
      {"hessian", {2, build_hessian}},
      {"Rop", {3, build_rop}},
      {"Lop", {3, build_lop}},
      {"stop_gradient", unary(stop_gradient)},
  };
  return builders;
}

}  // namespace kroton::cases
