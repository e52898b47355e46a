// The matrix ops beyond what the cases hold: shared factorisations, reported failures and functions of matrices.

#include <numbers>
#include <regex>

#include "support/helpers.h"
#include "support/listings.h"

namespace kroton::testing {
namespace {

void check_near(const Tensor& got, const Tensor& want, double tolerance, Location where = Location::current()) {
  INFO(place(where) << "got " << got << ", wanted " << want);
  REQUIRE(got.shape() == want.shape());
  const auto is_near = [&](double a, double b) { return std::abs(a - b) <= tolerance; };
  CHECK(std::ranges::equal(got.to_vector<double>(), want.to_vector<double>(), is_near));
}

/// How many kernels of the function have a title that starts so, for square matrices of this side.
std::ptrdiff_t count_kernels(const std::string& title, const List<In>& inputs, const Variables& outputs) {
  const Function f = function(inputs, outputs, {.mode = Mode::FastRun});
  f.compile(std::vector<Shape>(inputs.size(), {20, 20}));
  const std::string listing = debugprint(f);
  UNSCOPED_INFO(listing);
  const std::regex pattern("\\b" + title + " \\[");
  return std::distance(std::sregex_iterator(listing.begin(), listing.end(), pattern), std::sregex_iterator());
}

TEST_CASE("One factorisation serves solves, determinants and their derivatives") {
  const Variable a = dmatrix("a"), b = dmatrix("b");
  const Variable cost = sum(solve(a, b) * solve(a, b * b)) + det(a) * logabsdet(a) + sum(inv(a));
  CHECK(count_kernels("lu", {a, b}, {cost, grad(cost, a), grad(cost, b), Rop(cost, a, b)}) == 1);
  CHECK(count_kernels("eigh", {a}, {svd(a).s, grad(sum(svd(a).u), a)}) == 1);
}

TEST_CASE("A loop factorises a matrix that does not change only once") {
  const Variable a = dmatrix("a"), b = dmatrix("b");
  const Variable last = foldl([&](const Variable& x, const Variable& row) { return solve(a, x + row); }, b, b[0]);
  const std::string listing = listing_after("ordering", {a, b}, last, {{20, 20}, {5, 20}});
  INFO(listing);
  CHECK(listing.find("= lu of") < listing.find("for s"));
}

TEST_CASE("A triangular matrix is not factorised, and a product with an inverse is a solve") {
  const Variable a = dmatrix("a"), b = dmatrix("b"), root = cholesky(a);
  CHECK(count_kernels("lu", {a, b}, {solve(root, b), det(transpose(root)), inv(triu(b)), logabsdet(qr(b).r)}) == 0);
  CHECK(count_kernels("lu", {a}, det(tril(a, 1))) == 1);
  CHECK(count_kernels("product", {a, b}, {dot(inv(a), b), dot(b, inv(a)), dot(inv(a), b[0])}) == 0);

  IN_EVERY_MODE();
  const Variable m = dmatrix("m"), v = dvector("v");
  check_values({{m, array({{2., 1.}, {4., 4.}})}, {v, doubles({4, 8})}},
               {{dot(inv(m), v), doubles({2, 0})},
                {dot(v, inv(m)), doubles({-4, 3})},
                {matmul(stack({m * m, m}), inv(stack({m, m}))), array({{{3., -0.5}, {0., 4.}}, {{1., 0.}, {0., 1.}}})},
                {solve(tril(m), v), doubles({2, 0})},
                {solve(transpose(tril(m)), v), doubles({-2, 2})},
                {det(triu(m)), 8.0},
                {det(tril(set_subtensor(m(1, 0), not_a_number))), not_a_number},
                {det(tril(set_subtensor(m(1, 0), HUGE_VAL))), not_a_number},
                {solve(tril(set_subtensor(m(1, 0), not_a_number)), v), doubles({not_a_number, not_a_number})},
                {grad(det(tril(m)), m), array({{4., 0.}, {0., 2.}})}});
  CHECK_ERROR(function({m, v}, dot(inv(m), v))(Tensor::ones({2, 2}), doubles({1, 2})), ValueError, "singular");
  CHECK_ERROR(function({m}, inv(tril(m)))(array({{1., 1.}, {1., 0.}})), ValueError, "singular");
}

TEST_CASE("An error says which matrix of the batch has failed") {
  IN_EVERY_MODE();
  const Variable a = dtensor3("a");
  for (const std::int64_t side : {3, 40}) {
    for (const std::int64_t bad : {0, 11}) {
      const Variable is_bad = expand_dims(expand_dims(arange(13) >= bad, -1), -1);
      const Tensor batch = where(is_bad, 1.0, eye(side)).eval();
      const std::string position = "position " + std::to_string(bad) + " of the batch";
      CHECK_ERROR_HERE(function({a}, cholesky(a))(batch), ValueError, position, "not positive definite", "operand: a");
      CHECK_ERROR_HERE(function({a}, solve(a, a))(batch), ValueError, position, "singular");
    }
  }
  const Variable m = dmatrix("m");
  CHECK_ERROR_HERE(function({m}, inv(m))(array({{1., 2.}, {3., 6.}})), ValueError, "the matrix is singular");
}

TEST_CASE("The forms that do not throw report each matrix, and the others keep their derivatives") {
  IN_EVERY_MODE();
  const Variable a = dtensor3("a"), b = dvector("b");
  const Attempt root = try_cholesky(a), x = try_solve(a, b);
  const auto accepted = [](const Attempt& attempt, int rank) {
    return sum(where(reshape(attempt.ok, rank == 2 ? Extents{-1, 1, 1} : Extents{-1, 1}), attempt.value, 0));
  };
  const auto column = [](const std::vector<double>& values) { return doubles(values).reshape({4, 1, 1}); };
  const double nan = not_a_number;
  check_values({{a, column({4, 0, -1, nan})}, {b, doubles({2})}},
               {{root.ok, bools({1, 0, 0, 0})},
                {root.value, column({2, nan, nan, nan})},
                {grad(accepted(root, 2), a), column({0.25, 0, 0, 0})},
                {grad(sum(root.value), a), column({0.25, nan, nan, nan})},
                {x.ok, bools({1, 0, 1, 0})},
                {x.value, doubles({0.5, nan, -2, nan}).reshape({4, 1})},
                {grad(accepted(x, 1), a), column({-0.125, 0, -2, 0})},
                {grad(accepted(x, 1), b), doubles({-0.75})}});
}

TEST_CASE("A loop can add damping until a matrix is positive definite") {
  IN_EVERY_MODE();
  const Variable a = dmatrix("a");
  const auto damp = [&](const ScanStep& at) {
    const Variable damping = 2 * at.states[0];
    return StepResults{.next = damping, .until = try_cholesky(a + damping * eye(2)).ok};
  };
  check_values({{a, array({{1., 6.}, {6., 1.}})}}, {{scan({.states = {0.5}, .steps = 50}, damp).last[0], 8.0}});
}

TEST_CASE("The determinant has derivatives of every order at singular and badly scaled matrices") {
  IN_EVERY_MODE();
  const Variable m = dmatrix("m"), t = dscalar("t");
  // det(m + t I) is the characteristic polynomial, t^3 + 15 t^2 - 18 t.
  const Variable first = grad(det(m + t * eye(3)), t), second = grad(first, t);
  const Function f = function({m, t}, stack({first, second, grad(second, t), Rop(second, t, 1.0)}));
  check_near(f(array({{1., 2., 3.}, {4., 5., 6.}, {7., 8., 9.}}), 0.0)[0], doubles({-18, 30, 6, 6}), 1e-12);
  check_near(f(Tensor::zeros({3, 3}), 0.0)[0], doubles({0, 0, 6, 6}), 0);
  check_near(f(array({{0., 1e200, 0.}, {1e-200, 0., 0.}, {0., 0., 2.}}), 0.0)[0], doubles({-1, 4, 6, 6}), 1e-14);
}

TEST_CASE("lu gives the order of the rows and both factors") {
  IN_EVERY_MODE();
  const Variable m = dmatrix("m"), singular = dmatrix("singular");
  const LuFactors factors = lu(m);
  check_values({{m, array({{1., 2., 3.}, {2., 2., 2.}, {4., 0., 8.}})}, {singular, Tensor::zeros({2, 2})}},
               {{factors.order, integers({2, 1, 0})},
                {factors.lower, array({{1., 0., 0.}, {0.5, 1., 0.}, {0.25, 1., 1.}})},
                {factors.upper, array({{4., 0., 8.}, {0., 2., -2.}, {0., 0., 3.}})},
                {lu(singular).lower, array({{1., 0.}, {0., 1.}})}});
}

TEST_CASE("matrix_power multiplies, and inverts for a negative exponent") {
  IN_EVERY_MODE();
  const Variable m = lmatrix("m");
  check_values({{m, array<std::int64_t>({{1, 1}, {1, 0}})}},
               {{matrix_power(m, 11), array<std::int64_t>({{144, 89}, {89, 55}})},
                {matrix_power(stack({m, m}), 0)[1], array<std::int64_t>({{1, 0}, {0, 1}})},
                {matrix_power(m, -3), array({{-1., 2.}, {2., -3.}})}});
  CHECK_ERROR_HERE(function({m}, matrix_power(m, 1))(counting({2, 3}, DType::Int64)), ShapeError, "not square");
}

TEST_CASE("Factorisations keep their digits at the ends of the dtype's range") {
  IN_EVERY_MODE();
  const Variable m = dmatrix("m"), scale = dscalar("scale"), a = m * scale;
  const Function f = function({m, scale}, {eigh(a).values / scale, svd(a).s / scale, qr(a).r / scale, pinv(a) * scale});
  for (const double factor : {1e300, 1e-300}) {
    const Outputs got = f(array({{3., 4.}, {4., -3.}}), factor);
    check_near(got[0], doubles({-5, 5}), 1e-14);
    check_near(got[1], doubles({5, 5}), 1e-14);
    check_near(got[2], array({{5., 0.}, {0., 5.}}), 1e-14);
    check_near(got[3], array({{0.12, 0.16}, {0.16, -0.12}}), 1e-15);
  }
}

TEST_CASE("The gradient of lstsq is right at the ends of the dtype's range") {
  IN_EVERY_MODE();
  const Variable m = dmatrix("m"), scale = dscalar("scale");
  const Function f = function({m, scale}, grad(sum(lstsq(m * scale, ones({2}, DType::Float64) * scale)), m));
  for (const double factor : {1.0, 1e200, 1e-200})
    check_near(f(array({{1.}, {2.}}), factor)[0], array({{-0.04}, {-0.28}}), 1e-15);
}

TEST_CASE("The derivatives of lstsq lose only the digits of the condition number where the equations hold") {
  IN_EVERY_MODE();
  const Variable m = dmatrix("m"), b = dvector("b");
  const Variable weights = cos(constant(counting({6, 3})));
  const auto derivatives = [&](DType dtype) {
    const Variable x = cast(lstsq(cast(m, dtype), cast(b, dtype), {.cutoff = 0}), DType::Float64);
    return concatenate({flatten(grad(sum(x * x), m)), Rop(x, m, weights)});
  };
  const Function f = function({m, b}, {derivatives(DType::Float32), derivatives(DType::Float64)});
  // Hilbert's pattern in whole numbers, with a condition number of about 5,000. Both dtypes hold the sides exactly.
  const Variable tall = floor(20000.0 / (expand_dims(arange(6), 1) + arange(3) + 7));
  const Outputs got = f(tall.eval(), dot(tall, constant(doubles({1, -2, 3}))).eval());
  check_near(got[0], got[1], 5e-3 * max(abs(constant(got[1]))).eval().item<double>());
}

TEST_CASE("The derivatives of lstsq are those of the pseudoinverse at any shape and rank") {
  IN_EVERY_MODE();
  const Variable left = dmatrix("left"), right = dmatrix("right"), a = dot(left, right), b = cos(a(ellipsis, 0));
  const auto derivatives = [&](const Variable& x) {
    const Variable slopes = grad(sum(sin(x)), right);
    return concatenate({flatten(slopes), Rop(x, right, sin(right)), flatten(grad(sum(slopes * slopes), left))});
  };
  const Function f = function({left, right}, {derivatives(lstsq(a, b)), derivatives(dot(pinv(a), b))});
  const auto filled = [](const Shape& shape) { return sin(square(constant(counting(shape)) + 1)).eval(); };
  for (const auto& [rows, rank, columns] : {std::tuple{5, 3, 3}, {3, 3, 5}, {5, 2, 4}}) {
    const Outputs got = f(filled({rows, rank}), filled({rank, columns}));
    check_near(got[0], got[1], 1e-10 * max(abs(constant(got[1]))).eval().item<double>());
  }
}

TEST_CASE("A cutoff decides which singular values count as 0") {
  IN_EVERY_MODE();
  const Variable m = dmatrix("m"), tiny = dmatrix("tiny");
  check_values({{m, array({{4., 0.}, {0., 1.}})}, {tiny, array({{1., 0.}, {0., 0x1p-60}})}},
               {{pinv(m, {.cutoff = 0.5}), array({{0.25, 0.}, {0., 0.}})},
                {lstsq(tiny, diagonal(tiny)), doubles({1, 0})},
                {lstsq(tiny, diagonal(tiny), {.cutoff = 0}), doubles({1, 1})}});
  CHECK_ERROR(pinv(m, {.cutoff = -1}), ValueError, "cutoff");
}

TEST_CASE("expm keeps a slow rate beside a fast one") {
  IN_EVERY_MODE();
  const Variable m = dmatrix("m");
  const Function f = function({m}, {expm(m), cast(expm(cast(m, DType::Float32)), DType::Float64)});
  const double e = std::numbers::e;
  for (const int result : {0, 1}) {
    const double tolerance = result == 0 ? 1e-14 : 1e-5;
    check_near(f(array({{-1e17, 0.}, {0., -1.}}))[result], array({{0., 0.}, {0., 1 / e}}), tolerance);
    check_near(f(array({{-1e9, 1e9}, {0., -1.}}))[result], array({{0., 1e9 / (1e9 - 1) / e}, {0., 1 / e}}), tolerance);
    const Variable sheared = constant(f(array({{1., 1e8}, {0., -1.}}))[result]);
    check_near((sheared / constant(array({{e, 1e8 * std::sinh(1.0)}, {1., 1 / e}}))).eval(),
               array({{1., 1.}, {0., 1.}}), tolerance);
    check_near(log(constant(f(array({{-40.}}))[result])).eval(), array({{-40.}}), 40 * tolerance);
  }
}

TEST_CASE("expm of a full matrix errs by less than one rounding of its diagonal would cause") {
  IN_EVERY_MODE();
  const Variable m = fmatrix("m");
  const Function f = function({m}, expm(m));
  for (const float rate : {1e2F, 1e3F, 1e4F, 1e5F, 1e6F, 1e7F}) {
    // Adding d to the diagonal multiplies the exponential by exp(d).
    const double by_rounding = 0.5 * std::expm1(rate * std::numeric_limits<float>::epsilon());
    CAPTURE(rate);
    check_near(f(array({{-rate, rate}, {rate, -rate}}))[0], array({{0.5, 0.5}, {0.5, 0.5}}), by_rounding);
  }
}

TEST_CASE("Debug mode accepts any of the factors that are not unique") {
  const Variable m = dmatrix("m"), column = arange(6), row = expand_dims(column, 1);
  const SingularDecomposition d = svd(m);
  const Function f = function({m}, {d.s, d.u, d.vt, eigh(m).vectors, qr(m).q}, {.mode = Mode::Debug});
  for (const Variable& pattern : {row + column == 5, row + 1 == column, row + column >= 0, row >= column && column > 0})
    CHECK_NOTHROW(f(cast(pattern, DType::Float64).eval()));
}

TEST_CASE("A large matrix with a NaN gives NaN, and one of low rank has its pseudoinverse") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), a = expand_dims(x, 1) * x;
  const Function f = function({x}, {eigh(a).values, svd(a).s, qr(a).r(-1, -1), pinv(a) * square(dot(x, x)) - a});
  Tensor elements = sin(arange(70.0)).eval();
  check_near(f(elements)[3], Tensor::zeros({70, 70}), 1e-12);
  elements.data<double>()[5] = not_a_number;
  for (const Tensor& result : f(elements))
    CHECK(std::ranges::all_of(result.data<double>(), [](double value) { return std::isnan(value); }));
}

TEST_CASE("A function of a symmetric matrix has right derivatives where eigenvalues repeat or nearly do") {
  IN_EVERY_MODE();
  const Variable m = dmatrix("m"), rate = dscalar("rate"), symmetric = m + transpose(m);
  const Variable weights = cos(constant(counting({3, 3})));
  const auto derivatives = [&](const Variable& y) {
    const Variable cost = sum(y * weights), slopes = grad(cost, m);
    return concatenate({flatten(y), flatten(slopes), flatten(Rop(y, m, weights)), flatten(hessian(cost, m)),
                        flatten(Rop(Rop(y, m, weights), m, weights)), flatten(grad(grad(cost, rate), m)),
                        flatten(grad(sum(slopes * weights), rate))});
  };
  const Variable by_spectrum = symmetric_function(symmetric, [&](const Variable& x) { return exp(rate * x); });
  const Function f = function({m, rate}, {derivatives(by_spectrum), derivatives(expm(rate * symmetric))});
  const Variable turn = qr(weights + eye(3)).q;
  for (const double gap : {0.0, 1e-15, 1e-9, 1e-6, 1e-4, 1e-3, 0.01, 0.1}) {
    for (const double third : {0.5 + 3 * gap, -0.25}) {
      CAPTURE(gap, third);
      const Tensor matrix = dot(turn * constant(doubles({0.5, 0.5 + gap, third})), transpose(turn)).eval();
      const Outputs got = f(matrix, 0.75);
      check_near(got[0], got[1], 1e-11);
    }
  }
  const Variable second = grad(sum(grad(sum(by_spectrum), m)), m);
  CHECK_ERROR(grad(sum(second), m), GradientError, "first and second derivatives");
}

TEST_CASE("A function of a symmetric matrix has right derivatives though the function cancels or jumps") {
  IN_EVERY_MODE();
  const Variable m = dmatrix("m");
  const auto derivatives = [&](const std::function<Variable(const Variable&)>& f) {
    const Variable slope = grad(symmetric_function(m, f)(1, 0), m)(1, 0);
    return stack({slope, grad(slope, m)(0, 0)});
  };
  const Function biot = function({m}, derivatives([](const Variable& x) { return sqrt(1 + 2 * x) - 1; }));
  for (const double gap : {0.0, 1e-18, 1e-12, 1e-9})
    check_near(biot(array({{1e-4, 0.}, {0., 1e-4 + gap}}))[0],
               doubles({std::pow(1.0002, -0.5), -0.5 * std::pow(1.0002, -1.5)}), 1e-8);
  const Function step = function({m}, derivatives([](const Variable& x) { return tanh(1e3 * x); }));
  check_near(step(array({{-1., 0.}, {0., 1.}}))[0], doubles({1, 0.5}), 1e-14);
  for (const Shape& shape : {Shape{3, 1}, Shape{1, 3}, Shape{2, 3}})
    CHECK_ERROR(function({m}, symmetric_sqrt(m))(Tensor::ones(shape)), ShapeError, "not square");
}

TEST_CASE("The second derivative of a function of a batch of matrices keeps its digits at every gap") {
  IN_EVERY_MODE();
  // The logarithm of a matrix inverts its exponential, so this is linear in m.
  const Variable m = dtensor3("m"), rates = dmatrix("rates"), symmetric = m + matrix_transpose(m);
  const Variable logarithms =
      symmetric_function(expm(symmetric), [&](const Variable& x) { return log(x * rates) - log(rates); });
  const Variable slopes = grad(sum(logarithms * cos(constant(counting({3, 3})))), m);
  const Function f = function({m, rates}, grad(sum(sin(slopes + 1)), m));
  const Variable gaps = expand_dims(expand_dims(pow(10.0, -arange(24) / 2.0), 1), 1);
  const Tensor batch = (eye(3) * constant(doubles({0, 1, 2.5})) * gaps / 2).eval();
  check_near(f(batch, (gaps(slice(), 0) + 1).eval())[0], Tensor::zeros({24, 3, 3}), 1e-11);
}

TEST_CASE("An elastic energy has its stiffness at rest, and a square root takes a singular matrix") {
  IN_EVERY_MODE();
  const Variable f = dmatrix("f"), singular = dmatrix("singular");
  // Hencky's energy. Near rest the strain is the symmetric part of the displacement.
  const Variable energy = sum(square(symmetric_log(dot(transpose(f), f)) / 2));
  const Outputs got =
      function({f, singular}, {grad(energy, f), reshape(hessian(energy, f), {4, 4}), symmetric_sqrt(singular)})(
          eye(2).eval(), array({{0.36, 0.48}, {0.48, 0.64}}));
  check_near(got[0], Tensor::zeros({2, 2}), 1e-15);
  check_near(got[1], array({{2., 0., 0., 0.}, {0., 1., 1., 0.}, {0., 1., 1., 0.}, {0., 0., 0., 2.}}), 1e-14);
  check_near(got[2], array({{0.36, 0.48}, {0.48, 0.64}}), 1e-8);
  CHECK(std::isnan(symmetric_sqrt(-eye(1)).eval().item<double>()));
}

TEST_CASE("The first derivative of a function of a matrix needs no table of all triples") {
  const Variable a = dmatrix("a");
  const std::string listing = listing_after("ordering", {a}, grad(sum(symmetric_sqrt(a) * a), a), {{50, 50}});
  INFO(listing);
  CHECK_FALSE(std::regex_search(listing, std::regex("(map|reduce).* < 50.* < 50.* < 50")));
}

TEST_CASE("A very tall float32 matrix keeps a small singular value, and still loses one that is only rounding") {
  IN_EVERY_MODE();
  const Variable t = fvector("t"), ones = ones_like(t), b = 3 + 2 * t;
  // The first matrix has a condition number of about 300.
  const Function f =
      function({t}, {lstsq(stack({ones, t}, {.axis = 1}), b), lstsq(stack({ones, t, ones + t}, {.axis = 1}), b)});
  const Outputs got = f((constant(counting({100'000})) / 8e6).eval().astype(DType::Float32));
  check_near(got[0], floats({3, 2}), 1e-3);
  check_near(got[1], array({4 / 3.F, 1 / 3.F, 5 / 3.F}), 1e-3);
}

}  // namespace
}  // namespace kroton::testing
