// Ops that Kroton composes keep their digits over the whole range of a dtype, in value and in slope.

#include <kroton/nn.h>

#include <random>

#include "support/exact.h"
#include "support/near.h"

namespace kroton::testing {
namespace {

/// Rows of 40 elements: of every magnitude, each about 0, far from 0, constant, and constant but for one element.
std::vector<Tensor> awkward_rows(DType dtype) {
  const FloatLimits limits(dtype);
  std::mt19937_64 random(1);
  std::uniform_real_distribution<double> uniform(-1, 1);
  std::vector<Tensor> rows;
  const auto add = [&](const std::function<double(int)>& element) {
    std::vector<double> values;
    for (int i = 0; i < 40; ++i) values.push_back(element(i));
    rows.push_back(doubles(values).astype(dtype));
  };
  for (const double power : {-0.97, -0.8, -0.55, -0.3, 0.0, 0.15, 0.49, 0.52, 0.8, 1.0}) {
    const double size = 0.9 * std::pow(limits.largest, power);
    add([&](int) { return size * uniform(random); });
    add([&](int) { return size * (1 + 20 * limits.epsilon * uniform(random)); });
    add([&](int) { return -size; });
    add([&](int i) { return size * (i == 7 ? 1 + 2 * limits.epsilon : 1); });
    add([&](int i) { return i == 0 ? size : -size; });
  }
  return rows;
}

/// Differences from the first element are exact, which leaves the mean's rounding nothing to spoil.
Exacts exact_deviations(Exacts x) {
  const Exact first = x.front();
  for (Exact& element : x) element -= first;
  const Exact centre = std::reduce(x.begin(), x.end()) / std::ssize(x);
  for (Exact& element : x) element -= centre;
  return x;
}

Exact exact_dot(const Exacts& a, const Exacts& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0L); }

Exacts times(Exacts values, Exact factor) {
  for (Exact& value : values) value *= factor;
  return values;
}

#define IN_EVERY_MODE_AND_DTYPE() \
  IN_EVERY_MODE();                \
  const DType dtype = GENERATE(DType::Float32, DType::Float64)

TEST_CASE("mean, var and std keep their digits, whatever the magnitude and the spread") {
  IN_EVERY_MODE_AND_DTYPE();
  const Variable x = vector("x", dtype), variance = var(x, {.ddof = 1}), deviation = kroton::std(x);
  const Function f =
      function({x}, {mean(x), grad(mean(x), x), variance, grad(variance, x), deviation, grad(deviation, x)});
  for (const Tensor& row : awkward_rows(dtype)) {
    INFO(row);
    const Exacts elements = exacts(row), d = exact_deviations(elements);
    const Exact squares = exact_dot(d, d), root = std::sqrt(squares / 40);
    const Exacts of_variance = times(d, 2.0L / 39), of_deviation = times(d, root == 0 ? 0 : 1 / (40 * root));
    const Outputs got = f(row);
    check_digits(got[0], {std::reduce(elements.begin(), elements.end()) / 40}, 4, largest_magnitude(elements));
    check_digits(got[1], Exacts(40, 1.0L / 40), 1);
    check_digits(got[2], {squares / 39}, 8);
    check_digits(got[3], of_variance, 8, largest_magnitude(of_variance));
    check_digits(got[4], {root}, 8);
    check_digits(got[5], of_deviation, 8, largest_magnitude(of_deviation));
  }
}

TEST_CASE("A norm of any order keeps its digits, whatever the magnitude") {
  IN_EVERY_MODE_AND_DTYPE();
  const double order = GENERATE(0.5, 1.0, 1.5, 2.0, 3.0, 12.0);
  const Variable x = vector("x", dtype), length = norm(x, {.ord = order});
  const Function f = function({x}, {length, grad(length, x)});
  for (const Tensor& row : awkward_rows(dtype)) {
    INFO("order " << order << " of " << row);
    Exact total = 0;
    for (const Exact element : exacts(row)) total += std::pow(std::abs(element), order);
    const Exact want = std::pow(total, 1.0L / order);
    Exacts slopes = exacts(row);
    for (Exact& slope : slopes) slope = std::copysign(std::pow(std::abs(slope) / want, order - 1), slope);
    const Outputs got = f(row);
    check_digits(got[0], {want}, 8);
    check_digits(got[1], slopes, 8 + order);
  }
}

TEST_CASE("A cotangent as extreme as a norm or a deviation itself gets through") {
  IN_EVERY_MODE();
  const Variable x = fvector("x");
  for (const double size : {0x1p-100, 0x1p100}) {
    check_values({{x, floats({3 * size, -4 * size})}},
                 {{grad(square(norm(x)), x), floats({6 * size, -8 * size})},
                  {grad(log(norm(x)), x), floats({0.12 / size, -0.16 / size})},
                  {grad(square(kroton::std(x)), x), floats({3.5 * size, -3.5 * size})},
                  {Rop(norm(x), x, x), static_cast<float>(5 * size)}});
  }
}

TEST_CASE("Norms and deviations have slope 0 where they are 0, and pass on what is not finite") {
  IN_EVERY_MODE();
  const Variable zero = dvector("zero"), flat = dvector("flat"), odd = dmatrix("odd");
  std::vector<Expected> rows{
      {grad(kroton::std(flat), flat), doubles({0, 0, 0})},
      {grad(kroton::std(flat[slice(0, 1)]), flat), doubles({0, 0, 0})},
      {hessian(var(flat), flat)[0], doubles({4.0 / 9, -2.0 / 9, -2.0 / 9})},
      {grad(sum(nn::clip_by_norm({zero}, 1)[0]), zero), doubles({1, 1})},
      {grad(sum(nn::clip_by_norm({cast(zero, DType::Float32)}, 1)[0]), zero), doubles({1, 1})},
      {grad(nn::global_norm({zero, cast(zero, DType::Float32)}), zero), doubles({0, 0})},
      {mean(odd, {.axis = 1}), doubles({infinity, not_a_number})},
      {kroton::std(odd, {.axis = 1}), doubles({not_a_number, not_a_number})},
      {var(flat[flat < 0]), not_a_number},
      {var(flat[flat > 0]), 0.0},
  };
  for (const double order : {0.5, 1.5, 2.0, 3.0}) {
    rows.emplace_back(grad(norm(zero, {.ord = order}), zero), doubles({0, 0}));
    rows.emplace_back(hessian(norm(zero, {.ord = order}), zero)[0], doubles({0, 0}));
    rows.emplace_back(grad(norm(zero + doubles({0, 2}), {.ord = order}), zero), doubles({0, 1}));
    rows.emplace_back(norm(odd, {.ord = order, .axis = 1}), doubles({infinity, not_a_number}));
    rows.emplace_back(norm(flat[flat < 0], {.ord = order}), 0.0);
  }
  check_values(
      {{zero, doubles({0, 0})}, {flat, doubles({0.1, 0.1, 0.1})}, {odd, array({{1.0, infinity}, {1.0, not_a_number}})}},
      rows);
}

TEST_CASE("Slopes in closed form have the derivatives of the definitions, to the third order") {
  nn::Initializer init(2, DType::Float64);
  const Shared x = shared(init.normal({3, 4, 2}), "x");
  const ReduceOptions kept{{0, 2}, true};
  const Variable centred = x - mean(x, kept), variance = mean(square(centred), kept);
  const std::vector<std::pair<Variable, Variable>> pairs{
      {var(x, {{0, 2}, true}), variance},
      {kroton::std(x, {.axis = {0, 2}}), flatten(sqrt(variance))},
      {standardize(x, {.axis = {0, 2}, .epsilon = 0.25}), centred / sqrt(variance + 0.25)},
      {norm(x, {.axis = 1}), sqrt(sum(square(x), {.axis = 1}))},
      {norm(x, {.ord = 4}), pow(sum(pow(x, 4)), 0.25)},
  };
  const ScopedConfig quick("mode=FAST_COMPILE");
  for (auto [got, want] : pairs) {
    for (int order = 0; order <= 3; ++order) {
      check_near(got.eval(), want.eval(), 1e-12);
      check_near(Rop(got, x, cos(x)).eval(), Rop(want, x, cos(x)).eval(), 1e-11);
      const Tensor weights = init.normal(want.eval().shape(), 3);
      got = grad(sum(got * weights), x);
      want = grad(sum(want * weights), x);
    }
  }
  CHECK_ERROR_HERE(standardize(x, {.epsilon = -1}), ValueError, "standardize: epsilon is -1");
}

TEST_CASE("Layer norm, batch norm and standardize keep their digits, whatever the magnitude and the spread") {
  IN_EVERY_MODE_AND_DTYPE();
  nn::Initializer init(3, dtype);
  const Variable x = vector("x", dtype);
  const Tensor cotangent = init.normal({40});
  const std::vector<std::pair<Variable, Exact>> outputs_and_epsilons{
      {nn::LayerNorm(init, 40)(x), 1e-5},
      {flatten(nn::BatchNorm(init, 1)(expand_dims(x, 1), nn::training)), 1e-5},
      {standardize(x, {.epsilon = 1e-74}), 1e-74},
  };
  for (const auto& [y, epsilon] : outputs_and_epsilons) {
    const Function f = function({x}, {y, grad(sum(y * cotangent), x)});
    for (const Tensor& row : awkward_rows(dtype)) {
      INFO(y.node().origin().operation << " of " << row);
      const Exacts d = exact_deviations(exacts(row));
      const Exact root = std::sqrt(exact_dot(d, d) / 40 + epsilon);
      const Exacts want = times(d, 1 / root);
      Exacts slopes = exact_deviations(exacts(cotangent));
      const Exact along = exact_dot(slopes, want) / 40;
      for (int i = 0; i < 40; ++i) slopes[i] = (slopes[i] - along * want[i]) / root;
      const Outputs got = f(row);
      check_digits(got[0], want, 64, largest_magnitude(want));
      check_digits(got[1], slopes, 64, largest_magnitude(slopes));
    }
  }
}

TEST_CASE("Forward mode keeps the digits of what is scaled, at both ends of the range") {
  IN_EVERY_MODE_AND_DTYPE();
  const Variable x = vector("x", dtype);
  // None of these changes with the size of x, so its Jacobian goes as 1 / size.
  for (const Variable& y : {standardize(x), grad(kroton::std(x), x), grad(norm(x), x)}) {
    const Function f = function({x}, jacobian(y, x, {Direction::Forward}));
    const Exacts at_one = exacts(f(doubles({1, 2, 4}).astype(dtype))[0]);
    for (const double power : {-0.97, -0.9, 0.9, 0.96}) {
      const double size = std::exp2(std::round(power * std::log2(FloatLimits(dtype).largest)));
      const Exacts want = times(at_one, 1 / static_cast<Exact>(size));
      INFO(y.node().origin().operation << " at " << size);
      check_digits(f(doubles({size, 2 * size, 4 * size}).astype(dtype))[0], want, 64, largest_magnitude(want));
    }
  }
}

TEST_CASE("Layer norm of long constant rows is its bias") {
  nn::Initializer init;
  const Variable levels = 1e5 + 317.3 * cast(arange(200), DType::Float32);
  CHECK(max(abs(nn::LayerNorm(init, 768)(outer(levels, ones({768}, DType::Float32))))).eval() == Tensor(0.F));
}

TEST_CASE("Batch norm keeps its digits in its running statistics, and when it evaluates by them") {
  IN_EVERY_MODE();
  nn::Initializer init;
  const nn::BatchNorm norm(init, 2, {.momentum = 1});
  const Variable x = fmatrix("x");
  const Tensor batch = floats({3e6 - 3, 1.5e19, 3e6, 0, 3e6 + 3, -1.5e19}).reshape({3, 2});
  function({x}, norm(x, nn::training))(batch);
  check_digits(norm.running_mean.get_value(), {3e6, 0}, 2);
  check_digits(norm.running_var.get_value(), {9, 2.25e38}, 4);
  const Exact unit = 3 / std::sqrt(9 + 1e-5L);
  check_digits(function({x}, norm(x, nn::evaluation))(batch)[0], {-unit, 1, 0, 0, unit, -1}, 4);
}

TEST_CASE("softmax and its kin keep their digits beside a class that is nearly certain") {
  IN_EVERY_MODE_AND_DTYPE();
  const Variable x = vector("x", dtype), loss = nn::cross_entropy(x, 1);
  const Function f = function({x}, {logsumexp(x), grad(logsumexp(x), x), log_softmax(x), loss, grad(loss, x),
                                    grad(softmax(x)[1], x), Rop(softmax(x), x, cast(doubles({0, 1, 0}), dtype))});
  for (const double gap : {0.0, 0.5, 3.0, 10.0, 17.0, 40.0, 80.0}) {
    INFO("gap " << gap);
    const Exact left = std::exp(-Exact{gap}), right = std::exp(-gap - 1.0L), total = 1 + left + right;
    const Exact log_total = std::log1p(left + right);
    const Exacts of_loss = times({left, -left - right, right}, 1 / total);
    const Outputs got = f(doubles({-gap, 0, -gap - 1}).astype(dtype));
    check_digits(got[0], {log_total}, 8);
    check_digits(got[1], times({left, 1, right}, 1 / total), 8);
    check_digits(got[2], {-gap - log_total, -log_total, -gap - 1 - log_total}, 8);
    check_digits(got[3], {log_total}, 8);
    for (const int i : {4, 5, 6}) check_digits(got[i], times(of_loss, i == 4 ? 1 : -1 / total), 8);
  }
}

TEST_CASE("A mean of losses is finite where their sum, or one square, is not") {
  IN_EVERY_MODE();
  const Variable x = fvector("x"), zeros = zeros_like(x), spike = x * floats({0x1p-63, 0, 0, 0});
  const nn::LossOptions masked{.mask = bools({1, 1, 0, 1})};
  check_values({{x, floats({0x1p127, 0x1p127, 0x1p127, 0x1p127})}},
               {{nn::l1_loss(x, zeros), 0x1p127F},
                {nn::l1_loss(x, zeros, masked), 0x1p127F},
                {nn::huber_loss(x, zeros), 0x1p127F},
                {nn::binary_cross_entropy_with_logits(x, zeros), 0x1p127F},
                {nn::mse_loss(spike, zeros), 0x1p126F},
                {grad(nn::mse_loss(spike, zeros), spike), floats({0x1p63, 0, 0, 0})},
                {flatten(avg_pool2d(reshape(x, {2, 2}), {.window = 2, .stride = 2})), floats({0x1p127})}});
}

TEST_CASE("Clipping by norm keeps its digits, whatever the magnitude") {
  IN_EVERY_MODE_AND_DTYPE();
  const Variable x = vector("x", dtype), clipped = nn::clip_by_norm({x, 2 * x}, 1e-3)[0];
  const Function f = function({x}, {nn::global_norm({x, 2 * x}), clipped, grad(clipped[0], x)});
  for (const double power : {-0.9, -0.3, 0.0, 0.6, 0.96}) {
    const Tensor point = (std::pow(FloatLimits(dtype).largest, power) * constant(doubles({3, 4}))).eval().astype(dtype);
    INFO(point);
    const Exacts at = exacts(point);
    const Exact length = std::sqrt(5 * exact_dot(at, at)), factor = std::min(1e-3L / (length + 1e-6L), 1.0L);
    const Exact bend = factor < 1 ? 5 * at[0] / length / (length + 1e-6L) : 0;
    const Outputs got = f(point);
    check_digits(got[0], {length}, 4);
    check_digits(got[1], times(at, factor), 4);
    check_digits(got[2], times({1 - bend * at[0], -bend * at[1]}, factor), 16);
  }
}

TEST_CASE("Clipping by norm holds where the norm itself overflows") {
  IN_EVERY_MODE();
  const Variable x = dvector("x");
  check_values({{x, doubles({1.2e308, -1.6e308})}}, {{nn::clip_by_norm({x}, 1)[0], doubles({0.6, -0.8})}});
}

TEST_CASE("straight_through has one operand's value and the other's derivatives") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), y = straight_through(rint(x), pow(x, 3));
  check_values({{x, doubles({0.25, 2})}}, {{y, doubles({0, 2})},
                                           {grad(sum(y), x), doubles({0.1875, 12})},
                                           {grad(sum(grad(sum(y), x)), x), doubles({1.5, 12})},
                                           {straight_through(x, 1 / (x - 2)), doubles({0.25, 2})},
                                           {grad(sum(straight_through(1, x)), x), doubles({1, 1})},
                                           {grad(sum(straight_through(x, x[0])), x), doubles({2, 0})}});
}

}  // namespace
}  // namespace kroton::testing
