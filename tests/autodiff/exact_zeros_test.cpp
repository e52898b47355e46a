// What takes no part adds exactly 0 to a derivative, and what does take part follows IEEE arithmetic.

#include <kroton/io.h>
#include <kroton/nn.h>

#include <random>

#include "support/helpers.h"
#include "support/near.h"
#include "support/scratch_folder.h"

namespace kroton::testing {
namespace {

using V = const Variable&;

Tensor generic(const Shape& shape, unsigned seed, DType dtype = DType::Float64) {
  std::mt19937 random(seed);
  Tensor tensor = Tensor::empty(shape);
  for (double& value : tensor.data<double>()) value = 0.2 + 0.6 * std::generate_canonical<double, 53>(random);
  return tensor.astype(dtype);
}

/// The same values, with an infinite slope in every element.
Variable steep(V x) { return stop_gradient(x) + sqrt(x - stop_gradient(x)); }

Variable summed_rows(V rows, V first) {
  return scan({.sequences = {rows}, .states = {first}},
              [](const ScanStep& at) { return StepResults{.next = at.states[0] * at.slices[0] + at.slices[0]}; })
      .states[0];
}

/// Functions of a 4 x 6 matrix in which each result depends on only some elements.
const std::vector<std::pair<std::string, Variable (*)(V)>> sparse_functions{
    {"elementwise", [](V a) { return -sin(a) * a / (1 + a) - a[0]; }},
    {"choices", [](V a) { return where(a > 0.5, a, 1.0) * relu(a - 0.3) + clip(a[1], 0.4, 0.6); }},
    {"casts", [](V a) { return cast(cast(a, DType::Float32) * 2, DType::Float64); }},
    {"reductions", [](V a) { return concatenate({sum(a, {.axis = 0}), prod(a, {.axis = 1}), max(a, {.axis = 0})}); }},
    {"softmax", [](V a) { return softmax(a); }},
    {"running sums", [](V a) { return cumsum(a, {1}); }},
    {"a gradient of prod", [](V a) { return grad(sum(square(prod(a, {.axis = 1}))), a); }},
    {"views", [](V a) { return tile(reshape(transpose(a), {3, 8}), {2, 1}); }},
    {"joins", [](V a) { return concatenate({pad(a, {{1, 0}, {0, 0}}, {2.0}), ones_like(a)}); }},
    {"gathers", [](V a) { return a(integers({2, 0, 2}), slice(1, 4)); }},
    {"scatters", [](V a) { return inc_subtensor(set_subtensor(a[0], 1.0)[integers({1, 1})], a[slice(2, none)]); }},
    {"a product", [](V a) { return matmul(a, constant(generic({6, 24}, 5, a.dtype()))); }},
    {"a square", [](V a) { return matmul(a, transpose(a)); }},
    {"a convolution",
     [](V a) {
       return conv2d(reshape(a, {1, 2, 3, 4}), constant(generic({4, 1, 2, 2}, 6, a.dtype())),
                     {.padding = 1, .groups = 2});
     }},
    {"a strided convolution",
     [](V a) {
       return conv2d(reshape(a, {1, 1, 4, 6}), constant(generic({2, 1, 3, 3}, 6, a.dtype())), {.stride = 2});
     }},
    {"a convolution's filter",
     [](V a) { return conv2d(constant(generic({1, 2, 3, 3}, 6, a.dtype())), reshape(a, {3, 2, 2, 2})); }},
    {"pooling", [](V a) { return avg_pool2d(a, {.window = 2, .stride = 1}); }},
    {"determinants", [](V a) { return det(reshape(a, {6, 2, 2})) + logabsdet(reshape(a, {6, 2, 2})); }},
    {"solves", [](V a) { return solve(constant(generic({4, 4}, 7, a.dtype())), a); }},
    {"a loop", [](V a) { return summed_rows(a[slice(1, none)], a[0]); }},
    {"a loop from a constant", [](V a) { return summed_rows(a, ones({6}, a.dtype())); }},
    {"a branch", [](V a) { return ifelse(sum(a) > 0, a[0] * a[1], a[2]); }},
    {"causal attention", [](V a) { return nn::attention(a, a, a, {.causal = true})[slice(1, none)]; }},
    {"a user's rule",
     [](V a) {
       return custom_grad(cumsum(sin(a), {0}), {a}, [](const Variables& x, V /*y*/, V g) {
         const auto backwards = slice(none, none, -1);
         return Variables(cumsum(g[backwards], {0})[backwards] * cos(x[0]));
       });
     }},
};

TEST_CASE("An infinite slope reaches just the entries of a Jacobian that depend on it") {
  const auto [mode, dtype] =
      GENERATE(std::pair("mode=FAST_COMPILE", DType::Float64), std::pair("mode=FAST_RUN", DType::Float32));
  const ScopedConfig in_mode(mode);
  const Variable a = input({dtype, {4, 6}});
  for (const auto& [name, f] : sparse_functions) {
    INFO(mode << ", " << name);
    const Tensor plain = jacobian(f(a), a).eval({{a, generic({4, 6}, 1, dtype)}});
    const Variable y = steep(f(steep(a)));
    const Outputs found = function(
        {a}, {jacobian(y, a, {Direction::Forward}), jacobian(y, a, {Direction::Reverse})})(generic({4, 6}, 1, dtype));
    const auto agrees = [](double got, double slope) {
      return slope == 0 ? got == 0 && !std::signbit(got) : !std::isfinite(got);
    };
    CHECK(std::ranges::count(plain.to_vector<double>(), 0) > 0);
    CHECK(std::ranges::equal(found[0].to_vector<double>(), plain.to_vector<double>(), agrees));
    CHECK(std::ranges::equal(found[1].to_vector<double>(), plain.to_vector<double>(), agrees));
  }
}

TEST_CASE("A saved function keeps its masks and its guards") {
  const ScopedConfig reference("mode=FAST_COMPILE");
  const Variable a = input({DType::Float64, {4, 6}});
  Variables outputs;
  for (const auto& [name, f] : sparse_functions) {
    for (const Direction direction : {Direction::Forward, Direction::Reverse})
      outputs.push_back(jacobian(steep(f(steep(a))), a, {direction}));
  }
  // Differentiating the branches puts their guard into the graph.
  const Variable row = sin(a[cast(a(0, 0) * 100, DType::Int64)]);
  Variable total = sum(a);
  for (int k = 1; k < 40; ++k) total += ifelse(a(0, 0) > k, sum(row * k), 0.0);
  outputs.push_back(grad(total, a));

  const ScratchFolder folder;
  const Function f = function({a}, outputs);
  save_function(folder / "f", f);
  const Outputs got = load_function(folder / "f")(generic({4, 6}, 1)), wanted = f(generic({4, 6}, 1));
  for (std::size_t i = 0; i < got.size(); ++i) check_close(got[i], wanted[i]);
  check_close(got[got.size() - 1], Tensor::ones({4, 6}));
}

TEST_CASE("Masks hold at the sizes that Winograd's algorithm, long scatters and threads take") {
  const Variable x = ftensor4("x"), w = ftensor4("w"), table = fvector("table");
  const Variable is_kept = reshape(arange(shape(x, 0)) > 0, {-1, 1, 1, 1});
  const Variable hidden = tanh(conv2d(x, w, {.padding = 1})), images = conv2d(hidden, sin(w), {.padding = 1});
  const Variable rows = tanh(matmul(tanh(matmul(reshape(x, {-1, 64}), reshape(w, {64, -1}))), reshape(w, {-1, 64})));
  const Variable ids = arange(size(x)) / (size(x) / 3), picked = sqrt(table)[cast(ids, DType::Int64)];
  const Variable cost = sum(where(is_kept, square(images) + reshape(rows + reshape(picked, shape(rows)), shape(x)), 0));
  const Function f = function({x, w, table}, grad(cost, {w, table}));
  const Tensor clean = generic({3, 16, 16, 16}, 1, DType::Float32);
  const Tensor weights = (generic({16, 16, 3, 3}, 2, DType::Float32) * Variable(0.01) - 0.005).eval();
  Tensor poisoned = clean.copy();
  std::ranges::fill(poisoned.data<float>().first(clean.size() / 3), NAN);
  for (const std::int64_t length : {3, 100'000}) {
    Tensor entries = Tensor::ones({length}, DType::Float32);
    const Outputs wanted = f(clean, weights, entries);
    entries.data<float>()[0] = -1;
    const Outputs got = f(poisoned, weights, entries);
    for (const int i : {0, 1}) check_near(got[i], wanted[i], 1e-5);
  }
}

TEST_CASE("A Hessian's other directions add exactly 0") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), cost = sum(sqrt(x));
  const Tensor expected = array({{-infinity, 0.}, {0., -1. / 32}});
  check_values({{x, doubles({0, 4})}},
               {{hessian(cost, x), expected}, {hessian(cost, x, {Direction::Forward}), expected}});
}

TEST_CASE("A zero that takes part times an infinite slope is NaN, under a mask too") {
  IN_EVERY_MODE();
  // The true slope of each is -0.5 at 0, so a 0 would be wrong.
  const Variable x = dvector("x"), y = cos(sqrt(x)), is_taken = x >= 0, one = ones_like(x);
  const Variable image = reshape(sqrt(x), {1, 1, 1, 2}), unit = ones({1, 1, 1, 1}, DType::Float64);
  const auto in_loop = [](const ScanStep& at) {
    return StepResults{.next = where(at.states[0] >= 0, cos(sqrt(at.states[0])), 1)};
  };
  const Variables taken{
      where(is_taken, y, 1),
      where(is_taken, cos(matmul(expand_dims(sqrt(x), 1), ones({1}, DType::Float64))), 1),
      where(is_taken, cos(flatten(conv2d(image, unit))), 1),
      ifelse(x[0] >= 0, y, one),
      scan({.states = {x}, .steps = 1}, in_loop).last[0],
  };
  std::vector<Expected> rows;
  for (const Variable& result : taken) {
    rows.emplace_back(isnan(grad(sum(result), x)), bools({1, 0}));
    rows.emplace_back(isnan(Rop(result, x, one)), bools({1, 0}));
    rows.emplace_back(isnan(diagonal(jacobian(result, x, {Direction::Reverse}))), bools({1, 0}));
  }
  check_values({{x, doubles({0, -1})}}, {{grad(sum(taken[0]), x), doubles({not_a_number, 0})}});
  check_values({{x, doubles({0, 1})}}, rows);
}

TEST_CASE("A gradient that underflows to 0 still takes part") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), narrow = fvector("narrow");
  check_values(
      {{x, doubles({0})}, {narrow, floats({0})}},
      {{grad(sum(where(x >= 0, sqrt(x) * -1e-200 * 1e-200, 0)), x), doubles({not_a_number})},
       {grad(sum(where(x >= 0, cast(sqrt(narrow), DType::Float64) * -1e-200, 0)), narrow), floats({not_a_number})},
       {grad(sum(where(x >= 0, matmul(floats({-1e-30}).reshape({1, 1}), sqrt(narrow)) * 1e-30, 0)), narrow),
        floats({not_a_number})}});
}

TEST_CASE("An element that is picked beside a where does not bring back those that it left out") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), root = sqrt(x);
  check_values({{x, doubles({-1, 0, 4})}}, {{grad(sum(where(x > 0, root, 0)) + root[2], x), doubles({0, 0, 0.5})}});
  const Variable masked = sum(where(x > 0, root, 0));
  std::vector<Expected> rows;
  for (const Variable& other : {(root + 1)[1], max(root), sum(relu(root - 1)), reshape(root, {2, 1})(1, 0)})
    rows.emplace_back(grad(masked + other, x), doubles({0, 0.5}));
  check_values({{x, doubles({0, 4})}}, rows);
}

TEST_CASE("Forward mode leaves out the side that where or a branch did not take, before a slope and after it") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), v = doubles({1, 1});
  check_values({{x, doubles({-1, 4})}},
               {{Rop(where(x > 0, sqrt(x), 0), x, v), doubles({0, 0.25})},
                {Rop(sqrt(where(x > 0, x, 0)), x, v), doubles({0, 0.25})},
                {Rop(sqrt(ifelse(x[0] > 0, x, zeros_like(x))), x, v), doubles({0, 0})},
                {Rop(Rop(sqrt(where(x > 0, x, 0)), x, v), x, v), doubles({0, -1. / 32})},
                {hessian_vector_product(sum(where(x > 0, sqrt(x), 0)), x, v), doubles({0, -1. / 32})}});
}

TEST_CASE("A state that starts from a constant has no tangent to meet an infinite slope") {
  IN_EVERY_MODE();
  const Variable w = dscalar("w");
  const Variable y = scan({.states = {0.0}, .steps = 2}, [&](const ScanStep& at) {
                       return StepResults{.next = sqrt(at.states[0]) + w};
                     }).last[0];
  check_values({{w, 4.0}}, {{Rop(y, w, 1.0), 1.25}, {grad(y, w), 1.25}});
}

TEST_CASE("The rows that a scan does not come to may hold anything") {
  IN_EVERY_MODE();
  const Variable x = dmatrix("x"), w = dvector("w"), n = lscalar("n"), rows = tanh(dot(x, w)) * 0 + dot(x, w);
  const auto add = [](const ScanStep& at) { return StepResults{.next = at.states[0] + at.slices[0]}; };
  const auto add_two = [](const ScanStep& at) {
    return StepResults{.next = at.states[0] + at.slices[0], .until = at.number == 1};
  };
  const auto slope_of = [&](const ScanOptions& options, auto body) { return grad(scan(options, body).last[0], w); };
  const Variable backwards = rows[slice(none, none, -1)];
  check_values(
      {{x, array({{1., 2.}, {3., 4.}, {not_a_number, infinity}})}, {w, doubles({1, 1})}, {n, 2}},
      {{slope_of({.sequences = {rows}, .states = {0.0}, .steps = n}, add), doubles({4, 6})},
       {slope_of({.sequences = {rows}, .states = {0.0}, .steps = n - 2}, add), doubles({0, 0})},
       {slope_of({.sequences = {rows}, .states = {0.0}, .steps = n, .checkpoint_every = 1}, add), doubles({4, 6})},
       {slope_of({.sequences = {rows}, .states = {0.0}}, add_two), doubles({4, 6})},
       {slope_of({.sequences = {{rows, {-1}}}, .states = {0.0}}, add), doubles({4, 6})},
       {slope_of({.sequences = {backwards}, .states = {0.0}, .steps = n, .go_backwards = true}, add), doubles({4, 6})},
       {slope_of({.sequences = {backwards}, .states = {0.0}, .truncate_gradient = 2}, add), doubles({4, 6})}});
}

TEST_CASE("A last state that only a where reads takes no part where it is not taken") {
  IN_EVERY_MODE();
  const Variable x = dvector("x");
  const ScanResults run = scan({.states = {x}, .steps = 2}, [](const ScanStep& at) {
    const Variable next = sqrt(at.states[0]);
    return StepResults{.next = next, .collect = where(next > 0, next, 0)};
  });
  check_values({{x, doubles({0, 16})}}, {{grad(sum(run.collected[0]), x), doubles({0, 1. / 8 + 1. / 32})}});
}

TEST_CASE("What only a step would have read takes no part in a loop without steps") {
  IN_EVERY_MODE();
  const Variable w = dscalar("w"), n = lscalar("n"), root = sqrt(w);
  const Variable y = scan({.states = {stop_gradient(root)}, .steps = n}, [&](const ScanStep& at) {
                       return StepResults{.next = at.states[0] * root};
                     }).last[0];
  check_values({{w, 0.0}, {n, 0}}, {{grad(y, w), 0.0}, {Rop(y, w, 1.0), 0.0}});
}

TEST_CASE("A key that attention hides reaches neither a result nor a derivative") {
  IN_EVERY_MODE();
  // Large enough for the tiled products. The last half of the tokens is poisoned.
  constexpr std::int64_t half = 12, width = 8;
  const Variable x = dmatrix("x"), w = dmatrix("w"), is_shape_derived = arange(shape(x, 0)) < half;
  const Variable blocks = expand_dims(is_shape_derived, 1) == is_shape_derived;
  const auto early_results = [&](const nn::AttentionOptions& options) {
    const Variable h = matmul(x, w), y = nn::attention(h, sin(h), h * h, options);
    const Variable picked = sum(square(y[slice(none, half)]));
    const Variable masked = sum(where(expand_dims(is_shape_derived, 1), square(y), 0));
    return Variables{y[slice(none, half)],
                     grad(picked, w),
                     grad(masked, w),
                     Rop(masked, w, w),
                     hessian_vector_product(masked, w, w),
                     grad(masked, x)[slice(none, half)]};
  };
  Tensor poisoned = generic({2 * half, width}, 1);
  const Tensor clean = poisoned.copy(), weights = generic({width, width}, 2);
  std::ranges::fill(poisoned.data<double>().subspan(half * width), not_a_number);
  poisoned.data<double>().back() = infinity;
  for (const nn::AttentionOptions& options :
       {nn::AttentionOptions{.causal = true}, nn::AttentionOptions{.mask = blocks}}) {
    const Function f = function({x, w}, early_results(options));
    const Outputs got = f(poisoned, weights), wanted = f(clean, weights);
    for (std::size_t i = 0; i < got.size(); ++i) check_near(got[i], wanted[i], 1e-12);
  }
}

TEST_CASE("masked_matmul leaves out hidden terms, and keeps a visible 0 times NaN") {
  IN_EVERY_MODE();
  const Variable a = dmatrix("a"), b = dvector("b"), mask = array({{true, false}, {true, true}});
  check_values({{a, array({{2., not_a_number}, {3., -0.}})}, {b, doubles({5, infinity})}},
               {{masked_matmul(a, mask, b), doubles({10, not_a_number})},
                {grad(masked_matmul(a, mask, b)[0], a), array({{5., 0.}, {0., 0.}})},
                {grad(masked_matmul(a, mask, b)[0], b), doubles({2, 0})}});
  CHECK_ERROR_HERE(masked_matmul(a, a, b), TypeError, "not of bools");
  CHECK_ERROR_HERE(masked_matmul(lmatrix(), mask, lvector()), TypeError, "not floats");
}

TEST_CASE("A user's rule adds exactly 0 for the elements that where does not take") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), v = doubles({1, 1, 1});
  const auto slope = [](V y, V g) { return g / (2 * y); };
  const ExternalOp external({.name = "root",
                             .results_like = [](const Variables& in) { return in; },
                             .compute =
                                 [](auto in, auto out) {
                                   std::ranges::transform(in[0].template data<double>(),
                                                          out[0].template data<double>().begin(),
                                                          [](double a) { return std::sqrt(a); });
                                 },
                             .gradient = [=](const Variables&, const Variables& y,
                                             const Variables& g) { return Variables(slope(y[0], g[0])); }});
  const Variables roots{
      custom_grad(sqrt(x), {x}, [=](const Variables&, V y, V g) { return Variables(slope(y, g)); }),
      custom_grad(
          sqrt(x), {x},
          [=](const Variables&, V y, V g) { return Variables(slope(y, sum(stack({g, zeros_like(g)}), {.axis = 0}))); },
          [=](const Variables&, V y, const Variables& t) { return slope(y, t[0]); }),
      external(x)[0],
      sqrt(grad_clip(x, -5, 5)),
      grad_clip(sqrt(x), -5, 5),
  };
  std::vector<Expected> rows;
  for (const Variable& root : roots) {
    const Variable y = where(x > 0, root, 0);
    rows.emplace_back(grad(sum(y), x), doubles({0, 0, 0.25}));
    rows.emplace_back(Rop(y, x, v), doubles({0, 0, 0.25}));
    rows.emplace_back(jacobian(root, x, {Direction::Forward})[2], doubles({0, 0, 0.25}));
    rows.emplace_back(jacobian(root, x, {Direction::Reverse})[2], doubles({0, 0, 0.25}));
    rows.emplace_back(hessian(sum(y), x), array({{0., 0., 0.}, {0., 0., 0.}, {0., 0., -1. / 32}}));
  }
  check_values({{x, doubles({-1, 0, 4})}}, rows);
}

TEST_CASE("A rule's loops and branches add exactly 0 for the elements that take no part") {
  IN_EVERY_MODE();
  const Variable x = dvector("x");
  const auto stepped = [](V first, const std::function<Variable(V)>& next) {
    return scan({.states = {first}, .steps = 2},
                [&](const ScanStep& at) { return StepResults{.next = next(at.states[0])}; })
        .last[0];
  };
  const std::vector<std::function<Variable(V y, V g)>> slopes{
      [](V y, V g) { return ifelse(sum(y) > 0, g / (2 * y), zeros_like(g)); },
      [](V y, V g) { return ifelse(max(abs(g)) > 100, y, g / y) / 2; },
      [](V y, V g) {
        const auto body = [](const ScanStep& at) { return StepResults{.collect = at.slices[1] / (2 * at.slices[0])}; };
        return scan({.sequences = {y, g}}, body).collected[0];
      },
      [&](V y, V g) { return stepped(g, [&](V s) { return s / sqrt(2 * y); }); },
      [&](V y, V g) { return stepped(zeros_like(g), [&](V s) { return s + zeros_like(s) + g / 4; }) / y; },
      [&](V y, V g) {
        return stepped(zeros_like(y),
                       [&](V s) { return stepped(s, [&](V t) { return ifelse(y[1] > 0, t + g / (8 * y), t); }); });
      },
  };
  for (const auto& slope : slopes) {
    CAPTURE(&slope - slopes.data());
    const Variable root = custom_grad(sqrt(x), {x}, [&](const Variables&, V y, V g) { return Variables(slope(y, g)); });
    const Variable masked = grad(sum(where(x > 0, root, 0)), x);
    check_values({{x, doubles({0, 4, 16})}},
                 {{masked, doubles({0, 0.25, 0.125})},
                  {grad(masked[1], x)[1], Tensor(-1.0 / 32)},
                  {flatten(jacobian(root, x)), doubles({infinity, 0, 0, 0, 0.25, 0, 0, 0, 0.125})}});
  }
}

TEST_CASE("The slopes of a power are exactly 0 where it is a polynomial, and not finite where the true ones overflow") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), y = dvector("y");
  for (const bool goes_forward : {false, true}) {
    const auto slope = [&](V z, V wrt) { return goes_forward ? Rop(z, wrt, ones_like(wrt)) : grad(sum(z), wrt); };
    const Variable second = slope(slope(pow(x, y), x), x);
    check_values({{x, doubles({0, 0, 0, 1e-200, 2})}, {y, doubles({0, 1, 2, 0, 3})}},
                 {{second, doubles({0, 0, 2, 0, 12})}, {slope(second, x), doubles({0, 0, 0, 0, 6})}});
    const Variable mixed = slope(second, y);
    check_values({{x, doubles({1e-200, 0.5})}, {y, doubles({0, 0})}},
                 {{where(isfinite(mixed), mixed, -infinity), doubles({-infinity, -4})}});
  }
}

TEST_CASE("Under a mask, a rule gives the elements that take part what it gives them without one") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), is_taken = x > 0;
  const auto by_rule = [&](Variable (*rule)(V x, V g)) {
    return custom_grad(x, {x}, [=](const Variables& in, V /*out*/, V g) { return Variables(rule(in[0], g)); });
  };
  const auto slope = [&](V y) { return grad(sum(where(is_taken, 3 * y, 0)), x); };
  const Variable with_own_mask = by_rule([](V a, V g) { return Lop(where(a < 3, sqrt(3 - a), 0), a, g); });
  check_values({{x, doubles({-1, 2, 0, 4})}},
               {{slope(by_rule([](V, V g) { return g * minimum(1, min(10 / abs(g))); })), doubles({0, 3, 0, 3})},
                {slope(by_rule([](V, V g) { return g / exp(max(log(abs(g)))); })), doubles({0, 1, 0, 1})},
                {slope(with_own_mask), doubles({0, -1.5, 0, 0})},
                {grad(sum(slope(by_rule([](V a, V g) { return g + 0.5 * a; }))), x), doubles({0.5, 0.5, 0.5, 0.5})}});
}

TEST_CASE("A scalar op's own slope leaves out just what its own where does") {
  IN_EVERY_MODE();
  const ElementwiseOp gate(
      {.name = "gate", .value = [](V a) { return relu(a); }, .slopes = {[](V a) { return where(a > 0, 1, 0); }}});
  const ElementwiseOp soft(
      {.name = "soft", .value = [](V a) { return where(a > 0, a, 0); }, .slopes = {[](V a) { return sin(a); }}});
  const Variable x = dvector("x");
  check_values({{x, doubles({0, 4})}}, {{grad(sum(gate(sqrt(x))), x), doubles({0, 0.25})},
                                        {grad(sum(grad(sum(soft(x)), x)), x), doubles({1, std::cos(4)})}});
}

TEST_CASE("Eigenvalues that only rounding tells apart count as repeated") {
  IN_EVERY_MODE();
  const DType dtype = GENERATE(DType::Float32, DType::Float64);
  // The eigenvalues are 1, 1 and 10. The function is the matrix's square, whose slope here is 32.
  const Variable t = input({dtype}), a = array({{2., 2., 2.}, {2., 5., 4.}, {2., 4., 5.}}).astype(dtype);
  const Variable direction = array({{1., 2., 4.}, {2., -1., 1.}, {4., 1., 3.}}).astype(dtype);
  const auto [values, vectors] = eigh(a + t * direction);
  const Variable squared = matmul(vectors * square(values), transpose(vectors))(0, 1), top = vectors(0, 2);
  const Function f = function({t}, {grad(squared, t), Rop(squared, t, 1), grad(sum(values), t), Rop(sum(values), t, 1),
                                    grad(top, t), Rop(top, t, 1)});
  const Outputs repeated = f(Tensor(0.0).astype(dtype)), apart = f(Tensor(0.125).astype(dtype));
  for (const int i : {0, 1}) {
    CHECK(std::isnan(repeated[i].item<double>()));
    CHECK_THAT(apart[i].item<double>(), WithinRel(32 + 2 * 0.125 * 4, 1e-4));
    CHECK_THAT(repeated[2 + i].item<double>(), WithinRel(3, 1e-5));
    // The vector of the eigenvalue that is not repeated has its derivative: (D v - (v'D v) v) / 9, with v = (1, 2, 2)
    // / 3.
    CHECK_THAT(repeated[4 + i].item<double>(), WithinRel((13. / 3 - 41. / 27) / 9, 1e-5));
  }
}

TEST_CASE("A singular matrix gives logabsdet no finite slope, unless it takes no part") {
  IN_EVERY_MODE();
  const Variable a = dtensor3("a"), logs = slogdet(a).logabsdet;
  const Tensor pair = array({1., 2., 2., 4., 0., 2., 1., 0.}).reshape({2, 2, 2});
  check_values({{a, pair}}, {{slogdet(a).sign, doubles({0, -1})},
                             {Rop(logs, a, a), doubles({not_a_number, 2})},
                             {Rop(where(isinf(logs), 0, logs), a, a), doubles({0, 2})},
                             {flatten(grad(logs[1], a)), doubles({0, 0, 0, 0, 0, 0.5, 1, 0})}});
  CHECK_ERROR(grad(sum(exp(logs)), a).eval({{a, pair}}), ValueError, "singular");
  for (const int copies : {1, 20})
    CHECK_ERROR(jacobian(tile(logs, {copies}), a).eval({{a, pair}}), ValueError, "singular");
}

TEST_CASE("The elements that lose to a maximum or a minimum take no part, and ties share the gradient") {
  IN_EVERY_MODE();
  const Variable x = dvector("x");
  check_values({{x, doubles({0, 4, 1, 4})}}, {{grad(max(sqrt(x)), x), doubles({0, 0.125, 0, 0.125})},
                                              {grad(min(-sqrt(x)), x), doubles({0, -0.125, 0, -0.125})}});
}

}  // namespace
}  // namespace kroton::testing
