// Linear algebra and losses, beyond what the cases hold.

#include "support/helpers.h"

namespace kroton::testing {
namespace {

TEST_CASE("Triangles, diagonals and identities") {
  IN_EVERY_MODE();
  const Variable m = dmatrix("m");
  check_values({{m, array({{1., 2., not_a_number}, {4., 5., 6.}})}},
               {{tril(m), array({{1., 0., 0.}, {4., 5., 0.}})},
                {triu(m, 1)[1], doubles({0, 0, 6})},
                {grad(sum(tril(square(m))), m), array({{2., 0., 0.}, {8., 10., 0.}})},
                {diag(diag(m)), array({{1., 0.}, {0., 5.}})},
                {trace(stack({m, 2 * m})), doubles({6, 12})},
                {eye(shape(m, 0), DType::Int32), array({{1, 0}, {0, 1}})}});
}

TEST_CASE("eigh reads the lower triangle, and its values have a gradient where they are equal") {
  IN_EVERY_MODE();
  const Variable m = dmatrix("m"), identity = dmatrix("identity");
  const auto [values, vectors] = eigh(m);
  const double small = 1 / std::sqrt(5.0);
  check_values({{m, array({{5., not_a_number}, {2., 2.}})}, {identity, array({{1., 0.}, {0., 1.}})}},
               {{values, doubles({1, 6})},
                {vectors, array({{-small, 2 * small}, {2 * small, small}})},
                {grad(sum(eigh(identity).values), identity), array({{1., 0.}, {0., 1.}})}});
}

TEST_CASE("The determinant of a singular matrix has its cofactors as its gradient") {
  IN_EVERY_MODE();
  const Variable m = dtensor3("m");
  check_values({{m, array({{{1., 2.}, {2., 4.}}, {{0., 0.}, {0., 0.}}, {{0., 2.}, {1., 0.}}})}},
               {{det(m), doubles({0, 0, -2})},
                {logabsdet(m), doubles({-infinity, -infinity, std::log(2.0)})},
                {grad(sum(det(m)), m), array({{{4., -2.}, {-2., 1.}}, {{0., 0.}, {0., 0.}}, {{0., -1.}, {-2., 0.}}})}});
}

TEST_CASE("A factorisation serves any size, one that values decide too") {
  IN_EVERY_MODE();
  const Variable m = fmatrix("m"), n = lscalar("n"), corner = m(slice(0, n), slice(0, n));
  const Function f = function({m, n}, {det(corner), solve(corner, corner), cholesky(corner)});
  const Tensor four = (4 * eye(40, DType::Float32)).eval();
  for (const int size : {0, 1, 3, 33}) {
    const Outputs got = f(four, size);
    check_close(got[0], std::pow(4.F, static_cast<float>(size)));
    check_close(got[1], eye(size, DType::Float32).eval());
    check_close(got[2], (2 * eye(size, DType::Float32)).eval());
  }
}

TEST_CASE("A factorisation that fails names its line, and changes nothing") {
  IN_EVERY_MODE();
  const Shared count = shared(doubles({1, 2}), "count");
  const Variable m = dmatrix("m");
  const FunctionOptions counting_calls{.updates = {{count, count + 1}}};
  CHECK_ERROR_HERE(function({m}, inv(m), counting_calls)(Tensor::ones({2, 2})), ValueError, "inv: ", "singular",
                   "m (float64[2, 2])");
  CHECK_ERROR_HERE(function({m}, cholesky(-m), counting_calls)(Tensor::ones({2, 2})), ValueError, "positive definite");
  CHECK_ERROR_HERE(function({m}, det(m), counting_calls)(Tensor::ones({2, 3})), ShapeError, "not square");
  CHECK_ERROR_HERE(det(m[0]), ShapeError, "not a matrix");
  CHECK(count.get_value() == doubles({1, 2}));
}

TEST_CASE("A target of 0 adds nothing, and a NaN is not lost") {
  IN_EVERY_MODE();
  const Variable p = dvector("p"), t = dvector("t"), loss = binary_crossentropy(p, t);
  check_values({{p, doubles({0, 1, 0.5, not_a_number, 1})}, {t, doubles({0, 1, 1, 0, not_a_number})}},
               {{loss, doubles({0, 0, std::log(2.0), not_a_number, not_a_number})},
                {grad(sum(loss), p)[slice(0, 3)], doubles({1, -1, -2})},
                {xlogy(t, p), doubles({0, 0, std::log(0.5), not_a_number, not_a_number})}});
}

TEST_CASE("A label does not count from the end") {
  IN_EVERY_MODE();
  const Variable p = dmatrix("p"), labels = ivector("labels");
  const Function f = function({p, labels}, categorical_crossentropy(p, labels));
  CHECK_ERROR(f(Tensor::ones({2, 3}), array({0, -1})), IndexError, "categorical_crossentropy", "index -1");
  CHECK_ERROR(f(Tensor::ones({2, 3}), array({0})), ShapeError, "categorical_crossentropy");
  CHECK_ERROR_HERE(categorical_crossentropy(Tensor::ones({2, 3}), Tensor::ones({2, 1})), ShapeError, "3 is expected");
}

TEST_CASE("norm takes any positive order") {
  IN_EVERY_MODE();
  const Variable m = lmatrix("m");
  check_values({{m, array<std::int64_t>({{3, -4}, {0, 12}})}},
               {{norm(m), 13.0},
                {norm(m, {.ord = 1, .axis = 0}), doubles({3, 16})},
                {norm(m, {.ord = infinity, .axis = 1}), doubles({4, 12})},
                {norm(m[0], {.ord = 3}), std::cbrt(91.0)},
                {norm(m[slice(0, 0)], {.ord = infinity}), 0.0}});
  CHECK_ERROR_HERE(norm(m, {.ord = 0}), ValueError, "positive");
}

TEST_CASE("norm does not overflow at a high order, and has slope 0 at the origin") {
  IN_EVERY_MODE();
  const Variable x = fvector("x"), origin = dvector("origin");
  check_values({{x, floats({100, 1})}, {origin, doubles({0, 0})}},
               {{norm(x, {.ord = 30}), 100.F},
                {norm(x / 4096, {.ord = 30}), 100.F / 4096},
                {norm(origin / 0), not_a_number},
                {grad(square(norm(origin)) + norm(origin, {.ord = 3}), origin), doubles({0, 0})}});
}

TEST_CASE("A matrix that where did not take adds exactly 0, even if it is singular or NaN") {
  IN_EVERY_MODE();
  const Variable singular = dtensor3("singular"), spoilt = dtensor3("spoilt"), b = dvector("b");
  const auto finite_sum = [](const Variable& x) { return sum(where(isfinite(x), x, 0)); };
  const auto two_matrices = [](double first, double second) { return doubles({first, second}).reshape({2, 1, 1}); };
  const Variable solved = finite_sum(solve(spoilt, b));
  check_values({{singular, two_matrices(2, 0)}, {spoilt, two_matrices(4, not_a_number)}, {b, doubles({2})}},
               {{grad(finite_sum(logabsdet(singular)), singular), two_matrices(0.5, 0)},
                {grad(finite_sum(cholesky(spoilt)), spoilt), two_matrices(0.25, 0)},
                {grad(finite_sum(det(spoilt)), spoilt), two_matrices(1, 0)},
                {grad(solved, b), doubles({0.25})},
                {grad(solved, spoilt), two_matrices(-0.125, 0)},
                {grad(sum(grad(solved, b)), spoilt), two_matrices(-0.0625, 0)}});
}

TEST_CASE("a huge batch of empty matrices takes no time or memory") {
  IN_EVERY_MODE();
  const Variable a = dtensor3("a");
  const Tensor empty = Tensor::zeros({std::int64_t{1} << 46, 0, 0});
  for (const Tensor& result : function({a}, {cholesky(a), solve(a, a)})(empty)) CHECK(result.shape() == empty.shape());
}

TEST_CASE("A determinant and its gradient overflow or underflow only where their values do") {
  IN_EVERY_MODE();
  const Variable d = dvector("d"), a = diag(d);
  const Variable slopes = diagonal(grad(det(a), a));
  check_values({{d, doubles({1e200, -1e200, 1e-300})}},
               {{det(a), -1e100}, {slopes, doubles({-1e-100, 1e-100, -infinity})}});
  check_values({{d, doubles({1e-200, 1e-200, 1e300})}}, {{det(a), 1e-100}, {slopes, doubles({1e100, 1e100, 0})}});
  check_values({{d, doubles({1e200, 1e200, 0})}}, {{det(a), 0.0}, {slopes, doubles({0, 0, infinity})}});
  std::vector<double> halves(60, 0x1p40);
  halves.resize(120, 0x1p-40);
  check_values({{d, doubles(halves)}}, {{det(a), 1.0}, {slopes[0], 0x1p-40}, {slopes[-1], 0x1p40}});
}

TEST_CASE("norm does not overflow at a low order") {
  IN_EVERY_MODE();
  const Variable x = dvector("x");
  check_values({{x, Tensor::full({256}, 0x1p-512)}}, {{log2(norm(x, {.ord = 1.0 / 128})), 512.0}});
}

}  // namespace
}  // namespace kroton::testing
