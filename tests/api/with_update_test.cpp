#include "support/helpers.h"

using namespace kroton;
using namespace kroton::testing;

TEST_CASE("with_update updates in the functions that use its value, and in no others") {
  IN_EVERY_MODE();
  const Shared total = shared(0.0, "total");
  const Variable x = dscalar("x");
  const Variable y = with_update(x * x, total, total + x);
  const auto total_after = [&](const Function& f) {
    total.set_value(1.0);
    f(3.0);
    return total.get_value().item<double>();
  };

  CHECK(function({x}, y)(3.0)[0] == Tensor(9.0));
  CHECK(function({x}, grad(y, x))(3.0)[0] == Tensor(6.0));
  CHECK(total_after(function({x}, y)) == 4);
  CHECK(total_after(function({x}, {y, y + total})) == 4);
  CHECK(total_after(function({x}, x + total)) == 1);
  CHECK(total_after(function({y}, y + 1)) == 1);
  CHECK(total_after(function({x}, y, {.no_default_updates = true})) == 1);
  CHECK(total_after(function({x}, y, {.no_default_updates = {total}})) == 1);
  CHECK(total_after(function({x}, y, {.updates = {{total, 7.0}}})) == 7);
  CHECK(total_after(function({x}, y, {.givens = {{total, constant(5.0)}}})) == 1);

  const Variable z = dscalar("z");
  CHECK(total_after(function({z}, y, {.givens = {{x, 2 * z}}})) == 7);
  CHECK(total_after(function({x}, z, {.givens = {{z, y}}})) == 4);
}

TEST_CASE("Updates of one target take turns in the order in which they were built") {
  IN_EVERY_MODE();
  const Shared digits = shared(1.0, "digits");
  const Variable x = dscalar("x");
  const Variable first = with_update(x, digits, 10 * digits + 2);
  const Variable second = with_update(x, digits, 10 * digits + 3);
  const Variable third = with_update(first, digits, 10 * digits + first);
  function({x}, {third, second})(4.0);
  CHECK(digits.get_value() == Tensor(1234.0));
}

TEST_CASE("A carried update happens only in a call that computes its value") {
  IN_EVERY_MODE();
  const Shared count = shared(0.0, "count");
  const Variable x = dvector("x"), i = lscalar("i");
  const Variable counted = with_update(x, count, count + x[i]);
  const Function f = function({x, i}, ifelse(i == 0, counted, x) + ifelse(i != 1, x, 2 * counted));
  for (const int position : {0, 7, 1}) f(doubles({1, 10}), position);
  CHECK(count.get_value() == Tensor(11.0));
  function({x, i}, shape(counted, 0), {.on_unused_input = Policy::Ignore})(doubles({1, 10}), 0);
  CHECK(count.get_value() == Tensor(11.0));
}

TEST_CASE("A carried update that has no one meaning is refused") {
  const Shared total = shared(0.0, "total");
  const Variable x = dscalar("x"), xs = dvector("xs"), y = with_update(x, total, total + x);
  CHECK_ERROR(function({xs}, vectorize(y, {{x, xs}})), GraphError, "total", "vectorised batch");
  total.set_default_update(total + 1);
  CHECK_ERROR(function({x}, y), GraphError, "both a default update and one from with_update");
  CHECK_ERROR(function({x}, y + total), GraphError, "both a default update and one from with_update");
}

TEST_CASE("Carried updates and default updates bring in each other") {
  const Shared a = shared(0.0, "a"), b = shared(0.0, "b"), c = shared(0.0, "c");
  b.set_default_update(with_update(b + 2, c, c + 3));
  function({}, with_update(constant(0.0), a, b + 1))();
  CHECK(a.get_value() == Tensor(1.0));
  CHECK(b.get_value() == Tensor(2.0));
  CHECK(c.get_value() == Tensor(3.0));
  CHECK_ERROR_HERE(with_update(a, b, dvector("v")), TypeError, "with_update", "another rank");
}

TEST_CASE("An update from outside a loop is made once, however deep inside it is read") {
  IN_EVERY_MODE();
  const Shared calls = shared(0.0, "calls");
  const Variable s = dscalar("s"), m = dmatrix("m"), w = with_update(2 * s, calls, calls + 1);
  const auto scaled = [&](const Variable& row) {
    return map([&](const Variable& x) { return ifelse(x > 0, x * w, x); }, row);
  };
  CHECK(function({m, s}, sum(map(scaled, m)))(counting({2, 2}), 1.0)[0] == Tensor(12.0));
  CHECK(calls.get_value() == Tensor(1.0));

  const auto times = [&](const ScanStep& at) { return StepResults{.next = at.states[0] * w}; };
  const Variable cube = scan({.states = {1.0}, .steps = 3, .checkpoint_every = 2}, times).last[0];
  CHECK(function({s}, grad(cube, s))(1.0)[0] == Tensor(24.0));
  CHECK(calls.get_value() == Tensor(2.0));
}
