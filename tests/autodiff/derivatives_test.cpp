// Rop, Lop, Jacobians and vectorize, on every differentiable op; and gradients that users write or check themselves.

#include <random>

#include "support/helpers.h"
#include "support/transposed.h"

namespace kroton::testing {
namespace {

using V = const Variable&;

/// A function of two 3 x 3 matrices whose elements lie between 0.2 and 0.8.
struct Sample {
  std::string name;
  Variable (*build)(V a, V b);
};

Variable positive_definite(V a) { return matmul(a, transpose(a)) + eye(3); }
Variable rows() { return integers({2, 0, 2}); }

std::vector<Sample> samples() {
  return {
      {"arithmetic",
       [](V a, V b) { return (a + b) * (a - b[0]) / b + pow(a, b) + sqrt(a) * square(b) - reciprocal(-a); }},
      {"remainders", [](V a, V b) { return mod(3 * a, b) * fmod(-3 * b, a); }},
      {"choices",
       [](V a, V b) {
         return maximum(a, b) * minimum(a, b) + clip(a, 0.3, b) * relu(a - b) + where(a > b, a * a, abs(-b));
       }},
      {"exponentials",
       [](V a, V b) {
         return exp(a) * exp2(b) + expm1(a) * log(b) + log2(a) * log10(b) * cbrt(-a) + log1p(a) * logaddexp(a, b);
       }},
      {"angles", [](V a, V b) { return sin(a) * cos(b) + tan(a) * asin(b) + acos(a) * atan(b) + atan2(a, b); }},
      {"hyperbolics", [](V a, V b) { return sinh(a) * cosh(b) + tanh(a) * asinh(b) + acosh(1 + a) * atanh(b); }},
      {"special",
       [](V a, V b) {
         return erf(a) * erfc(b) + erfinv(tanh(a - b)) + lgamma(a) * digamma(1 + b) + softplus(a) * softsign(b) +
                a / (1 + exp(b));
       }},
      {"losses",
       [](V a, V b) {
         return xlogy(a, b) + binary_crossentropy(sigmoid(a), b) + categorical_crossentropy(softmax(a), b);
       }},
      {"labels",
       [](V a, V b) {
         return categorical_crossentropy(softmax(a * b), rows()) + norm(a, {.axis = 0}) * norm(b, {.ord = 3});
       }},
      {"reductions",
       [](V a, V b) {
         return sum(a, {.axis = 0}) * prod(b, {.axis = 1}) + max(a) * min(b, {.axis = 0}) + var(a) * logsumexp(b);
       }},
      {"orders", [](V a, V b) { return cumsum(a, {1}) * sort(b, {0}); }},
      {"views",
       [](V a, V b) {
         return reshape(transpose(a), {-1, 1}) * broadcast_to(flatten(b), {9, 9}) + tile(sum_to(a, {3, 1}), {3, 1});
       }},
      {"joins",
       [](V a, V b) { return square(concatenate({a, ones_like(a), a * b}, {1})) * specify_shape(b, {3, 3})(0, 0); }},
      {"gathers",
       [](V a, V b) { return a(slice(none, none, -1), rows()) * b(rows(), newaxis, rows()) * a[argmax(b[0])]; }},
      {"gathers by value",
       [](V a, V b) { return square(stack({a, b})(slice(), argsort(b[1]), newaxis)) * a(slice(1, 2), argsort(a[0])); }},
      {"scatters",
       [](V a, V b) { return set_subtensor(a[rows()], b) * inc_subtensor(b(slice(), argsort(a[0])), a[1]); }},
      {"scatters apart", [](V a, V b) { return square(inc_subtensor(stack({a, b})(1, slice(), rows()), b)); }},
      {"products",
       [](V a, V b) { return dot(a, b) * dot(b, a[0]) + einsum("ii,jk->kj", {a, b}) + matmul(stack({a, b}), b); }},
      {"triangles", [](V a, V b) { return tril(a) * triu(b, -1) + trace(a * b) * diag(diag(b)); }},
      {"solves",
       [](V a, V b) { return solve(stack({a + eye(3), positive_definite(b)}), b) * inv(positive_definite(a)); }},
      {"triangular solves",
       [](V a, V b) { return solve_triangular(a + 1, b, {.lower = true}) * solve_triangular(b + 1, a[0]); }},
      {"determinants", [](V a, V b) { return det(stack({a, b})) * logabsdet(positive_definite(a)); }},
      {"signs and logarithms", [](V a, V b) { return slogdet(stack({a, b})).sign * slogdet(a * b).logabsdet; }},
      {"masked products", [](V a, V b) { return masked_matmul(a, a > b, b); }},
      {"images",
       [](V a, V b) {
         const Variable image = pad(reshape(stack({a, b}), {1, 2, 3, 3}), {{0, 0}, {0, 0}, {1, 0}, {0, 1}}, {0.5});
         const Variable filter = reshape(stack({b, a}), {2, 1, 3, 3});
         return avg_pool2d(conv2d(image, filter, {.padding = 1, .groups = 2}), {.window = 2, .stride = 1}) *
                conv_transpose2d(max_pool2d(image, {.window = 4}), filter);
       }},
      {"marks",
       [](V a, V b) {
         return assert_that(a, a > 0, "") * zeros_like(b) + cast(a * b, DType::Float64) * grad_clip(b, -1e9, 1e9);
       }},
      {"cholesky", [](V a, V b) { return cholesky(a + 3 * eye(3)) * b; }},
      {"eigh", [](V a, V b) { return eigh(a + diag(arange(3.0))).vectors * eigh(b).values; }},
      {"lu", [](V a, V b) { return lu(a + 3 * eye(3)[rows()] + eye(3)).lower * lu(positive_definite(b)).upper; }},
      {"cho_solve", [](V a, V b) { return cho_solve(a + 1, b) * try_solve(positive_definite(b), a).value; }},
      {"qr",
       [](V a, V b) { return matmul(qr(concatenate({a + eye(3), b})).q, qr(concatenate({b + eye(3), a}, {1})).r); }},
      {"svd",
       [](V a, V b) {
         const Variable spread = diag(2 * arange(1.0, 4.0));
         const SingularDecomposition tall = svd(concatenate({a + spread, b})),
                                     wide = svd(concatenate({b + spread, a}, {1}));
         return matmul(matmul(tall.u * wide.s, tall.vt * wide.u), wide.vt) * tall.s[1];
       }},
      {"least squares",
       [](V a, V b) {
         return lstsq(concatenate({a + eye(3), b}), concatenate({b, a})) * pinv(concatenate({b + eye(3), a}, {1}))[0];
       }},
      {"matrix functions",
       [](V a, V b) { return expm(stack({a, 5 * b})) * 1e-4 + matrix_power(b, 3) * cross(a, b) * kron(a, b)(1, 2); }},
  };
}

Tensor random_tensor(const Shape& shape, unsigned seed) {
  std::mt19937 random(seed);
  Tensor tensor = Tensor::empty(shape);
  for (double& value : tensor.data<double>()) value = 0.2 + 0.6 * std::generate_canonical<double, 53>(random);
  return tensor;
}

/// Every result of the function is the largest gap between two ways of computing the same thing.
void check_gaps(const Outputs& gaps) {
  for (std::size_t i = 0; i < gaps.size(); ++i) {
    CAPTURE(i);
    CHECK(gaps[i].item<double>() < 1e-11);
  }
}

Variable gap(V got, V want) { return max(abs(specify_shape(got, shape(want)) - want)) / (1 + max(abs(want))); }

TEST_CASE("Every op passes verify_grad at first and second order, forward and in reverse") {
  const ScopedConfig reference("mode=FAST_COMPILE");
  const std::vector<Tensor> point{random_tensor({3, 3}, 1), random_tensor({3, 3}, 2)};
  for (const Sample& sample : samples()) {
    INFO(sample.name);
    const auto value = [&](const Variables& x) { return sample.build(x[0], x[1]); };
    CHECK_NOTHROW(verify_grad(value, point));
    CHECK_NOTHROW(verify_grad([&](const Variables& x) { return stack(grad(sum(sin(value(x))), x)); }, point));
    CHECK_NOTHROW(
        verify_grad([&](const Variables& x) { return Rop({value(x)}, x, {x[1], cos(x[0])}).front(); }, point));
  }
}

TEST_CASE("Rop, Lop and both kinds of Jacobian agree, and vectorize gives what a loop does") {
  const ScopedConfig both("mode=Debug");
  const Variable a = dmatrix("a"), b = dmatrix("b"), batch = dtensor3("batch");
  for (const Sample& sample : samples()) {
    INFO(sample.name);
    const Variable y = sample.build(a, b), weights = cos(y), direction = batch[0];
    const Variable forward = jacobian(y, a, {.direction = Direction::Forward});
    const auto looped = [&](V first, V second, bool both_batched) {
      return stack({sample.build(both_batched ? first : a, first), sample.build(both_batched ? second : a, second)});
    };
    const Variables gaps{
        gap(sum(Rop(y, a, direction) * weights), sum(Lop(y, a, weights) * direction)),
        gap(forward, jacobian(y, a, {.direction = Direction::Reverse})),
        gap(tensordot(forward, direction), Rop(y, a, direction)),
        gap(vectorize(y, {{b, batch}}), looped(batch[0], batch[1], false)),
        gap(vectorize(y, {{a, batch}, {b, batch}}), looped(batch[0], batch[1], true)),
    };
    check_gaps(
        function({a, b, batch}, gaps)(random_tensor({3, 3}, 1), random_tensor({3, 3}, 2), random_tensor({2, 3, 3}, 3)));
  }
}

TEST_CASE("Forward mode gives what reverse mode's transpose does on every op, to the second order") {
  const ScopedConfig reference("mode=FAST_COMPILE");
  const Variable a = dmatrix("a"), b = dmatrix("b");
  const Variables wrt{a, b}, directions{cos(b), a * a};
  for (const Sample& sample : samples()) {
    // Under a mask every op takes another way.
    for (const bool is_masked : {false, true}) {
      INFO(sample.name << (is_masked ? ", masked" : ""));
      const Variable plain = sample.build(is_masked ? where(a > 0.5, a, stop_gradient(a)) : a, b);
      const Variable y = is_masked ? where(sin(50 * plain) > 0, plain, 0) : plain;
      const Variables firsts{Rop({y}, wrt, directions)[0], grad(sum(sin(y)), a), grad(sum(sin(y)), b)};
      const Variables forward = Rop(firsts, wrt, directions), reverse = transposed_rop(firsts, wrt, directions);
      Variables gaps{gap(firsts[0], transposed_rop({y}, wrt, directions)[0])};
      for (std::size_t i = 0; i < firsts.size(); ++i) gaps.push_back(gap(forward[i], reverse[i]));
      check_gaps(function({a, b}, gaps)(random_tensor({3, 3}, 1), random_tensor({3, 3}, 2)));
    }
  }
}

TEST_CASE("A Jacobian goes the cheaper way for each call's sizes") {
  IN_EVERY_MODE();
  const Variable p = dvector("p"), t = dvector("t");
  // The dearer way would take 10^10 elements, in either call.
  const Function f = function({p, t}, jacobian(t * sum(square(p)), p));
  constexpr std::int64_t many = 100'000;
  const Tensor tall = f(doubles({1, 2}), counting({many}))[0], wide = f(counting({many}), doubles({1, 2}))[0];
  CHECK(tall.shape() == Shape{many, 2});
  CHECK(tall.at<double>({7, 1}) == 28);
  CHECK(wide.shape() == Shape{2, many});
  CHECK(wide.at<double>({1, 7}) == 28);
  CHECK(f(counting({0}), counting({3}))[0].shape() == Shape{3, 0});
}

TEST_CASE("Derivatives nest") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), cost = x[0] * pow(x[1], 3), v = doubles({1, -1});
  check_values({{x, doubles({2, 3})}}, {{hessian(cost, x), array({{0., 27.}, {27., 36.}})},
                                        {hessian_vector_product(cost, x, v), doubles({-27, -9})},
                                        {jacobian(hessian(cost, x), x)[1], array({{0., 18.}, {18., 12.}})},
                                        {Rop(Rop(cost, x, v), x, v), -18.0},
                                        {Lop({cost, 2 * cost}, x, {1.0, 10.0})[0], doubles({567, 1134})}});
  CHECK_ERROR_HERE(Rop(cost, x, x[0]), TypeError, "the vector for x", "rank");
}

TEST_CASE("vectorize gives per-sample gradients, and refuses what it cannot batch") {
  IN_EVERY_MODE();
  const Shared w = shared(doubles({1, 2}), "w");
  const Variable x = dvector("x"), xs = dmatrix("xs"), each = grad(square(dot(w, x)), w);
  const Function f = function({xs}, vectorize({each, w}, {{x, xs}}));
  CHECK(f(array({{1., 0.}, {1., 1.}}))[0] == array({{2., 0.}, {6., 6.}}));
  CHECK(f(array({{1., 0.}}))[1] == array({{1., 2.}}));
  CHECK(f(counting({0, 2}))[0].shape() == Shape{0, 2});
  CHECK_ERROR(vectorize(x[x > 0], {{x, xs}}), ShapeError, "differ within the batch");
  CHECK_ERROR_HERE(vectorize(each, {{x, x}}), TypeError, "one more axis");
}

TEST_CASE("A user can cut, clip and rewrite a gradient") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), xs = dmatrix("xs"), unused = dscalar("unused");
  const Variable rounded =
      custom_grad(rint(x), {x}, [](const Variables& in, V /*out*/, V g) { return Variables(g * sum(in[0])); });
  check_values({{x, doubles({0.25, 2})}, {xs, array({{1., 2.}, {3., 4.}})}},
               {{grad(sum(x * zero_grad(x)), x), doubles({0.25, 2})},
                {grad(sum(square(grad_clip(x, -1, 1))), x), doubles({0.5, 1})},
                {rounded, doubles({0, 2})},
                {grad(sum(rounded), x), doubles({2.25, 2.25})},
                {Rop(rounded, x, x), doubles({0.5625, 4.5})},
                {grad(sum(vectorize(rounded, {{x, xs}})), xs), array({{3., 3.}, {7., 7.}})}});
  CHECK_FALSE(
      grad(sum(x), unused, {.disconnected_inputs = Policy::Ignore, .undefined_if_disconnected = true}).defined());
}

TEST_CASE("verify_grad names the element whose gradient is wrong") {
  const auto wrong = [](const Variables& x) { return x[0] * stop_gradient(x[0]); };
  CHECK_ERROR_HERE(verify_grad(wrong, {doubles({0, 3})}), GradientError, "element 1 of input 0");
  CHECK_ERROR_HERE(verify_grad(wrong, {floats({0, 3})}), TypeError, "float64");
}

TEST_CASE("clone_replace replaces all at once, and not what a gradient skipped") {
  const Variable x = dscalar("x"), y = dscalar("y"), p = sigmoid(x);
  check_values({{x, 1.0}, {y, 5.0}}, {{clone_replace(x - y, {{x, y}, {y, 2 * x}}), 3.0}});
  CHECK_ERROR_HERE(clone_replace(grad(log(p), x), {{p, y}}), GraphError, "sigmoid(x)");
}

TEST_CASE("value_and_grad lays its parameters out in turn, and changes none") {
  IN_EVERY_MODE();
  const Shared w = shared(floats({0, 0}), "w");
  const Variable b = dscalar("b");
  const ValueAndGrad f = value_and_grad(sum(square(w)) * b, {w, b});
  std::vector<double> gradient(f.size());
  CHECK(f(std::vector<double>{1, 2, 3}, gradient) == 15);
  CHECK(gradient == std::vector<double>{6, 12, 5});
  CHECK(w.get_value() == floats({0, 0}));
  CHECK_ERROR(f(std::vector<double>{1, 2}, gradient), ShapeError, "3 parameters");
}

TEST_CASE("value_and_grad takes data after the gradient") {
  IN_EVERY_MODE();
  const Variable w = dscalar("w"), x = dvector("x"), power = lscalar("power");
  const ValueAndGrad f = value_and_grad(sum(pow(x, power)) * w * w, w, {x, power});
  std::vector<double> gradient(1);
  CHECK(f(std::array{2.0}, gradient, doubles({1, 2}), 2) == 20);
  CHECK(f(std::array{2.0}, gradient, std::vector{1.0, 2.0, 3.0}, 1) == 24);
  CHECK(gradient[0] == 24);
  CHECK_THROWS_AS(f(std::array{2.0}, gradient), TypeError);
}

TEST_CASE("Rop keeps the direction of an output that another output indexes") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), v = dvector("v"), y = inc_subtensor(x[0], 1.0);
  const auto moved = Rop({y, y[1], 2 * x}, x, v);
  check_values({{x, doubles({1, 2})}, {v, doubles({3, 5})}},
               {{moved[0], doubles({3, 5})}, {moved[1], 5.0}, {moved[2], doubles({6, 10})}});
}

}  // namespace
}  // namespace kroton::testing
