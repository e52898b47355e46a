// What follows from shared variables alone is kept between calls, and must never be out of date.

#include <map>

#include "support/helpers.h"

namespace kroton::testing {
namespace {

constexpr std::int64_t side = 24;

/// Reads `w` through a product's packed operand, a kept array and a kept scalar.
struct Reader {
  explicit Reader(const Shared& w) : f(function({x}, dot(x, w) + sum(square(w), {.axis = 0}) * max(w))) {}

  /// For a `w` whose elements all have this value.
  void check(double value, std::int64_t rows = 4, Location where = Location::current()) const {
    check_close(f(Tensor::ones({rows, side}))[0], Tensor::full({rows, side}, side * (value + value * value * value)),
                where);
  }

  Variable x = dmatrix("x");
  Function f;
};

Tensor filled(double value) { return Tensor::full({side, side}, value); }

TEST_CASE("A call sees a new value, an update by any function, and new shapes") {
  const Shared w = shared(filled(1), "w");
  const Reader reader(w);
  reader.check(1);
  reader.check(1);
  w.set_value(filled(2));
  reader.check(2);
  double value = 2;
  for (const Mode mode : {Mode::FastRun, Mode::FastCompile, Mode::Debug}) {
    function({}, {}, {.updates = {{w, w + 1}}, .mode = mode})();
    reader.check(++value);
  }
  for (const std::int64_t rows : {9, 4, 700, 9}) reader.check(value, rows);
}

TEST_CASE("A call sees what is written through a view, or to borrowed memory") {
  const Shared w = shared(filled(1), "w");
  const Reader reader(w);
  reader.check(1);
  Tensor view = w.get_value({.borrow = true});
  Tensor owned = filled(0);
  for (const double value : {2.0, 3.0}) {
    std::ranges::fill(view.data<double>(), value);
    reader.check(value);
  }
  w.set_value(owned.view(), {.borrow = true});
  for (const double value : {4.0, 5.0}) {
    std::ranges::fill(owned.data<double>(), value);
    reader.check(value);
  }
}

TEST_CASE("A call that fails leaves what is kept whole, and a kept index is still checked") {
  const Shared table = shared(doubles({1, 2, 3})), ids = shared(integers({0, 2}));
  const Variable i = lscalar("i");
  const Function f = function({i}, cumsum(exp(table)[ids])[i]);
  CHECK_ERROR(f(2), IndexError, "index 2");
  check_close(f(1)[0], std::exp(1.0) + std::exp(3.0));
  ids.set_value(integers({0, 3}));
  for (int call = 0; call < 2; ++call) CHECK_ERROR(f(0), IndexError, "index 3");
}

TEST_CASE("Only the first call after a change runs the kernels on shared variables alone") {
  const Shared w = shared(filled(1), "w");
  const Variable x = dvector("x");
  const Function f = function({x}, x * sum(exp(w)), {.profile = true});
  for (int call = 0; call < 5; ++call) {
    if (call == 3) w.set_value(filled(2));
    f(doubles({1, 2}));
  }
  std::map<std::string, std::int64_t> calls;
  for (const auto& kernel : f.profile().kernels) calls[kernel.title] = kernel.calls;
  CHECK(calls == std::map<std::string, std::int64_t>{{"reduce [] over [24, 24]", 2}, {"map [2]", 5}});
}

}  // namespace
}  // namespace kroton::testing
