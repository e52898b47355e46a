// What follows from constants and shared variables alone is kept between calls, and must never be out of date.

#include <map>

#include "export_driver/exported_function.h"
#include "support/listings.h"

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
  const Shared other = shared(doubles({1, 2, 3}), "other");
  const Function f = function({In(x, {.free_axes = {0}})}, x * sum(exp(w)) + max(other), {.profile = true});
  for (int call = 0; call < 5; ++call) {
    if (call == 3) w.set_value(filled(2));
    other.set_value(doubles({1, 2, 3}));
    f(Tensor::ones({2 + 1000 * (call % 2)}));
  }
  std::map<std::string, std::int64_t> calls;
  for (const auto& kernel : f.profile().kernels) calls[kernel.title] = kernel.calls;
  CHECK(calls ==
        std::map<std::string, std::int64_t>{{"reduce [] over [24, 24]", 2}, {"reduce [] over [3]", 5}, {"map [?]", 5}});
}

TEST_CASE("What is kept stays whole in a function that is profiled") {
  const Shared w = shared(Tensor::ones({6})), rate = shared(0.25);
  const Function f = function({}, {}, {.updates = {{w, w * (1 - rate * 2)}}, .profile = true});
  for (int call = 0; call < 3; ++call) f();
  CHECK(w.get_value() == Tensor::full({6}, 0.125));
}

TEST_CASE("Weights are packed once for a loop's steps, or for many calls, but a broadcast or borrowed operand is not") {
  const Variable x = dmatrix("x"), w = dmatrix("w");
  Tensor owned = filled(1);
  const Shared kept = shared(filled(1)), borrowed = shared(owned.view(), {.borrow = true}),
               wide = shared(Tensor::ones({9000}));
  const auto packings = [&](const Variable& right, bool in_loop) {
    const auto body = [&](const ScanStep& at) { return StepResults{.next = dot(at.states[0], right) / side}; };
    const Variable y = in_loop ? scan({.states = {x}, .steps = 5}, body).last[0] : dot(x, right);
    const Function f = function({x, w}, y, {.on_unused_input = Policy::Ignore, .profile = true});
    for (int call = 0; call < 3; ++call)
      CHECK(f(filled(1), filled(1))[0].to_vector<double>().back() == (in_loop ? 1 : side));
    std::int64_t runs = 0;
    for (const auto& kernel : f.profile().kernels) runs += kernel.title == "pack for a product" ? kernel.calls : 0;
    return runs;
  };
  CHECK(packings(w, true) == 3);
  CHECK(packings(kept, true) == 1);
  CHECK(packings(kept, false) == 1);
  CHECK(packings(borrowed, false) == 0);
  CHECK(packings(broadcast_to(wide, {side, 9000}), false) == 0);
}

TEST_CASE("A variable that borrows its own memory back is seen to change") {
  const Shared w = shared(Tensor::ones({20}));
  const Variable x = dscalar("x");
  const Function f = function({x}, x * sum(w));
  Tensor view = w.get_value({.borrow = true});
  w.set_value(view, {.borrow = true});
  CHECK(f(1.0)[0] == Tensor(20.0));
  view.data<double>()[3] = 101;
  CHECK(f(1.0)[0] == Tensor(120.0));
}

TEST_CASE("What follows from a constant is computed in the first call only") {
  const Variable x = dmatrix("x"), w = constant(filled(2));
  const Function f = function({x}, dot(x, w), {.mode = Mode::FastRun, .profile = true});
  for (int call = 0; call < 3; ++call)
    check_close(f(Tensor::ones({40, side}))[0], Tensor::full({40, side}, 2.0 * side));
  const Profile profile = f.profile();
  const auto packing = std::ranges::find(profile.kernels, "pack for a product", &Profile::Kernel::title);
  REQUIRE(packing != profile.kernels.end());
  CHECK(packing->calls == 1);
}

TEST_CASE("A table of all pairs of a constant's elements is not cached") {
  const Variable x = dmatrix("x"), c = constant(counting({1000}));
  const Variable y = dot(x, exp(-square(expand_dims(c, 1) - c)));
  CHECK_THAT(listing_after("ordering", {x}, y, {{8, 1000}}),
             ContainsSubstring("exp(") && !ContainsSubstring("precompute"));
}

TEST_CASE("A long sort of a shared variable is cached, also in an export, but a selection whose count varies is not") {
  constexpr std::int64_t length = 40'000;
  const Tensor ascending = counting({length});
  const Shared w = shared(constant(ascending)[slice(none, none, -1)].eval(), "w");
  const Variable x = dvector("x");
  const std::vector arguments{Tensor::ones({length})};
  const Function whole = function({x}, sort(w) * x, {.mode = Mode::FastRun});
  CHECK(whole.call(arguments)[0] == ascending);
  for (const bool is_supplied : {false, true})
    CHECK(ExportedFunction(whole, {.supplied = is_supplied}).call(arguments)[0] == ascending);

  const Function first =
      function({{x, {.free_axes = {0}}}}, sort(w)[slice(0, shape(x, 0))] * x, {.mode = Mode::FastRun});
  for (const std::int64_t count : {2, 700, 30}) CHECK(first(Tensor::ones({count}))[0] == counting({count}));
}

}  // namespace
}  // namespace kroton::testing
