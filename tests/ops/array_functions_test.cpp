// What the conformance cases leave out of the array functions.

#include "support/helpers.h"

namespace kroton::testing {
namespace {

TEST_CASE("split gives equal parts, or parts of the given extents") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), n = lscalar("n");
  const Variables thirds = split(x, 3), uneven = split(x, {n, 6 - n});
  check_values({{x, counting({6})}, {n, Tensor(std::int64_t{1})}},
               {{thirds[1], doubles({2, 3})},
                {uneven[1], doubles({1, 2, 3, 4, 5})},
                {grad(sum(thirds[0] * thirds[2]), x), doubles({4, 5, 0, 0, 0, 1})}});
  CHECK_ERROR(function({x}, thirds[0])(counting({7})), ShapeError, "7", "multiple");
}

TEST_CASE("A shift by a negative count, or by the width or more, shifts every bit out") {
  IN_EVERY_MODE();
  const Variable x = lvector("x"), count = lvector("count");
  check_values(
      {{x, integers({5, -5, 5, -5, -5})}, {count, integers({-1, -1, 64, 64, 1})}},
      {{left_shift(x, count), integers({0, 0, 0, 0, -10})}, {right_shift(x, count), integers({0, -1, 0, -1, -3})}});
}

TEST_CASE("interp is right between extreme knots and values, and refuses knots that descend") {
  IN_EVERY_MODE();
  const Variable x = dscalar("x"), knots = dvector("knots"), values = dvector("values");
  const Function f = function({x, knots, values}, interp(x, knots, values));
  check_close(f(0.5e-200, doubles({0, 1e-200}), doubles({0, 1e200}))[0], Tensor(0.5e200));
  check_close(f(0.0, doubles({-1e308, 1e308}), doubles({-1e308, 1.5e308}))[0], Tensor(0.25e308));
  CHECK(f(0.5, doubles({0, 1, 2}), doubles({-infinity, 0, 1}))[0] == Tensor(-infinity));
  CHECK(f(1.0, doubles({0, 1, 1, 2}), doubles({0, 0, 3, 3}))[0] == Tensor(3.0));
  CHECK_ERROR(f(1.5, doubles({3, 2, 1}), doubles({30, 20, 10})), ValueError, "descend");
}

TEST_CASE("Mistakes with array functions are named") {
  const Variable x = dvector("x");
  CHECK_ERROR_HERE(pad(x, {{1, 1}}, {.value = 2, .mode = PadMode::Edge}), ValueError, "Constant");
  CHECK_ERROR_HERE(fft(x), ShapeError, "rfft");
  CHECK_ERROR_HERE(bincount(integers({0, 1}), {constant(doubles({1, 2, 3}))}).eval(), ShapeError, "3 weights");
}

TEST_CASE("polygamma of an even order has SciPy's value at its poles") {
  IN_EVERY_MODE();
  const Variable x = dvector("x");
  check_values({{x, doubles({-1, -4})}}, {{polygamma(2, x), doubles({-infinity, -infinity})}});
}

}  // namespace
}  // namespace kroton::testing
