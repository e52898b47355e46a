#include "eight_schools/nuts.h"

namespace kr = kroton;

namespace {

using kr::slice;

constexpr int max_doublings = 10;
constexpr double max_energy_error = 1000;

/// A point of a path is a matrix of two rows: the position, and the momentum.
kr::Variable energy(const LogDensity& log_density, const kr::Variable& point) {
  return 0.5 * kr::sum(kr::square(point[1])) - log_density(point[0]);
}

/// The points after each of `count` leapfrog steps, and their energies.
kr::ScanResults leapfrog(const LogDensity& log_density, const kr::Variable& start, const kr::Variable& step,
                         const kr::Variable& count) {
  const auto force_at = [&](const kr::Variable& position) { return kr::grad(log_density(position), position); };
  return kr::scan({.states = {start, force_at(start[0])}, .steps = count}, [&](const kr::ScanStep& at) {
    const auto halfway = at.states[0][1] + step / 2 * at.states[1];
    const auto position = at.states[0][0] + step * halfway;
    const auto force = force_at(position);
    const auto point = kr::stack({position, halfway + step / 2 * force});
    return kr::StepResults{.next = {point, force}, .collect = energy(log_density, point)};
  });
}

/// Whether the ends of any of these stretches of a path have begun to approach each other.
kr::Variable turns(const kr::Variable& firsts, const kr::Variable& lasts, const kr::Variable& direction) {
  const auto span = direction * (lasts - firsts)(slice(), 0);
  return kr::any(kr::sum(span * firsts(slice(), 1), {1}) < 0 || kr::sum(span * lasts(slice(), 1), {1}) < 0);
}

/// The same for the whole of a path of 2^k points, its halves, its quarters, and so on.
kr::Variable turns_within(const kr::Variable& points, const kr::Variable& direction) {
  // Each gap between two points is the middle of one of those stretches, whose half length is the gap's lowest bit.
  const auto gaps = kr::arange(1, kr::shape(points, 0));
  const auto half = gaps & -gaps;
  return turns(points[gaps - half], points[gaps + half - 1], direction);
}

}  // namespace

Transition no_u_turn(const LogDensity& log_density, const kr::Variable& position, const kr::Variable& step,
                     kr::RandomStreams& random) {
  const auto start = kr::stack({position, random.normal(kr::shape(position), kr::DType::Float64)});
  const auto first_energy = energy(log_density, start);

  // The path doubles, forwards or backwards in time, until it turns back on itself.
  const auto doubling = [&](const kr::ScanStep& at) {
    const kr::Variable &earliest = at.states[0], &latest = at.states[1], &chosen = at.states[2], &weight = at.states[3];
    const auto goes_forward = random.bernoulli({}, 0.5);
    const auto direction = kr::where(goes_forward, 1.0, -1.0);
    const auto path = leapfrog(log_density, kr::where(goes_forward, latest, earliest), direction * step,
                               kr::left_shift(1, at.number));
    const auto errors = kr::fmin(path.collected[0] - first_energy, max_energy_error);
    const auto has_diverged = kr::any(errors == max_energy_error);
    const auto is_valid = !has_diverged && !turns_within(path.states[0], direction);

    const auto new_weight = kr::sum(kr::exp(-errors));
    const auto candidate = path.states[0](random.categorical(kr::softmax(-errors)), 0);
    const auto moves = is_valid && random.uniform({}) * weight < new_weight;
    const auto first = kr::where(goes_forward, earliest, path.last[0]),
               last = kr::where(goes_forward, path.last[0], latest);
    return kr::StepResults{.next = {first, last, kr::where(moves, candidate, chosen), weight + new_weight,
                                    kr::mean(kr::exp(-kr::relu(errors))), has_diverged},
                           .until = !is_valid || turns(first[kr::newaxis], last[kr::newaxis], 1)};
  };
  const auto one = kr::ones({}, kr::DType::Float64);
  const auto run = kr::scan({.states = {start, start, position, one, one, one < 0}, .steps = max_doublings}, doubling);
  return {run.last[2], run.last[4], run.last[5]};
}
