// Shared variables: their values, borrowed memory and default updates.

#include "support/helpers.h"

namespace kroton::testing {
namespace {

TEST_CASE("A shared variable copies its value in and out") {
  IN_EVERY_MODE();
  std::vector memory{1.0, 2.0};
  const Shared w = shared(Tensor::view(memory.data(), {2}), "w");
  memory[0] = 9;
  Tensor written = w.get_value();
  written.data<double>()[1] = 9;
  const Tensor before = w.get_value();
  const Tensor returned = function({}, w, {.updates = {{w, w + 1}}})()[0];

  check_close(w.get_value(), doubles({2, 3}));
  check_close(before, doubles({1, 2}));
  check_close(returned, doubles({1, 2}));
  CHECK(memory == std::vector{9.0, 2.0});
}

TEST_CASE("set_value takes any shape, and functions see it") {
  IN_EVERY_MODE();
  const Shared w = shared(doubles({1, 2}), "w");
  check_type(w, "float64[?]");
  const Function total = function({}, sum(w));
  check_close(total()[0], 3.0);
  w.set_value(counting({100}));
  check_close(total()[0], 4950.0);
  w.set_value(doubles({}));
  check_close(total()[0], 0.0);
}

TEST_CASE("set_value converts only what loses nothing, or a plain number") {
  const Shared wide = shared(doubles({0}), "wide"), narrow = shared(floats({0}), "narrow");
  wide.set_value(floats({0.5}));
  check_close(wide.get_value(), doubles({0.5}));
  CHECK_ERROR(narrow.set_value(doubles({0.5})), TypeError, "set_value", "narrow (float32[?])", "float64[1]");
  CHECK_ERROR(narrow.set_value(1.F), TypeError, "narrow (float32[?])", "float32[]");
  check_close(narrow.get_value(), floats({0}));

  const Shared rate = shared(1.F, "rate"), count = shared(std::int8_t{0}, "count");
  rate.set_value(0.1);
  count.set_value(100);
  CHECK_ERROR(count.set_value(300), ValueError, "300", "int8");
  CHECK_ERROR(count.set_value(0.5), TypeError, "count (int8[])");
  check_close(rate.get_value(), 0.1F);
  check_close(count.get_value(), std::int8_t{100});
}

TEST_CASE("Only a shared variable converts to Shared") {
  const Variable handle = shared(2.0);
  check_close(Shared(handle).get_value(), 2.0);
  CHECK_ERROR(Shared(dscalar("x")), TypeError, "x (float64[])", "not a shared variable");
}

TEST_CASE("Updates land in borrowed memory, and calls see what its owner writes") {
  IN_EVERY_MODE();
  std::vector memory{1.0, 2.0, 3.0};
  const Shared w = shared(Tensor::view(memory.data(), {3}), "w", {.borrow = true});
  const Function increment = function({}, {}, {.updates = {{w, w + 1}}});
  const Function reverse = function({}, {}, {.updates = {{w, w[slice(none, none, -1)]}}});
  const Function total = function({}, sum(exp2(w)));

  increment();
  CHECK(memory == std::vector{2.0, 3.0, 4.0});
  reverse();
  CHECK(memory == std::vector{4.0, 3.0, 2.0});
  check_close(total()[0], 28.0);
  memory[0] = 0;
  check_close(total()[0], 13.0);
  increment();
  CHECK(memory == std::vector{1.0, 4.0, 3.0});
}

TEST_CASE("Two borrowed variables swap their contents, not their memory") {
  IN_EVERY_MODE();
  double first = 1, second = 2;
  const Shared a = shared(Tensor::view(&first, {}), {.borrow = true});
  const Shared b = shared(Tensor::view(&second, {}), {.borrow = true});
  function({}, {}, {.updates = {{a, b}, {b, a}}})();
  CHECK(first == 2);
  CHECK(second == 1);
}

TEST_CASE("Read-only memory is copied before the first update") {
  IN_EVERY_MODE();
  std::vector memory{1.0, 2.0};
  const Shared w = shared(Tensor::view(std::as_const(memory).data(), {2}), "w", {.borrow = true});
  const Variable update = GENERATE(true, false) ? 3 - w : w[slice(none, none, -1)];
  CHECK(w.get_value({.borrow = true}).is_read_only());
  const Function step = function({}, {}, {.updates = {{w, update}}});
  for (int call = 0; call < 3; ++call) {
    step();
    CHECK(memory == std::vector{1.0, 2.0});
  }
  check_close(w.get_value(), doubles({2, 1}));
}

TEST_CASE("An update may change the shape, but not of borrowed memory") {
  IN_EVERY_MODE();
  std::vector memory{1.0, 2.0};
  const Shared w = shared(Tensor::view(memory.data(), {2}), "w", {.borrow = true}), calls = shared(0, "calls");
  const Function grow = function({}, {}, {.updates = {{calls, calls + 1}, {w, concatenate({w, w})}}});
  const Function filter = function({}, {}, {.updates = {{calls, calls + 1}, {w, w[w > 1]}}});
  CHECK_ERROR(grow(), ShapeError, "[4]", "borrowed", "w (float64[2])");
  CHECK_ERROR(filter(), ShapeError, "[1]", "borrowed", "w (float64[2])");
  check_close(calls.get_value(), 0);

  w.set_value(doubles({0, 5}));
  grow();
  filter();
  check_close(w.get_value(), doubles({5, 5}));
  CHECK(memory == std::vector{1.0, 2.0});
}

TEST_CASE("set_value and get_value borrow too") {
  IN_EVERY_MODE();
  const Shared w = shared(doubles({0}), "w");
  const Function twice = function({}, w, {.updates = {{w, 2 * w}}});
  twice();
  Tensor memory = doubles({1, 2});
  w.set_value(memory.view(), {.borrow = true});
  twice();
  check_close(memory, doubles({2, 4}));

  Tensor window = w.get_value({.borrow = true});
  window.data<double>()[0] = 7;
  check_close(twice()[0], doubles({7, 4}));

  Tensor narrow = floats({1});
  CHECK_ERROR(w.set_value(narrow.view(), {.borrow = true}), TypeError, "float32");
  CHECK_ERROR_HERE(shared(memory, {.borrow = true}), ValueError, "view");
}

TEST_CASE("A version changes with the value, and a borrowed variable says that it is") {
  const Shared w = shared(doubles({1, 2}));
  std::uint64_t seen = w.version();
  const auto has_changed = [&] { return std::exchange(seen, w.version()) != w.version(); };
  function({}, w * 2)();
  w.get_value();
  CHECK_FALSE(has_changed());
  function({}, {}, {.updates = {{w, w * 2}}})();
  CHECK(has_changed());
  CHECK_FALSE(w.is_borrowed());
  w.get_value({.borrow = true});
  CHECK((has_changed() && w.is_borrowed()));
  w.set_value(doubles({3}));
  CHECK((has_changed() && !w.is_borrowed()));
}

TEST_CASE("A variable may be handed back the view of its own value") {
  const Shared w = shared(Tensor::zeros({100}), "w");
  Tensor window = w.get_value({.borrow = true});
  window.data<double>()[7] = 5;
  w.set_value(window, {.borrow = true});
  function({}, {}, {.updates = {{w, concatenate({w, w})}}})();
  check_close(sum(w).eval(), 10.0);
}

TEST_CASE("Variables that borrow the same memory read the old state, and only one may be updated") {
  IN_EVERY_MODE();
  std::vector memory{1.0, 2.0, 3.0};
  const Shared head = shared(Tensor::view(memory.data(), {2}), "head", {.borrow = true});
  const Shared tail = shared(Tensor::view(memory.data() + 1, {2}), "tail", {.borrow = true});
  check_close(function({}, head, {.updates = {{tail, tail + head}}})()[0], doubles({1, 2}));
  CHECK(memory == std::vector{1.0, 3.0, 5.0});
  CHECK_ERROR(function({}, {}, {.updates = {{head, -head}, {tail, -tail}}})(), ValueError, "shares its memory");
  CHECK(memory == std::vector{1.0, 3.0, 5.0});
}

TEST_CASE("A default update runs in each function that uses the variable, unless it is told otherwise") {
  IN_EVERY_MODE();
  const Shared a = shared(0, "a"), b = shared(0, "b");
  a.set_default_update(a + 1);
  b.set_default_update(b + 1);
  const auto after = [&](const Variable& output, const FunctionOptions& options) {
    a.set_value(0);
    b.set_value(0);
    function({}, output, options)();
    return std::vector{a.get_value().item<int>(), b.get_value().item<int>()};
  };
  CHECK(after(a + b, {}) == std::vector{1, 1});
  CHECK(after(a, {}) == std::vector{1, 0});
  CHECK(after(a + b, {.updates = {{a, a + 5}}}) == std::vector{5, 1});
  CHECK(after(a, {.updates = {{a, b + 5}}}) == std::vector{5, 1});
  CHECK(after(a + b, {.no_default_updates = true}) == std::vector{0, 0});
  CHECK(after(a + b, {.no_default_updates = {b}}) == std::vector{1, 0});
  CHECK(after(a + b, {.givens = {{a, 7}}}) == std::vector{0, 1});

  a.set_default_update(b + 3);
  CHECK(after(a, {}) == std::vector{3, 1});
  a.set_default_update({});
  CHECK_FALSE(a.default_update().defined());
  CHECK(after(a, {}) == std::vector{0, 0});
}

TEST_CASE("A default update may read inputs and givens") {
  IN_EVERY_MODE();
  const Shared w = shared(1.0, "w");
  const Variable x = dscalar("x"), step = w * x;
  w.set_default_update(w + step);
  function({x}, w)(2);
  check_close(w.get_value(), 3.0);
  function({}, w, {.givens = {{step, 10}}})();
  check_close(w.get_value(), 13.0);
  CHECK_ERROR_HERE(function({}, w), GraphError, "x (float64[])");
  CHECK_ERROR(w.set_default_update(fscalar("single")), TypeError, "w (float64[])", "single (float32[])");
}

TEST_CASE("A default update does not keep its own variable alive") {
  std::weak_ptr<const Apply> node;
  {
    const Shared w = shared(1.0);
    w.set_default_update(w + 1);
    node = w.node().weak_from_this();
  }
  CHECK(node.expired());
}

TEST_CASE("A call that fails leaves read-only memory borrowed") {
  IN_EVERY_MODE();
  std::vector<double> memory{1, 2};
  const Shared w = shared(Tensor::view(std::as_const(memory).data(), {2}), "w", {.borrow = true});
  const Variable i = lscalar("i");
  const Function f = function({i}, w[i], {.updates = {{w, w + 1}}});
  CHECK_ERROR(f(7), IndexError, "index 7");
  memory[0] = 9;
  CHECK(f(0)[0] == Tensor(9.0));
  CHECK(w.get_value() == doubles({10, 3}));
  CHECK(memory == std::vector<double>{9, 2});
}

TEST_CASE("variables whose default updates read each other work without their handles, and are freed") {
  IN_EVERY_MODE();
  const auto canary = std::make_shared<int>();
  {
    const Shared a = shared(1.0, "a");
    {
      const Shared b = shared(2.0, "b"), c = shared(3.0, "c");
      const auto copy = [canary](std::span<const Tensor> in, std::span<Tensor> out) { out[0] = in[0].item<double>(); };
      const ExternalOp same({.name = "same", .results_like = [](const Variables& in) { return in; }, .compute = copy});
      a.set_default_update(b);
      b.set_default_update(c);
      c.set_default_update(same(a)[0] + c);
    }
    for (const double expected : {1, 2, 3, 4, 6, 9}) check_close(function({}, a)()[0], expected);
    CHECK(a.default_update().name() == "b");
    CHECK(canary.use_count() > 1);
  }
  CHECK(canary.use_count() == 1);
}

TEST_CASE("a default update can leave a cycle") {
  const Shared a = shared(1.0), b = shared(2.0);
  a.set_default_update(a + b);
  b.set_default_update(b * a);
  a.set_default_update({});
  CHECK_FALSE(a.default_update().defined());
  a.set_value(5.0);
  function({}, b)();
  check_close(b.get_value(), 10.0);
}

TEST_CASE("a variable that has left a cycle of default updates is freed") {
  const Shared a = shared(1.0);
  std::weak_ptr<const Apply> read_by_b;
  {
    const Shared b = shared(2.0), c = shared(3.0);
    read_by_b = c.node().weak_from_this();
    a.set_default_update(b);
    b.set_default_update(a + c);
  }
  CHECK_FALSE(read_by_b.expired());
  a.set_default_update(a + 1);
  CHECK(read_by_b.expired());
}

TEST_CASE("a long chain of default updates is freed without recursion") {
  std::weak_ptr<const Apply> end;
  {
    const Shared first = shared(0.0);
    Shared last = first;
    for (int i = 0; i < 50'000; ++i) {
      const Shared next = shared(0.0);
      std::exchange(last, next).set_default_update(next);
    }
    end = last.node().weak_from_this();
  }
  CHECK(end.expired());
}

TEST_CASE("variables that borrow the same read-only memory can both be updated") {
  IN_EVERY_MODE();
  std::vector<double> memory{1, 2};
  const auto borrowing = [&] { return shared(Tensor::view(std::as_const(memory).data(), {2}), {.borrow = true}); };
  const Shared w = borrowing(), total = borrowing();
  const Function step = function({}, w[slice(none, none, -1)], {.updates = {{w, w * 2}, {total, total + w * 3}}});
  Outputs outputs;
  outputs.resize(1);
  if (GENERATE(false, true)) outputs[0] = Tensor::view(memory.data(), {2});
  step.into(outputs);
  check_close(outputs[0], doubles({2, 1}));
  check_close(w.get_value(), doubles({2, 4}));
  check_close(total.get_value(), doubles({4, 8}));
}

}  // namespace
}  // namespace kroton::testing
