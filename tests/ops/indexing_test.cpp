// Masks, ellipses, symbolic bounds, and the extents that values decide.

#include "support/helpers.h"

namespace kroton::testing {
namespace {

TEST_CASE("A boolean mask picks along the axes that it covers") {
  IN_EVERY_MODE();
  const Variable m = dmatrix("m"), rows = vector("rows", DType::Bool);
  check_values({{m, counting({3, 2})}, {rows, bools({1, 0, 1})}},
               {
                   {m[m > 2], doubles({3, 4, 5})},
                   {m[m > 9], doubles({})},
                   {m[rows], array({{0., 1.}, {4., 5.}})},
                   {m(rows, 1), doubles({1, 5})},
                   {m(rows, integers({1, 0})), doubles({1, 4})},
                   {m(slice(), bools({0, 1})), array({{1.}, {3.}, {5.}})},
                   {transpose(m)(ellipsis, rows), array({{0., 4.}, {1., 5.}})},
                   {mean(m[m > 2]), 4.0},
                   {shape(m[rows], 0), std::int64_t{2}},
               });
}

TEST_CASE("A mask takes writes and passes gradients") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), y = dvector("y");
  const Variable written = set_subtensor(x[x < 0], y);
  check_values({{x, doubles({-1, 2, -3})}, {y, doubles({10, 20})}},
               {
                   {set_subtensor(x[x < 0], 0), doubles({0, 2, 0})},
                   {written, doubles({10, 2, 20})},
                   {inc_subtensor(x[x < 0], y), doubles({9, 2, 17})},
                   {grad(sum(square(x[x < 0])), x), doubles({-2, 0, -6})},
                   {grad(sum(square(written)), x), doubles({0, 4, 0})},
                   {grad(sum(square(written)), y), doubles({20, 40})},
               });
}

TEST_CASE("A mask of another extent is an IndexError") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), mask = vector("mask", DType::Bool);
  const Function pick = function({x, mask}, x[mask]);
  CHECK_ERROR(pick(counting({3}), bools({1, 0})), IndexError, "extent 2", "extent 3", "mask (bool[2])");
  CHECK_ERROR(pick(counting({3}), bools({1})), IndexError, "extent 1", "extent 3");
}

TEST_CASE("nonzero gives positions in row-major order, and counts NaN") {
  IN_EVERY_MODE();
  const Variable t = dtensor3("t");
  const Function positions = function({t}, nonzero(t));
  const Outputs some = positions(doubles({0, 2, -0.0, 0, not_a_number, 0, 0, -1}).reshape({2, 2, 2}));
  REQUIRE(some.size() == 3);
  check_close(some[0], integers({0, 1, 1}));
  check_close(some[1], integers({0, 0, 1}));
  check_close(some[2], integers({1, 0, 1}));
  for (const Shape& shape : {Shape{2, 2, 2}, Shape{2, 0, 2}}) {
    for (const Tensor& axis : positions(Tensor::zeros(shape))) check_close(axis, integers({}));
  }
}

TEST_CASE("An ellipsis stands for the axes that the other items leave") {
  IN_EVERY_MODE();
  const Variable t = dtensor3("t");
  const Tensor pair = integers({0, 1});
  check_values({{t, counting({2, 2, 2})}},
               {
                   {t[ellipsis], counting({2, 2, 2})},
                   {t(ellipsis, 1), array({{1., 3.}, {5., 7.}})},
                   {t(1, ellipsis, 0), doubles({4, 6})},
                   {t(1, 0, ellipsis, 1), 5.0},
                   {t(ellipsis, newaxis), counting({2, 2, 2, 1})},
                   {subtensor(t, {-1, ellipsis, slice(1, none)}), array({{5.}, {7.}})},
                   {set_subtensor(t(ellipsis, 0), -1)[1], array({{-1., 5.}, {-1., 7.}})},
                   // Even an ellipsis of no axes separates arrays, whose axis then goes first.
                   {t(slice(), pair, pair), array({{0., 3.}, {4., 7.}})},
                   {t(slice(), pair, ellipsis, pair), array({{0., 4.}, {3., 7.}})},
               });
}

TEST_CASE("Written values may have more axes than their place, if those have extent 1") {
  IN_EVERY_MODE();
  const Variable m = dmatrix("m");
  check_values({{m, counting({2, 2})}}, {{set_subtensor(m[0], m[slice(1, 2)]), array({{2., 3.}, {2., 3.}})}});
  CHECK_ERROR_HERE(set_subtensor(m[0], m).eval({{m, counting({2, 2})}}), ShapeError, "set_subtensor", "extent 2");
}

TEST_CASE("take_along_axis undoes argsort") {
  IN_EVERY_MODE();
  const Variable m = dmatrix("m");
  const Variable ordered = take_along_axis(m, argsort(m), -1);
  check_values({{m, array({{3., 1., 2.}, {0., 5., 4.}})}},
               {
                   {ordered, array({{1., 2., 3.}, {0., 4., 5.}})},
                   {take_along_axis(m, argmax(m, {.axis = 0, .keepdims = true}), 0), array({{3., 5., 4.}})},
                   {grad(sum(ordered * doubles({1, 2, 3})), m), array({{3., 1., 2.}, {1., 3., 2.}})},
               });
}

TEST_CASE("Symbolic slices clamp as Python's do, with one compilation") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), start = lscalar("start"), stop = lscalar("stop"), step = lscalar("step");
  const Variable part = x[slice(start, stop, step)];
  const Function cut = function({x, start, stop, step}, {part, grad(sum(part), x)});
  struct Row {
    std::int64_t start, stop, step;
    std::vector<double> picked;
  };
  constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max(), least = -most - 1;
  const std::vector<Row> rows{
      {1, 4, 1, {1, 2, 3}}, {-2, 99, 1, {3, 4}},      {-99, 5, 2, {0, 2, 4}},    {3, 3, 1, {}},
      {4, 1, 1, {}},        {4, 1, -1, {4, 3, 2}},    {99, -99, -3, {4, 1}},     {1, 4, -1, {}},
      {2, 3, 1, {2}},       {least, most, most, {0}}, {most, least, least, {4}},
  };
  for (const Row& row : rows) {
    CAPTURE(row.start, row.stop, row.step);
    std::vector<double> slopes(5);
    for (const double position : row.picked) slopes[static_cast<int>(position)] = 1;
    const Outputs got = cut(counting({5}), row.start, row.stop, row.step);
    check_close(got[0], doubles(row.picked));
    check_close(got[1], doubles(slopes));
  }
  CHECK_ERROR(cut(counting({5}), 0, 5, 0), ValueError, "step is 0");
  CHECK(cut.stats().compilations <= 1);
}

TEST_CASE("An extent that values decide never stretches") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), n = lscalar("n");
  for (const Variable& decided : {x[slice(0, n)], x[x < n], arange(n), ones({n}) * x[slice(0, n)]}) {
    const Function add = function({x, n}, decided + x);
    check_close(add(counting({3}), 3)[0], doubles({0, 2, 4}));
    CHECK_ERROR(add(counting({3}), 1), ShapeError, "values decide", "x (float64[3])");
    CHECK_ERROR(add(counting({3}), 2), ShapeError, "2 and 3");
  }
}

TEST_CASE("An extent that shapes decide stretches, to one that values decide too") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), one = dvector("one"), n = lscalar("n");
  const Variable scaled = x[slice(0, n)] * one;
  check_values({{x, doubles({1, 2, 3})}, {one, doubles({10})}, {n, 2}},
               {
                   {x[slice(0, shape(x, 0) - 2)] + x, doubles({2, 3, 4})},
                   {scaled, doubles({10, 20})},
                   {grad(sum(scaled), one), doubles({3})},
               });
}

TEST_CASE("A bad index throws where it is written") {
  const Variable m = input({DType::Float64, {2, 3}}, "m"), counts = lvector("counts");
  CHECK_ERROR_HERE(m[2], IndexError, "index 2", "extent 2", "m (float64[2, 3])");
  CHECK_ERROR_HERE(m(0, -4), IndexError, "index -4", "axis 1");
  CHECK_ERROR_HERE(m(0, 0, 0), IndexError, "3 axes", "m (float64[2, 3])");
  CHECK_ERROR_HERE(m(ellipsis, 0, ellipsis), IndexError, "more than one ellipsis");
  CHECK_ERROR_HERE(m[bools({1, 0, 1})], IndexError, "mask");
  CHECK_ERROR_HERE(m[0.5], TypeError, "0.5");
  CHECK_ERROR_HERE(m[true], TypeError, "mask with an axis");
  CHECK_ERROR_HERE(m[slice(0.5, 1)], TypeError, "not an integer");
  CHECK_ERROR_HERE(m[slice(0, counts)], TypeError, "counts (int64[?])", "scalar");
  CHECK_ERROR_HERE(m[slice(0, 1, 0)], ValueError, "step is 0");
  CHECK_ERROR_HERE(nonzero(dscalar("s")), TypeError, "nonzero", "s (float64[])");
  CHECK_ERROR_HERE(take_along_axis(m, counts, 0), ShapeError, "rank");
  CHECK_ERROR_HERE(set_subtensor(m, 0), TypeError, "set_subtensor", "not the result of indexing");
  CHECK_ERROR_HERE(set_subtensor(m[0], doubles({1, 2})), ShapeError, "set_subtensor", "2 and 3");
  CHECK_ERROR_HERE(inc_subtensor(counts[0], 0.5), TypeError, "inc_subtensor", "cast");
}

TEST_CASE("Writing one value through a mask needs no positions, and keeps the index's errors and gradients") {
  IN_EVERY_MODE();
  const Variable x = dmatrix("x"), row = dvector("row"), value = dscalar("value");
  const Variable mask = input({DType::Bool, {unknown}}, "mask");
  const Tensor table = array({{1.0, -2.0}, {-3.0, 4.0}});
  const auto check_write = [&](const Variable& written, const Tensor& expected, bool needs_positions = false) {
    const Function f = function({x, mask, row, value}, written, {.on_unused_input = Policy::Ignore});
    check_close(f(table, bools({0, 1}), doubles({7, 8}), 5.0)[0], expected);
    CHECK((pp(written).find("nonzero") != std::string::npos) == needs_positions);
  };
  check_write(set_subtensor(x[x < 0], value), array({{1.0, 5.0}, {5.0, 4.0}}));
  check_write(inc_subtensor(x[mask], row), array({{1.0, -2.0}, {4.0, 12.0}}));
  check_write(set_subtensor(x(slice(), mask), value), array({{1.0, 5.0}, {-3.0, 5.0}}));
  check_write(set_subtensor(x[x < 0], row), array({{1.0, 7.0}, {8.0, 4.0}}), true);
  check_write(grad(sum(square(set_subtensor(x[x < 0], value))), x), array({{2.0, 0.0}, {0.0, 8.0}}));
  // These positions come from a shorter mask, which is no error.
  check_write(set_subtensor(x[nonzero(~mask[slice(0, 1)])[0]], value), array({{5.0, 5.0}, {-3.0, 4.0}}), true);

  const Function f = function({x, mask, row}, set_subtensor(x[mask], row));
  CHECK_ERROR(f(table, bools({1}), doubles({7, 8})), IndexError, "a mask of extent 1");
  CHECK_ERROR(f(array({{1.0}, {2.0}}), bools({0, 1}), doubles({7, 8})), ShapeError, "set_subtensor");
}

}  // namespace
}  // namespace kroton::testing
