// The unrolling of small axes and of short loops.

#include "support/listings.h"

namespace kroton::testing {
namespace {

Variable fixed(const Shape& shape, const std::string& name = "x") { return input({DType::Float64, shape}, name); }

Variable turned(const Variable& x) {
  const Variable axis = x / sqrt(sum(square(x)));
  return stack({axis[1] * x[2] - sin(x[0]), axis[2] * x[0], dot(axis[slice(0, 2)], x[slice(1, 3)])});
}

TEST_CASE("a residual with its Jacobian is one kernel along the batch, with no mask left") {
  const Variable x = fixed({3}), batch = input({DType::Float64, {unknown, 3}}, "batch");
  for (const Direction direction : {Direction::Forward, Direction::Reverse}) {
    const Variables outputs = vectorize({turned(x), jacobian(turned(x), x, {direction})}, {{x, batch}});
    const Function f = function({batch}, outputs, {.mode = Mode::FastRun});
    const Function reference = function({batch}, outputs, {.mode = Mode::FastCompile});
    // The second size gets code for a free extent.
    for (const std::int64_t rows : {1000, 1003}) {
      const Tensor points = sin(constant(counting({rows, 3})) + 1).eval();
      // Some slopes are small differences of terms near 1.
      CHECK(max(abs(constant(f(points)[1]) - constant(reference(points)[1]))).eval().item<double>() < 1e-14);
      CHECK(f.stats().kernels == 1);
    }
    const std::string listing = listing_after("unrolling", {batch}, outputs, {{1000, 3}});
    CHECK_THAT(listing, ContainsSubstring("map i0 < 1000:") && !ContainsSubstring("bit_cast"));
  }
}

TEST_CASE("unrolling keeps a zero that takes part, and drops only one that does not") {
  const ScopedConfig native("mode=FAST_RUN");
  const Variable x = fixed({2}), batch = fixed({100, 2}, "batch");
  const Variable y = stack({sqrt(x[0]) + x[1], dot(constant(doubles({0, 1})), log(x))});
  const Tensor got = function(
      {batch}, vectorize({jacobian(y, x)}, {{x, batch}}))(broadcast_to(constant(doubles({0, 2})), {100, 2}).eval())[0];
  check_close(constant(got)[99].eval(), array({{infinity, 1.}, {not_a_number, 0.5}}));
}

TEST_CASE("an unrolled update is written in place, after all the old elements are read") {
  const Shared x = shared(doubles({1, 2, 3}), "x"), y = shared(doubles({4, 5, 6}), "y");
  const Updates updates{{x, stack({x[2], y[0] + x[0], x[1]})}, {y, stack({x[0] * y[1], y[2], sum(x)})}};
  const std::string listing = printed_by(
      [&] { function({}, {}, {.updates = updates, .mode = Mode::FastRun, .trace_rewrites = {"in-place memory"}})(); });
  CHECK_THAT(listing, ContainsSubstring("in the memory of x") && ContainsSubstring("in the memory of y"));
  CHECK(x.get_value() == doubles({3, 5, 2}));
  CHECK(y.get_value() == doubles({5, 6, 6}));
}

TEST_CASE("dense work on small axes is not written out") {
  const Variable x = fixed({2000, 24, 16});
  const Function f = function({x}, softmax(tanh(x)) + max(x, {.axis = 1, .keepdims = true}), {.mode = Mode::FastRun});
  f.compile({{2000, 24, 16}});
  CHECK_FALSE(has_kernel(f, "map [2000]"));
}

TEST_CASE("a loop of up to three steps is written out, and its errors still name the step") {
  const ScopedConfig native("mode=FAST_RUN");
  const Variable x = dvector("x"), places = lvector("places");
  const auto step = [&](const ScanStep& at) { return StepResults{.next = at.states[0] * 2 + x[at.slices[0]]}; };
  const Variable states = scan({.sequences = {places}, .states = {1.0}}, step).states[0];
  for (const std::int64_t steps : {1, 2, 3, 4}) {
    const std::string listing = listing_after("ordering", {x, places}, {states, grad(sum(states), x)}, {{5}, {steps}});
    CHECK((listing.find("for s") == std::string::npos) == (steps <= 3));
  }
  const Function f = function({x, places}, {states, grad(sum(states), x)});
  const Outputs got = f(doubles({1, 10}), integers({1, 0, 1}));
  CHECK(got[0] == doubles({12, 25, 60}));
  CHECK(got[1] == doubles({3, 8}));
  CHECK_ERROR(f(doubles({1, 10}), integers({1, 0, 2})), IndexError, "step 2");
}

TEST_CASE("a periodic stencil is one pass, and so is its gradient") {
  const Variable x = dvector("x"), weights = dvector("weights");
  const auto rolled = [&](std::int64_t by) { return concatenate({x[slice(by, none)], x[slice(none, by)]}); };
  const Variable next = x + (rolled(1) + rolled(-1)) / 4;
  for (const Variable& result : {next, Lop(next, x, weights)}) {
    const Function f = function({x, weights}, result, {.on_unused_input = Policy::Ignore, .mode = Mode::FastRun});
    f.compile({{5000}, {5000}});
    CHECK(f.stats().kernels == 1);
  }
}

TEST_CASE("a stencil's formulas cost no compilation as the length changes") {
  const Variable x = dvector("x");
  const Variables results{concatenate({ones({1}), x}), grad(sum(square(x[slice(2, none)])), x), stack({x, -x}, {1})};
  const Function reference = function({x}, results, {.mode = Mode::FastCompile});
  const Function declared = function({In(x, {.free_axes = {0}})}, results, {.mode = Mode::FastRun});
  const Function plain = function({x}, results, {.mode = Mode::FastRun});
  declared.compile({{2000}});
  declared.freeze();
  for (const std::int64_t length : {2000, 1500, 1024, 1023, 100, 3, 2, 0}) {
    const Outputs want = reference(counting({length}));
    if (length == 2) CHECK(plain.stats().compilations == 2);
    for (const Function* f : {&declared, &plain}) CHECK(std::ranges::equal((*f)(counting({length})), want));
  }
}

TEST_CASE("a forward Jacobian of few columns runs its scan once, for the values and the slopes together") {
  const Variable x = fixed({2});
  const auto step = [](const ScanStep& at) {
    return StepResults{.next = sin(at.states[0]), .until = at.states[0][0] < 0.1};
  };
  const Variable y = scan({.states = {x}}, step).last[0];
  const std::string listing = listing_after("inlining", {x}, {y, jacobian(y, x, {Direction::Forward})}, {{2}});
  CHECK(listing.find("for s") == listing.rfind("for s"));
  CHECK_THAT(listing, ContainsSubstring("for s"));
}

}  // namespace
}  // namespace kroton::testing
