// Forward mode against reverse mode on random graphs; users' forward rules; and the direction that a Jacobian takes.

#include <regex>
#include <set>

#include "support/helpers.h"
#include "support/random_graph.h"
#include "support/targets.h"
#include "support/transposed.h"

namespace kroton::testing {
namespace {

using V = const Variable&;

Variables floats_among(const Variables& variables) {
  Variables found;
  std::ranges::copy_if(variables, std::back_inserter(found), [](V x) { return is_float(x.dtype()); });
  return found;
}

/// Counts the elements that are finite and not 0 both ways. Where a slope is infinite, only one way may be finite.
int check_agreement(const Tensor& forward, const Tensor& reverse) {
  const std::vector<double> got = forward.to_vector<double>(), wanted = reverse.to_vector<double>();
  double largest = 1;
  for (const double value : wanted) largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  int compared = 0;
  const auto agree = [&](double a, double b) {
    compared += std::isfinite(a - b) && b != 0 ? 1 : 0;
    // Any graph may have a float32 in it.
    return !std::isfinite(a - b) || std::abs(a - b) <= 1e-4 * largest;
  };
  INFO("forward " << forward << ", reverse " << reverse);
  CHECK(forward.shape() == reverse.shape());
  CHECK(forward.dtype() == reverse.dtype());
  CHECK(std::ranges::equal(got, wanted, agree));
  return compared;
}

TEST_CASE("Forward and reverse mode agree on random graphs, to the second order") {
  int graphs = 0, telling = 0;
  for (const std::uint64_t seed : seeds(150)) {
    Random random(seed);
    const RandomGraph graph(random, 1, 300);
    INFO("seed " << seed << "\n" << graph.describe(0));
    Variables leaves, directions;
    std::vector<Tensor> arguments;
    for (const Leaf& leaf : graph.shared_leaves) {
      Shared(leaves.emplace_back(leaf.variable))
          .set_value(random.whole_numbers(leaf.shape_in(0), leaf.dtype(), leaf.spread));
    }
    for (const Leaf& leaf : graph.input_leaves) {
      leaves.push_back(leaf.variable);
      arguments.push_back(random.whole_numbers(leaf.shape_in(0), leaf.dtype(), leaf.spread));
    }
    const Variables wrt = floats_among(leaves), ys = floats_among(graph.results());
    if (wrt.empty() || ys.empty()) continue;
    for (const Variable& x : wrt) directions.push_back(cos(x));

    Variables forward = Rop(ys, wrt, directions, Policy::Ignore), reverse = transposed_rop(ys, wrt, directions);
    std::ranges::copy(Rop(Variables(forward), wrt, directions, Policy::Ignore), std::back_inserter(forward));
    std::ranges::copy(transposed_rop(Variables(reverse), wrt, directions), std::back_inserter(reverse));
    Outputs got, wanted;
    if (is_refused([&] { wanted = reference_function(graph.inputs, reverse).call(arguments); })) continue;
    if (is_refused([&] { got = reference_function(graph.inputs, forward).call(arguments); })) continue;
    int compared = 0;
    for (std::size_t i = 0; i < got.size(); ++i) compared += check_agreement(got[i], wanted[i]);
    ++graphs;
    telling += compared > 0 ? 1 : 0;
  }
  CHECK(telling * 2 >= graphs);
}

TEST_CASE("A loop and its tangents run as one loop, unless one needs the other or runs without it") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), v = doubles({1, 2});
  const auto cubed = [](V first) {
    return scan({.states = {first}, .steps = 2},
                [&](const ScanStep& at) { return StepResults{.next = at.states[0] * first}; })
        .last[0];
  };
  const auto loops_for = [&](const std::vector<Expected>& rows) {
    check_values({{x, doubles({1, 2})}}, rows);
    Variables outputs;
    for (const Expected& row : rows) outputs.push_back(row.output);
    const std::string text = debugprint(function({x}, outputs));
    std::set<std::string> loops;
    const std::regex loop(R"(#(\d+)[.\d]* scan\{)");
    for (std::sregex_iterator match(text.begin(), text.end(), loop); match != std::sregex_iterator(); ++match)
      loops.insert((*match)[1]);
    return loops.size();
  };
  const Variable y = cubed(x), z = cubed(y);
  CHECK(loops_for({{y, doubles({1, 8})}, {Rop(y, x, v), doubles({3, 24})}}) == 1);
  CHECK(loops_for({{z, doubles({1, 512})}, {Rop(z, x, v), doubles({9, 4608})}}) == 2);
  CHECK(loops_for({{hessian_vector_product(sum(square(y)), x, v), doubles({30, 960})}}) == 2);
  CHECK(loops_for({{Rop(y, x, y), doubles({3, 96})}}) == 2);
  CHECK(loops_for({{y + ifelse(x[0] > 5, Rop(y, x, x[integers({7, 7})]), x), doubles({2, 10})}}) == 2);
}

TEST_CASE("Rop of a truncated loop is the transpose of its gradient") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), w = dscalar("w"), first = dscalar("first");
  const std::int64_t limit = GENERATE(2, 4, 9);
  const ScanResults run =
      scan({.sequences = {x}, .states = {first}, .truncate_gradient = limit}, [&](const ScanStep& at) {
        return StepResults{.next = sin(at.states[0] * w + at.slices[0]), .until = at.number == 3};
      });
  const Variables ys{run.last[0], run.states[0]}, wrt{x, w, first};
  const Outputs got = function({x, w, first}, Rop(ys, wrt, wrt))(counting({6}), 0.5, 0.25);
  const Outputs wanted = function({x, w, first}, transposed_rop(ys, wrt, wrt))(counting({6}), 0.5, 0.25);
  for (const int i : {0, 1}) check_close(got[i], wanted[i]);
}

TEST_CASE("A forward rule is followed in loops and batches, and to the second order") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), xs = dmatrix("xs"), v = doubles({1, 1});
  // The two rules differ, so that the results show which was used.
  const auto cubed = [](V a) {
    return custom_grad(
        stop_gradient(a * a * a), {a}, [](const Variables&, V, V g) { return Variables(100 * g); },
        [](const Variables& in, V /*out*/, const Variables& t) { return 3 * in[0] * in[0] * t[0]; });
  };
  const Variable twice = scan({.states = {x}, .steps = 2}, [&](const ScanStep& at) {
                           return StepResults{.next = cubed(at.states[0])};
                         }).last[0];
  check_values({{x, doubles({1, 2})}, {xs, array({{1., 2.}, {3., 4.}})}},
               {{Rop(cubed(x), x, v), doubles({3, 12})},
                {grad(sum(cubed(x)), x), doubles({100, 100})},
                {Rop(Rop(cubed(x), x, v), x, v), doubles({6, 12})},
                {Rop(twice, x, v), doubles({9, 9 * 256})},
                {Rop(vectorize(cubed(x), {{x, xs}}), xs, ones_like(xs)), array({{3., 12.}, {27., 48.}})}});
  const auto wrong = [](const Variables& in, V /*out*/, const Variables& /*t*/) { return sum(in[0]); };
  CHECK_ERROR(Rop(custom_grad(
                      x, {x}, [](const Variables&, V, V g) { return Variables(g); }, wrong),
                  x, v),
              TypeError, "the rule's tangent for", "rank");
}

TEST_CASE("An op with a callback may have a forward rule alone") {
  IN_EVERY_MODE();
  ExternalOpDefinition definition{.name = "scaled",
                                  .results_like = [](const Variables& in) { return Variables(in[0]); },
                                  .compute =
                                      [](auto in, auto out) {
                                        std::ranges::transform(
                                            in[0].template data<double>(), out[0].template data<double>().begin(),
                                            [&](double a) { return a * in[1].template item<double>(); });
                                      },
                                  .forward = [](const Variables& in, const Variables& /*out*/,
                                                const Variables& t) { return Variables(t[0] * in[1] + in[0] * t[1]); }};
  const Variable x = dvector("x"), s = dscalar("s"), y = ExternalOp(definition)(x, s)[0];
  check_values({{x, doubles({infinity, 2})}, {s, 3.0}}, {{Rop(y, x, doubles({1, 1})), doubles({3, 3})},
                                                         {jacobian(y[1], x), doubles({0, 3})},
                                                         {Rop(y, s, 2.0), doubles({infinity, 4})}});
  CHECK_ERROR(grad(sum(y), x), GradientError, "scaled was defined without a gradient");
  definition.forward = [](const Variables&, const Variables&, const Variables& t) { return t; };
  CHECK_ERROR(Rop(ExternalOp(definition)(x, s)[0], s, 1.0), GradientError, "2 tangents for 1 results");
}

TEST_CASE("Without a direction, a Jacobian does not depend on the sizes") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), s = dscalar("s"), t = dvector("t");
  const auto by_rule = [](V a, Variable (*rule)(V)) {
    return custom_grad(a, {a}, [=](const Variables&, V, V g) { return Variables(rule(g)); });
  };
  const std::vector<std::function<Variable(V)>> functions{
      [](V a) { return grad_clip(a, -1, 1); },
      [&](V a) { return by_rule(a, [](V g) { return sign(g); }); },
      [&](V a) { return by_rule(a, [](V g) { return g + 1; }); },
      [&](V a) { return by_rule(a, [](V g) { return g * g; }); },
      [&](V a) { return by_rule(a, [](V g) { return where(g > 0, g, 0) / (1 + norm(g)); }); },
      [](V a) {
        return scan({.states = {a}, .steps = 3, .truncate_gradient = 1},
                    [&](const ScanStep& at) { return StepResults{.next = at.states[0] * a}; })
            .last[0];
      },
  };
  for (const auto& f : functions) {
    const Variable of_vector = 5 * t * sum(f(x)), of_scalar = 5 * t * f(s);
    const Function both = function({x, s, t}, {jacobian(of_vector, x), jacobian(of_vector, x, {Direction::Reverse}),
                                               jacobian(of_scalar, s), jacobian(of_scalar, s, {Direction::Reverse})});
    for (const Tensor& weights : {doubles({1}), doubles({1, 2, 3})}) {
      const Outputs got = both(doubles({1, 2}), 2.0, weights);
      CHECK(got[0] == got[1]);
      CHECK(got[2] == got[3]);
    }
  }
  check_values({{x, doubles({1, 2})}},
               {{jacobian(5 * functions[0](x), x), array({{1., 0.}, {0., 1.}})},
                {jacobian(5 * functions[0](x), x, {Direction::Forward}), array({{5., 0.}, {0., 5.}})}});
}

TEST_CASE("A Jacobian through a linear rule still goes the cheaper way") {
  const Variable p = dvector("p"), t = dvector("t");
  const Variable y = custom_grad(
      t * sum(p), {p}, [=](const Variables& in, V /*out*/, V g) { return Variables(ones_like(in[0]) * dot(g, t)); });
  // In reverse this would take 10^12 elements.
  CHECK(jacobian(y, p).eval({{p, doubles({1, 2})}, {t, counting({1'000'000})}}).at<double>({7, 1}) == 7);
}

TEST_CASE("Replacing a variable in a graph with a rule keeps its results related, and its stable forms") {
  const Variable x = dvector("x"), z = dvector("z"), h = tanh(grad_clip(x, -5, 5)), p = dvector("p");
  const Variables both = clone_replace({h, sum(h * h)}, {{x, z}});
  check_values({{z, doubles({-800, 0})}},
               {{grad(both[1] + sum(z), z, {.consider_constant = {both[0]}}), doubles({1, 1})},
                {grad(both[1], both[0]), doubles({-2, 0})},
                {grad(sum(log(clone_replace(sigmoid(grad_clip(x, -5, 5)), {{x, z}}))), z), doubles({1, 0.5})},
                {grad(sum(clone_replace(grad_clip(log(p), -5, 5), {{p, sigmoid(z)}})), z), doubles({1, 0.5})}});
}

TEST_CASE("Only the rules that a derivative passes through decide a Jacobian's direction") {
  const Variable p = dscalar("p"), t = dvector("t"), x = dvector("x");
  const Variable unrelated = scan({.states = {t}, .steps = 1}, [](const ScanStep& at) {
                               return StepResults{.next = grad_clip(at.states[0], -1, 1)};
                             }).last[0];
  // In reverse this would take 10^12 elements.
  CHECK(jacobian(unrelated * p, p).eval({{p, 1.0}, {t, counting({1'000'000})}}).at<double>({7}) == 7);
  const Variable y = custom_grad(
      x, {x}, [](const Variables&, V, V g) { return Variables(g); },
      [](const Variables&, V, const Variables& tangents) { return clip(tangents[0], -0.5, 0.5); });
  check_values({{x, doubles({3})}}, {{jacobian(y, x), array({1.0}).reshape({1, 1})}});
}

TEST_CASE("A rule that captures a variable works until that is replaced") {
  const Shared w = shared(1.0, "w"), scale = shared(2.0, "scale");
  const Variable z = dscalar("z"), zs = dvector("zs"), x = dscalar("x"), h = 2 * x;
  const Variable y = custom_grad(sin(w), {w}, [=](const Variables&, V, V g) { return Variables(g * cos(w)); });
  const Variable scaled = scale * custom_grad(x, {x}, [=](const Variables&, V, V g) { return Variables(g * scale); });
  const Variable behind = custom_grad(x, {x}, [=](const Variables&, V, V g) { return Variables(g * h); });
  const ExternalOp external(
      {.name = "same",
       .results_like = [](const Variables& in) { return in; },
       .compute = [](auto in, auto out) { out[0] = in[0].copy(); },
       .gradient = [=](const Variables&, const Variables&, const Variables& g) { return Variables(g[0] * w); }});

  CHECK_ERROR(grad(clone_replace(y, {{w, z}}), z), GradientError, "captures w", "replaced");
  CHECK_ERROR(Rop(clone_replace(y, {{w, z}}), z, 1.0), GradientError, "captures w");
  CHECK_ERROR(grad(sum(vectorize(y, {{w, zs}})), zs), GradientError, "captures w");
  CHECK_ERROR(grad(clone_replace(scaled, {{scale, z}}), x), GradientError, "captures scale");
  CHECK_ERROR(grad(clone_replace(behind, {{x, z}}), z), GradientError, "captures x");
  CHECK_ERROR(grad(clone_replace(external(w)[0], {{w, z}}), z), GradientError, "captures w");
  CHECK_ERROR(grad(grad(clone_replace(y * x, {{w, z}}), x), z), GradientError, "captures w");
  check_values({{z, 0.0}}, {{grad(y, w), std::cos(1.0)},
                            {clone_replace(y, {{w, z}}), 0.0},
                            {clone_replace(grad(y, w), {{w, z}}), 1.0},
                            {grad(clone_replace(scaled, {{x, z}}), z), 4.0}});
}

}  // namespace
}  // namespace kroton::testing
