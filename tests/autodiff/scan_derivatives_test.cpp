// Derivatives through loops, against the same loops unrolled.

#include "support/helpers.h"

namespace kroton::testing {
namespace {

void check_pairs_agree(const Outputs& outputs) {
  for (std::size_t i = 0; i < outputs.size(); i += 2) {
    INFO("pair " << i / 2 << ": " << outputs[i] << " and " << outputs[i + 1]);
    CHECK(outputs[i].shape() == outputs[i + 1].shape());
    const auto is_close = [](double a, double b) { return std::abs(a - b) <= 1e-12 * (1 + std::abs(b)); };
    CHECK(std::ranges::equal(outputs[i].to_vector<double>(), outputs[i + 1].to_vector<double>(), is_close));
  }
}

/// A recurrent layer over five steps, with a cost on every step.
struct Recurrent {
  static constexpr int steps = 5;
  Variable x = dtensor3("x"), w = dmatrix("w"), h = dmatrix("h");

  Variable step(const Variable& state, const Variable& row) const {
    return tanh(dot(row, w) + dot(state, transpose(w)));
  }

  Variable looped(ScanOptions options = {}) const {
    options.sequences = {x};
    options.states = {h};
    const auto body = [&](const ScanStep& at) {
      return StepResults{.next = step(at.states[0], at.slices[0]), .collect = sum(at.states[0] * (at.number + 1))};
    };
    const ScanResults run = scan(options, body);
    return sum(square(run.collected[0])) + sum(run.states[0][-1]);
  }

  /// No gradient goes back past step `first`.
  Variable unrolled(int first = 0) const {
    Variable state = h, cost = 0.0;
    for (int i = 0; i < steps; ++i) {
      cost += square(sum(state * (i + 1)));
      state = step(state, x[i]);
      if (i + 1 == first) std::tie(state, cost) = std::pair(stop_gradient(state), stop_gradient(cost));
    }
    return cost + sum(state);
  }

  void check(const Variables& pairs) const {
    check_pairs_agree(function({x, w, h}, pairs)(wavy({steps, 2, 3}), wavy({3, 3}), wavy({2, 3})));
  }

  void check_gradients(const Variable& cost, const Variable& expected) const {
    Variables pairs{cost, expected};
    for (const Variable& wrt : {x, w, h}) pairs.insert(pairs.end(), {grad(cost, wrt), grad(expected, wrt)});
    check(pairs);
  }
};

TEST_CASE("Checkpoints change no gradient") {
  IN_EVERY_MODE();
  const Recurrent net;
  net.check_gradients(net.looped({.checkpoint_every = GENERATE(2, 9)}), net.unrolled());
}

TEST_CASE("A truncated gradient goes through the last steps only") {
  IN_EVERY_MODE();
  const Recurrent net;
  const int limit = GENERATE(2, 5);
  net.check_gradients(net.looped({.truncate_gradient = limit}), net.unrolled(Recurrent::steps - limit));
}

TEST_CASE("Derivatives of a loop nest to the third order, in either direction") {
  const ScopedConfig mode(GENERATE(as<std::string>(), "mode=FAST_RUN", "mode=FAST_COMPILE"));
  const Recurrent net;
  const auto third = [&](const Variable& cost) {
    const Variable second = Rop(grad(cost, net.w), net.h, cos(net.h));
    return grad(sum(square(second)), net.x);
  };
  const Variable cost = net.looped({.checkpoint_every = GENERATE(std::optional<std::int64_t>(), 2)});
  net.check({third(cost), third(net.unrolled())});
}

TEST_CASE("vectorize maps over a loop, whichever of its parts has the batch") {
  IN_EVERY_MODE();
  const Recurrent net;
  const Variable cost = net.looped(), expected = net.unrolled();
  Variables pairs;
  for (const Variable& part : {net.x, net.w, net.h}) {
    const Replacements batch{{part, stack({part, -2 * part})}};
    pairs.insert(pairs.end(), {vectorize(cost, batch), vectorize(expected, batch)});
  }
  net.check(pairs);
}

TEST_CASE("Members of a batch may each give their own number of steps") {
  IN_EVERY_MODE();
  const Variable x = dscalar("x"), batch = dvector("batch");
  const auto doubled = [](const ScanStep& at) { return StepResults{.next = 2 * at.states[0]}; };
  const Variable y = scan({.states = {x}, .steps = cast(x, DType::Int64)}, doubled).last[0];
  check_values({{batch, doubles({1, 3, 0.5})}}, {{vectorize(y, {{x, batch}}), doubles({2, 24, 0.5})},
                                                 {vectorize(grad(y, x), {{x, batch}}), doubles({2, 8, 1})}});
}

TEST_CASE("Members of a batch may stop at different steps") {
  IN_EVERY_MODE();
  const Variable x = dscalar("x"), xs = dvector("xs");
  const ScanResults doubled = scan({.states = {x}}, [](const ScanStep& at) {
    return StepResults{.next = 2 * at.states[0], .until = at.states[0] > 4};
  });
  const auto batch = vectorize({doubled.last[0], grad(doubled.last[0], x)}, {{x, xs}});
  check_values({{xs, doubles({1, 5, 3})}}, {{batch[0], doubles({16, 10, 12})}, {batch[1], doubles({16, 2, 4})}});
}

TEST_CASE("What the last step computes for no one adds nothing, whatever its slope") {
  IN_EVERY_MODE();
  const Variable x = dscalar("x");
  const ScanResults run = scan({.states = {x, x}, .steps = 2}, [](const ScanStep& at) {
    return StepResults{.next = {sqrt(at.states[0] - 3), sqrt(at.states[1] - 12)}, .collect = at.states[0]};
  });
  check_values({{x, 12.0}}, {{grad(sum(run.collected[0]), x), 1 + 1.0 / 6}});
}

TEST_CASE("What the last step reads without a gradient adds nothing, whatever its slope") {
  IN_EVERY_MODE();
  const Variable x = dscalar("x");
  const auto slope_with = [&](const std::function<Variable(const Variable&)>& read) {
    const ScanResults run = scan({.states = {x}, .steps = 2}, [&](const ScanStep& at) {
      const Variable next = sqrt(at.states[0] - 3);
      return StepResults{.next = next, .collect = at.states[0] + read(next)};
    });
    return grad(sum(run.collected[0]), x);
  };
  const auto no_gradient = [](const Variables&, const Variable&, const Variable&) { return Variables(Variable()); };
  const auto in_unused_state = [&](const Variable& next) {
    const auto keep = [](const ScanStep& at) { return StepResults{.next = {at.states[0], at.states[1]}}; };
    return scan({.states = {Variable(1.0), next}, .steps = 2}, keep).last[0];
  };
  const double slope = 1 + 1.0 / 6;
  check_values(
      {{x, 12.0}},
      {{slope_with([](const Variable& next) { return ones_like(next); }), slope},
       {slope_with([](const Variable& next) { return floor(next); }), slope},
       {slope_with([](const Variable& next) { return stop_gradient(next); }), slope},
       {slope_with([&](const Variable& next) { return custom_grad(next, Variables(next), no_gradient); }), slope},
       {slope_with(in_unused_state), slope}});
}

TEST_CASE("Padding that where masks leaves a product's gradient finite, across steps") {
  IN_EVERY_MODE();
  const Variable x = dmatrix("x"), w = dmatrix("w"), keep = vector("keep", DType::Bool);
  const auto last = [&](const Variable& rows, const Variable& mask) {
    const auto body = [&](const ScanStep& at) {
      return StepResults{.next = where(at.slices[1], tanh(dot(at.states[0] + at.slices[0], w)), at.states[0])};
    };
    return sum(scan({.sequences = {rows, mask}, .states = {w[0]}}, body).last[0]);
  };
  const Variable padded = last(x, keep), plain = last(x[keep], keep[keep]);
  const Tensor rows = array({{1.0, 2.0}, {not_a_number, infinity}, {0.5, -1.0}, {not_a_number, 0.0}});
  const Function f = function({x, w, keep}, {grad(padded, w), grad(plain, w), grad(padded, x), grad(plain, x),
                                             hessian(padded, w), hessian(plain, w)});
  check_pairs_agree(f(rows, wavy({2, 2}), bools({1, 0, 1, 0})));
}

TEST_CASE("A carried array is read and written an element at a time") {
  IN_EVERY_MODE();
  const Variable start = dvector("start"), ids = lvector("ids");
  const auto write = [](const Variable& all, const Variable& i) {
    return set_subtensor(all[i], sin(all[i - 1]) * all[i] + all[0]);
  };
  Variable expected = start;
  for (int i = 0; i < 4; ++i) expected = write(expected, ids[i]);
  const Variable got = foldl(write, ids, start);
  const Function f =
      function({start, ids}, {got, expected, grad(sum(square(got)), start), grad(sum(square(expected)), start)});
  check_pairs_agree(f(wavy({100}), integers({3, 4, 0, 4})));
}

TEST_CASE("An extent of 1 that comes out of a branch in a body stretches in the gradient too") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), one = dvector("one");
  const ScanResults run = scan({.states = {one, x}, .steps = 2}, [](const ScanStep& at) {
    const Variable factor = ifelse(at.number == 0, 2 * at.states[0], at.states[0]);
    return StepResults{.next = {at.states[0], at.states[1] * broadcast_to(at.states[0], shape(factor))}};
  });
  const Variable slope = grad(sum(run.last[1]), one);
  check_values({{x, doubles({1, 2})}, {one, doubles({3})}},
               {{slope, doubles({18})}, {grad(sum(slope), one), doubles({6})}});
}

TEST_CASE("The gradient of a chain of loops does not count as nesting") {
  const Variable x = dvector("x");
  Variable y = x;
  for (int i = 0; i <= max_nesting; ++i) y = map([](const Variable& row) { return -row; }, y);
  CHECK(function({x}, grad(sum(y), x), {.mode = Mode::FastCompile})(doubles({1, 2}))[0] == doubles({-1, -1}));
}

TEST_CASE("A Jacobian with more columns than a chunk is whole") {
  IN_EVERY_MODE();
  const Variable x = dvector("x");
  const Variable y = cumsum(square(x));
  const Variable expected = tril(broadcast_to(2 * x, {shape(x, 0), shape(x, 0)}));
  const Function f = function({x}, {jacobian(y, x), expected, jacobian(y, x, {Direction::Reverse}), expected});
  for (const std::int64_t size : {131, 64, 0}) check_pairs_agree(f(wavy({size})));
}

TEST_CASE("An element that a side not taken picks out keeps its value for its other readers") {
  IN_EVERY_MODE();
  const Variable start = dvector("start"), is_taken = input({DType::Bool}, "is_taken");
  const auto slope_through = [&](const std::function<Variable(const Variable&)>& square_of) {
    const auto step = [&](const ScanStep& at) {
      const Variable element = at.states[0][0];
      return StepResults{.next = 0 * at.states[0] + square_of(element) + ifelse(is_taken, element * element, 0.0)};
    };
    return grad(sum(scan({.states = {start}, .steps = 1}, step).last[0]), start);
  };
  const Variable by_loop = slope_through([](const Variable& x) {
    return scan({.states = {1.0}, .steps = 2},
                [&](const ScanStep& at) { return StepResults{.next = at.states[0] * x}; })
        .last[0];
  });
  const Variable by_rule = slope_through([](const Variable& x) {
    return custom_grad(constant(9.0), Variables(x), [](const Variables& inputs, const Variable&, const Variable& g) {
      return Variables(2 * g * inputs[0]);
    });
  });
  for (const bool taken : {false, true}) {
    const Tensor slope = doubles({taken ? 12.0 : 6.0});
    check_values({{start, doubles({3})}, {is_taken, taken}}, {{by_loop, slope}, {by_rule, slope}});
  }
}

TEST_CASE("The last row of the states is not the last state, where grad is told of that") {
  IN_EVERY_MODE();
  const Variable x = dscalar("x");
  const ScanResults run =
      scan({.states = {x}, .steps = 2}, [](const ScanStep& at) { return StepResults{.next = 2 * at.states[0]}; });
  const Variable row = run.states[0][-1], last = run.last[0];
  check_values({{x, 1.0}}, {{grad(row + last, x, {.consider_constant = {last}}), 4.0},
                            {grad(row + last, last), 1.0},
                            {grad(row, x, {.known_grads = {{last, constant(10.0)}}}), 44.0}});
}

TEST_CASE("A stable form adds nothing for rows that no step, or no gradient, comes to") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), one = dvector("one");
  const auto slope = [&](std::optional<std::int64_t> truncation, int last_step) {
    const auto step = [&](const ScanStep& at) {
      return StepResults{.next = at.states[0] + log(at.slices[0]), .until = at.number >= last_step};
    };
    return grad(scan({.sequences = {1 - x}, .states = {0.0}, .truncate_gradient = truncation}, step).last[0], x);
  };
  check_values({{x, doubles({0.5, 0.75, 1})}, {one, doubles({1})}},
               {{slope({}, 1), doubles({-2, -4, 0})}, {grad(sum(log(broadcast_to(1 - one, {0}))), one), doubles({0})}});
  check_values({{x, doubles({1, 0.5, 0.75})}}, {{slope(2, 9), doubles({0, -2, -4})}});
}

TEST_CASE("A derivative within a body reaches a row or a state through branches and inner loops") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), a = dscalar("a");
  const auto squared_distances = [&](const Variable& from) {
    return sum(map([&](const Variable& to) { return square(to - from); }, x));
  };
  const auto descend = [&](const ScanStep& at) {
    return StepResults{.next = at.states[0] - grad(squared_distances(at.states[0]), at.states[0]) / 12};
  };
  check_values({{x, doubles({1, 2, 3})}, {a, 1.0}},
               {{map([&](const Variable& r) { return grad(ifelse(a > 0, r * r, a), r); }, x), doubles({2, 4, 6})},
                {map([&](const Variable& r) { return Rop(ifelse(a > 0, r * r, a), r, a); }, x), doubles({2, 4, 6})},
                {map([&](const Variable& r) { return grad(squared_distances(r), r); }, x), doubles({-6, 0, 6})},
                {scan({.states = {0.0}, .steps = 3}, descend).states[0], doubles({1, 1.5, 1.75})}});
  CHECK_ERROR(map([&](const Variable& r) { return grad(r * r, x); }, x), GradientError, "x", "only through them");
  map(
      [&](const Variable& r) {
        CHECK_FALSE(
            grad(r * r, x, {.disconnected_inputs = Policy::Ignore, .undefined_if_disconnected = true}).defined());
        return r;
      },
      x);
}

TEST_CASE("A loop that runs for its shapes alone carries the states that an inner loop's end depends on") {
  IN_EVERY_MODE();
  const Variable x = dvector("x");
  const auto outer_step = [&](const ScanStep& outer) {
    const auto inner_step = [&](const ScanStep& at) {
      return StepResults{.next = {at.states[0] + outer.states[0], at.states[1] + outer.states[1]},
                         .until = sum(at.states[0]) > 2};
    };
    const ScanResults inner = scan({.states = {x, x}, .steps = 5}, inner_step);
    return StepResults{.next = {inner.last[0] / 2, inner.last[1]}};
  };
  const ScanResults run = scan({.states = {2 * x, -x}, .steps = 2}, outer_step);
  // The inner loop takes 2 steps and then 2, so the states become 2.5 x and -x, and then 3 x and -x.
  const Tensor start = doubles({0.25, 0.75});
  check_values({{x, start}}, {{zeros_like(run.last[0]), doubles({0, 0})}});
  check_values({{x, start}}, {{grad(sum(run.last[0]), x), doubles({3, 3})}});
  check_values({{x, start}}, {{grad(sum(run.last[1]), x), doubles({-1, -1})}});
}

TEST_CASE("What a loop or its gradient does not come to adds exactly 0") {
  IN_EVERY_MODE();
  const Variable x = dvector("x");
  const auto add_two = [](const ScanStep& at) {
    return StepResults{.next = at.states[0] + at.slices[0], .until = at.number == 1};
  };
  const auto twice = [](const ScanStep& at) { return StepResults{.next = 2 * at.states[0]}; };
  const Variable stopped = scan({.sequences = {sqrt(x)}, .states = {0.0}}, add_two).last[0];
  const Variable truncated = scan({.states = {sqrt(x)}, .steps = 3, .truncate_gradient = 1}, twice).last[0];
  check_values({{x, doubles({4, 1, 0})}},
               {{grad(stopped, x), doubles({0.25, 0.5, 0})}, {grad(sum(truncated), x), doubles({0, 0, 0})}});
}

}  // namespace
}  // namespace kroton::testing
