// What the conformance cases leave out of the elementwise, reducing and shaping ops.

#include "support/helpers.h"

namespace kroton::testing {
namespace {

TEST_CASE("round takes halves away from zero, and rint to even") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), y = fvector("y");
  const double below_half = std::nextafter(0.5, 0);
  const double large_odd = 4503599627370497;  // 2^52 + 1, to which 0.5 cannot be added.
  check_values({{x, doubles({-2.5, -0.5, 0.5, 1.5, 2.5, below_half, large_odd, infinity, not_a_number})},
                {y, floats({-2.5, 0.5, std::nextafter(0.5F, 0.F), 8388609})}},
               {
                   {round(x), doubles({-3, -1, 1, 2, 3, 0, large_odd, infinity, not_a_number})},
                   {rint(x), doubles({-2, 0, 0, 2, 2, 0, large_odd, infinity, not_a_number})},
                   {round(y), floats({-3, 1, 0, 8388609})},
                   {rint(y), floats({-2, 0, 0, 8388609})},
               });
}

TEST_CASE("Names from <cmath> keep its meaning beside NumPy's") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), y = dvector("y");
  check_values({{x, doubles({-7, 7, not_a_number, 1})}, {y, doubles({3, -3, 2, not_a_number})}},
               {
                   {fmod(x, y), doubles({-1, 1, not_a_number, not_a_number})},
                   {x % y, doubles({2, -2, not_a_number, not_a_number})},
                   {fmax(x, y), doubles({3, 7, 2, 1})},
                   {fmin(x, y), doubles({-7, -3, 2, 1})},
                   {maximum(x, y), doubles({3, 7, not_a_number, not_a_number})},
                   {fabs(x), doubles({7, 7, not_a_number, 1})},
                   {isfinite(x / (y - 3)), bools({0, 1, 0, 0})},
                   {grad(sum(fmax(x, y)), x), doubles({0, 1, 0, 1})},
                   {grad(sum(fmin(x, y)), y), doubles({0, 1, 1, 0})},
                   {grad(sum(fmod(x, y)[slice(0, 2)]), y)[slice(0, 2)], doubles({2, 2})},
               });
}

TEST_CASE("logaddexp neither overflows nor loses infinities and NaN") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), y = dvector("y");
  check_values(
      {{x, doubles({1000, 0, -infinity, infinity, -infinity, 1})},
       {y, doubles({1000, std::log(3.0), 2, infinity, -infinity, not_a_number})}},
      {
          {logaddexp(x, y), doubles({1000 + std::log(2.0), std::log(4.0), 2, infinity, -infinity, not_a_number})},
          {grad(sum(logaddexp(x, y)), x), doubles({0.5, 0.25, 0, 0.5, 0.5, not_a_number})},
      });
}

TEST_CASE("Operators of logic and of bits") {
  IN_EVERY_MODE();
  const Variable a = lvector("a"), b = lvector("b");
  check_values({{a, integers({0, 0, 6, 4})}, {b, integers({0, 3, 0, 3})}}, {
                                                                               {a && b, bools({0, 0, 0, 1})},
                                                                               {a || b, bools({0, 1, 1, 1})},
                                                                               {logical_xor(a, b), bools({0, 1, 1, 0})},
                                                                               {!a, bools({1, 1, 0, 0})},
                                                                               {a & b, integers({0, 0, 0, 0})},
                                                                               {a | b, integers({0, 3, 6, 7})},
                                                                               {~a, integers({-1, -1, -7, -5})},
                                                                               {~(a > 0), bools({1, 1, 0, 0})},
                                                                               {+a, integers({0, 0, 6, 4})},
                                                                           });
}

TEST_CASE("Each op has NumPy's default axis") {
  IN_EVERY_MODE();
  const Variable m = dmatrix("m");
  check_values({{m, array({{3., 1., 2.}, {0., 5., 4.}})}},
               {
                   {argmax(m), std::int64_t{4}},
                   {argmin(m, {.keepdims = true}), integers({3}).reshape({1, 1})},
                   {argmax(m, {.axis = -1, .keepdims = true}), integers({0, 1}).reshape({2, 1})},
                   {cumsum(m), doubles({3, 4, 6, 6, 11, 15})},
                   {sort(m), array({{1., 2., 3.}, {0., 4., 5.}})},
                   {argsort(m), integers({1, 2, 0, 0, 2, 1}).reshape({2, 3})},
                   {sum(softmax(m), {.axis = 1}), doubles({1, 1})},
                   {sum(exp(log_softmax(m)), {.axis = 1}), doubles({1, 1})},
                   {repeat(m, 2), doubles({3, 3, 1, 1, 2, 2, 0, 0, 5, 5, 4, 4})},
                   {concatenate({m, m})(slice(), 0), doubles({3, 0, 3, 0})},
                   {stack({m, -m})(slice(), 0, 0), doubles({3, -3})},
               });
}

TEST_CASE("ddof lessens the divisor of a variance") {
  IN_EVERY_MODE();
  const Variable x = dvector("x");
  check_values({{x, doubles({1, 2, 6})}}, {
                                              {var(x), 14.0 / 3},
                                              {var(x, {.ddof = 1}), 7.0},
                                              {kroton::std(x, {.ddof = 1}), std::sqrt(7.0)},
                                              {var(x, {.ddof = 3}), infinity},
                                              {grad(var(x, {.ddof = 1}), x), doubles({-2, -1, 3})},
                                          });
}

TEST_CASE("Extents may be any arithmetic on shapes") {
  IN_EVERY_MODE();
  const Variable m = dmatrix("m");
  const Variable rows = shape(m, 0), columns = shape(m, -1);
  check_values({{m, counting({2, 3})}},
               {
                   {size(m), std::int64_t{6}},
                   {stack(shape(m)), integers({2, 3})},
                   {reshape(m, {columns, -1}), counting({3, 2})},
                   {reshape(m, {floor_div(size(m), 6), rows * columns}), counting({1, 6})},
                   {zeros({rows + 1}), doubles({0, 0, 0})},
                   {ones({columns - rows}, DType::Int64), integers({1})},
                   {arange(columns), integers({0, 1, 2})},
                   {arange(columns, 0, -rows), integers({3, 1})},
                   {tile(m[0], {rows}), doubles({0, 1, 2, 0, 1, 2})},
                   {broadcast_to(m(0, 1), {columns}), doubles({1, 1, 1})},
                   {sum_to(m, {rows, 1}), array({{3.}, {12.}})},
                   {sum_to(m, {columns}), doubles({3, 5, 7})},
                   {squeeze(expand_dims(m, -1), 2), counting({2, 3})},
                   {transpose(m[newaxis], {2, 0, 1}), doubles({0, 3, 1, 4, 2, 5}).reshape({3, 1, 2})},
               });
}

TEST_CASE("Ops beyond the conformance cases have gradients") {
  IN_EVERY_MODE();
  const Variable m = dmatrix("m");
  const Tensor weights = doubles({1, 2, 3});
  check_values({{m, counting({2, 3})}},
               {
                   {grad(dot(sum_to(m, {3}), weights), m), array({{1., 2., 3.}, {1., 2., 3.}})},
                   {grad(sum(square(specify_shape(m, {2, -1}))), m), array({{0., 2., 4.}, {6., 8., 10.}})},
                   {grad(sum(squeeze(expand_dims(m, 0), 0)), m), Tensor::ones({2, 3})},
                   {grad(sum(round(m / 4)), m), Tensor::zeros({2, 3})},
               });
}

TEST_CASE("arange has the dtype of its bounds, and their gradients") {
  IN_EVERY_MODE();
  const Variable start = fscalar("start"), step = fscalar("step");
  const Variable range = arange(start, 2, step);
  check_values({{start, 0.5F}, {step, 0.5F}}, {
                                                  {range, floats({0.5, 1, 1.5})},
                                                  {grad(sum(range), start), 3.F},
                                                  {grad(sum(range), step), 3.F},
                                                  {arange(2.5), doubles({0, 1, 2})},
                                                  {arange(-2), integers({})},
                                              });
}

TEST_CASE("Using a shape does not compute the value") {
  IN_EVERY_MODE();
  const Variable n = lvector("n");
  const Variable fails = floor_div(1, n);
  check_values({{n, integers({0, 0})}}, {{shape(fails, 0), std::int64_t{2}}, {ones_like(fails), integers({1, 1})}});
}

TEST_CASE("Tensors of rank 8 broadcast, transpose and reduce") {
  IN_EVERY_MODE();
  const Variable x = input({DType::Float64, std::vector(8, unknown)}, "x");
  // An element is its position read as binary digits, so reversing the axes reverses the digits.
  check_values({{x, counting({2, 2, 2, 2, 2, 2, 2, 2})}},
               {
                   {flatten(transpose(x))[slice(0, 4)], doubles({0, 128, 64, 192})},
                   {max(x + doubles({0, 1000}), {.axis = {0, 1, 2, 3, 4, 5, 6}}), doubles({254, 1255})},
               });
}

TEST_CASE("Slopes hold at the ends of the range") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), y = dvector("y"), small = fvector("small");
  const auto slope = [](const Variable& of, const Variable& in) { return grad(sum(of), in); };
  check_values({{x, doubles({1e-200, 1e200, 4, infinity})},
                {y, doubles({1e-200, -1e200, 3, 1})},
                {small, floats({1e-23, 2e19})}},
               {{slope(atan2(y, x), x), doubles({-5e199, 5e-201, -0.12, 0})},
                {slope(atan2(small, stop_gradient(small)), small), floats({5e22, 2.5e-20})}});
  check_values({{x, doubles({0, 1e-320, not_a_number, 4})}, {y, doubles({0, 0, 0, 0})}},
               {{slope(pow(x, y), x), doubles({0, 0, 0, 0})}, {slope(slope(pow(x, y), x), y)[3], 0.25}});
  check_values({{x, doubles({1e-200, 1e-200, 1e-200, 0, 0})}, {y, doubles({0, 1, 2, 0, 1})}},
               {{slope(slope(pow(x, y), x), x), doubles({0, 0, 2, 0, 0})}});
  check_values({{x, doubles({-infinity, infinity})}}, {{slope(slope(cbrt(x), x), x), doubles({0, 0})}});
}

TEST_CASE("The sign of -0 is 0") {
  IN_EVERY_MODE();
  const Variable x = dvector("x");
  check_values({{x, doubles({-0.0, 0, -2, not_a_number})}},
               {{1 / sign(x), doubles({infinity, infinity, -1, not_a_number})}});
}

TEST_CASE("arange keeps its start under a huge step, and refuses bounds that it cannot hold") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), n = input({DType::UInt64}, "n");
  const Function of_floats = function({x}, arange(x[0], x[1], x[2]));
  CHECK(of_floats(doubles({0, 1e-300, 1e300}))[0] == doubles({0}));
  CHECK(of_floats(doubles({0, -1e-300, 1e300}))[0] == doubles({}));
  CHECK_ERROR(of_floats(doubles({0, 1, infinity})), ValueError, "infinite");

  const Function of_integers = function({n}, arange(n - 2, n + 1));
  CHECK(of_integers(std::uint64_t{7})[0] == integers({5, 6, 7}));
  CHECK_ERROR(of_integers(std::uint64_t{1} << 63), ValueError, "does not fit in int64");
  check_type(arange(std::size_t{2}, std::size_t{5}), "int64[3]");
  CHECK_ERROR(function({n}, RandomStreams(1).integers({3}, n, 5))(~std::uint64_t{0}), ValueError,
              "does not fit in int64");
}

TEST_CASE("prod overflows only if its running product does") {
  IN_EVERY_MODE();
  const Variable x = fvector("x"), y = dmatrix("y");
  std::vector<double> zero_first(100, 10), seesaw;
  zero_first[0] = 0;
  while (seesaw.size() < 6000) seesaw.insert(seesaw.end(), {1024, 1.0 / 1024});
  check_values({{x, floats(zero_first)}, {y, doubles(seesaw).reshape({2, 3000})}},
               {{prod(x), 0.0F},
                {prod(y), 1.0},
                {prod(transpose(y), {.axis = 0}), doubles({1, 1})},
                {prod(cast(y, DType::Float32)), 1.0F}});
  const Function f = function({{y, {.free_axes = {0, 1}}}}, prod(y, {.axis = 1}));
  CHECK(f(Tensor::full({2, 3}, 2.0))[0] == doubles({8, 8}));
  CHECK(f(Tensor::zeros({2, 0}))[0] == doubles({1, 1}));
}

}  // namespace
}  // namespace kroton::testing
