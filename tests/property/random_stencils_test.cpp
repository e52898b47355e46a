// Random stencils in loops, whose shifts fuse into one pass and whose states swap their memory.

#include "property/trial.h"

namespace kroton::testing {
namespace {

Variable along(const Variable& x, int axis, const Index& item) { return axis == 0 ? x[item] : x(slice(), item); }

/// The array moved along an axis by a few places, with one of the usual margins.
Variable shifted(Random& random, const Variable& x) {
  const int axis = random.below(x.ndim());
  const std::int64_t by = random.pick({1, 1, 2, 8, 9});
  const Variable head = along(x, axis, slice(none, by)), tail = along(x, axis, slice(-by, none));
  const Variable later = along(x, axis, slice(by, none)), earlier = along(x, axis, slice(none, -by));
  switch (random.below(6)) {
    case 0:
      return concatenate({later, head}, {axis});
    case 1:
      return concatenate({tail, earlier}, {axis});
    case 2:
      return concatenate({ones_like(head), along(x, axis, slice(2 * by, none)), -tail}, {axis});
    case 3:
      return concatenate({head, along(later - earlier, axis, slice(by, none)), tail}, {axis});
    case 4:
      return set_subtensor(later, earlier * 2);
    default:
      return inc_subtensor(along(x * 2, axis, slice(none, by)), tail);
  }
}

TEST_CASE("random stencils in loops, and their gradients, keep their values for any number of steps") {
  check_trials(30, "vectors", "a thread for each point", [](Trial& trial) {
    Random& random = trial.random;
    const Shape shape = random.pick<Shape>({{1030}, {1100}, {20'001}, {70, 67}, {20, 130}, {300, 200}});
    const Variable x = trial.whole_numbers(shape, random.pick({DType::Float32, DType::Float64}));
    const Variable steps = random.percent(50) ? trial.argument(random.between(0, 5)) : Variable(random.between(4, 5));
    const auto wave = [&](const ScanStep& at) {
      Variable next =
          shifted(random, at.states[0]) - (random.percent(50) ? at.states[1] : shifted(random, at.states[1]));
      if (random.percent(70)) next = clip(next, -7.5, 7.5);
      if (random.percent(30)) next = shifted(random, next);
      return StepResults{.next = {next, random.percent(50) ? at.states[0] : shifted(random, at.states[1])},
                         .until = random.percent(25) ? at.number == random.between(1, 2) : Variable()};
    };
    const auto run = [&](const Variables& states, const Variable& count) {
      return scan({.states = {states[0], states[1]}, .steps = count}, wave).last;
    };
    const auto twice = [&](const ScanStep& at) {
      const Variables inner = run(at.states, 1 + at.number % 2);
      return StepResults{.next = {clip(shifted(random, inner[0]), -3.5, 3.5), clip(inner[1], -3.5, 3.5)}};
    };
    const Variables last =
        random.percent(25) ? scan({.states = {x, -x}, .steps = steps}, twice).last : run({x, -x}, steps);
    return trial.check(random.percent(50) ? last : Variables{last[1], grad(sum(last[0] * x), x)});
  });
}

TEST_CASE("random margins and clamps of a row's position keep their values where the row's middle is peeled") {
  check_trials(16, "vectors", "a thread for each point", [](Trial& trial) {
    Random& random = trial.random;
    const Shape shape = random.pick<Shape>({{70'003}, {60, 97}, {33, 306}});
    const Variable x = trial.whole_numbers(shape, random.pick({DType::Float32, DType::Float64, DType::Int16}));
    const std::int64_t length = shape[shape.ndim() - 1];
    const Variable position = arange(length);
    const auto threshold = [&] {
      return random.pick<std::int64_t>({0, 8, 16, length / 2, length - 8, length - 4}) + random.between(-1, 1);
    };
    const Variable tested = where(position < threshold(), x, 2) + where(3 * position == 3 * threshold(), 5, x) +
                            where(length - position >= threshold(), x, 7);
    std::vector<PadWidth> widths(shape.ndim(), {0, 0});
    widths.back() = {random.between(0, 8), random.between(1, 8)};
    return trial.check({tested, pad(x, widths, {.mode = PadMode::Reflect}),
                        along(x, shape.ndim() - 1, clip(position + random.between(-9, 9), 0, length - 1))});
  });
}

}  // namespace
}  // namespace kroton::testing
