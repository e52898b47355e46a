#include "maths.h"

#include <functional>

namespace gradbench {
namespace {

using kr::newaxis;
using kr::none;
using kr::slice;
using List = std::vector<V>;
using Ints = std::vector<std::int64_t>;
using Map = std::function<V(const V&)>;

constexpr kr::DType int32 = kr::DType::Int32;
constexpr kr::DType float64 = kr::DType::Float64;

V integers(const Ints& values) { return kr::constant(kr::Tensor(values)); }
V reals(const std::vector<double>& values) { return kr::constant(kr::Tensor(values)); }
V sum_last(const V& x) { return kr::sum(x, {.axis = -1}); }
V length(const V& x) { return kr::sqrt(kr::sum(kr::square(x))); }

// ba

V cross(const V& a, const V& b) {
  return kr::stack({a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]});
}

// One observation's two residuals.
V reprojection(const V& camera, const V& point, const V& weight, const V& feature) {
  const V turn = camera[slice(0, 3)], offset = point - camera[slice(3, 6)];
  const V angle2 = kr::sum(kr::square(turn)), angle = kr::sqrt(angle2), axis = turn / angle;
  const V rodrigues = offset * kr::cos(angle) + cross(axis, offset) * kr::sin(angle) +
                      axis * (kr::sum(axis * offset) * (1 - kr::cos(angle)));
  const V seen = kr::where(angle2 != 0, rodrigues, offset + cross(turn, offset));
  const V flat = seen[slice(0, 2)] / seen[2], r2 = kr::sum(kr::square(flat));
  return weight * (flat * (1 + camera[9] * r2 + camera[10] * r2 * r2) * camera[6] + camera[slice(7, 9)] - feature);
}

// Stacks `f(residuals, {camera, point, weight})` over the observations.
V for_each_observation(const Bundle& bundle, const std::function<V(const V&, const List&)>& f) {
  const V camera = kr::input({float64, {11}}), point = kr::input({float64, {3}});
  const V weight = kr::dscalar(), feature = kr::input({float64, {2}});
  const V residuals = reprojection(camera, point, weight, feature);
  return kr::vectorize(f(residuals, {camera, point, weight}), {{camera, bundle.cameras[bundle.which_camera]},
                                                               {point, bundle.points[bundle.which_point]},
                                                               {weight, bundle.weights},
                                                               {feature, bundle.features}});
}

// ht

// For each of `angles`, the 4 x 4 rotation that turns axis `a` towards axis `b`.
V rotations(const V& angles, int a, int b) {
  List entries;
  for (int i = 0; i < 16; ++i) entries.push_back(i % 5 == 0 ? kr::ones_like(angles) : kr::zeros_like(angles));
  entries[5 * a] = entries[5 * b] = kr::cos(angles);
  entries[4 * b + a] = kr::sin(angles);
  entries[4 * a + b] = -kr::sin(angles);
  return kr::reshape(kr::stack(entries, {.axis = 1}), {-1, 4, 4});
}

// Where each bone is. A finger's first joint has two angles, and its next two have one.
V place_bones(const V& joints, const Hand& hand) {
  constexpr std::int64_t bones = Hand::bones;
  Ints bone, axis;
  for (std::int64_t first = 2; first < bones; first += 4) {
    bone.insert(bone.end(), {first, first, first + 1, first + 2});
    axis.insert(axis.end(), {0, 1, 0, 0});
  }
  const V angles = kr::set_subtensor(kr::zeros({3, bones})(integers(axis), integers(bone)), joints);
  const V turns =
      kr::matmul(kr::matmul(rotations(angles[1], 0, 1), rotations(angles[2], 2, 0)), rotations(angles[0], 1, 2));
  const auto step = [](const kr::ScanStep& at) {
    const V placed = kr::matmul(at.states[0][at.slices[1]], at.slices[0]);
    return kr::StepResults{.next = kr::set_subtensor(at.states[0][at.number], placed)};
  };
  const V start = kr::broadcast_to(kr::eye(4), {bones + 1, 4, 4});  // The last stays the identity, for the parent -1.
  const auto chain = kr::scan({.sequences = {kr::matmul(hand.rest, turns), hand.parents}, .states = {start}}, step);
  return chain.last[0][slice(0, bones)];
}

// The rotation about `w`, by its length.
V rotation(const V& w) {
  const V angle = kr::norm(w), u = w / angle, zero = kr::zeros_like(angle);
  const V skew = kr::reshape(kr::stack({zero, -u[2], u[1], u[2], zero, -u[0], -u[1], u[0], zero}), {3, 3});
  const V turn = kr::cos(angle) * kr::eye(3) + kr::sin(angle) * skew + (1 - kr::cos(angle)) * kr::outer(u, u);
  return kr::where(angle < 1e-4, kr::eye(3), turn);
}

// particle and saddle

// The stand-in keeps this derivative apart from other uses of `at`.
V slope_of(const Map& f, const V& at, kr::Direction direction) {
  const V z = kr::input(at.type()), value = f(z);
  const bool forward = direction == kr::Direction::Forward;
  return kr::clone_replace(forward ? kr::jacobian(value, z, {.direction = direction}) : kr::grad(value, z), {{z, at}});
}

// Pearlmutter and Siskind's descent: ten good steps in a row double the rate, and a bad one halves it.
V descend(const Map& f, const V& start, kr::Direction direction) {
  const auto step = [&](const kr::ScanStep& at) {
    const V x = at.states[0], value = at.states[1], slope = at.states[2], doubles = at.states[4] == 10;
    const V rate = kr::where(doubles, 2 * at.states[3], at.states[3]), streak = kr::where(doubles, 0, at.states[4]);
    const V trial = x - rate * slope, there = f(trial);
    const V done = length(slope) <= 1e-5 || length(x - trial) <= 1e-5;
    const auto moved = kr::ifelse(there < value, {trial, there, slope_of(f, trial, direction), rate, streak + 1},
                                  {x, value, slope, rate / 2, kr::zeros_like(streak)});
    return kr::StepResults{.next = kr::ifelse(done, at.states, moved), .until = done};
  };
  return kr::scan({.states = {start, f(start), slope_of(f, start, direction), 1e-5, 0}}, step).last[0];
}

// The square of where a particle lands, when `w` moves one of the two charges that repel it.
V miss(const V& w, kr::Direction direction) {
  const V moved = kr::stack({kr::constant(10.0), 10 - w});
  const Map potential = [&](const V& x) { return 1 / length(x - moved) + 1 / length(x - reals({10, 0})); };
  const auto step = [&](const kr::ScanStep& at) {
    const V v = at.states[1], x = at.states[0] + 0.1 * v, landed = x[1] <= 0;
    const V force = -slope_of(potential, at.states[0], direction);
    return kr::StepResults{.next = {x, kr::where(landed, v, v + 0.1 * force)}, .until = landed};
  };
  const auto flight = kr::scan({.states = {reals({0, 8}), reals({0.75, 0})}}, step);
  const V x = flight.last[0], v = flight.last[1];
  return kr::square(x[0] - x[1] / v[1] * v[0]);
}

}  // namespace

V gmm_factors(const Mixture& mixture, std::int64_t d) {
  Ints rows, columns;
  for (std::int64_t column = 0; column < d; ++column) {
    for (std::int64_t row = column + 1; row < d; ++row) {
      rows.push_back(row);
      columns.push_back(column);
    }
  }
  const V diagonal = kr::exp(mixture.q)(slice(), slice(), newaxis) * kr::eye(d);
  return kr::set_subtensor(diagonal(slice(), integers(rows), integers(columns)), mixture.l);
}

V gmm_likelihood(const Mixture& mixture, const V& factors, const V& x, std::int64_t n) {
  const V whitened = kr::einsum("kij,knj->kni", {factors, x - mixture.mu(slice(), newaxis)});
  const V beta = (mixture.alpha + sum_last(mixture.q))(slice(), newaxis) - 0.5 * sum_last(kr::square(whitened));
  return kr::sum(kr::logsumexp(beta, {.axis = 0})) - n * kr::logsumexp(mixture.alpha);
}

V ba_reprojection_errors(const Bundle& bundle) {
  return for_each_observation(bundle, [](const V& residuals, const List& /*unknowns*/) { return residuals; });
}

V ba_weight_errors(const Bundle& bundle) { return 1 - kr::square(bundle.weights); }

// Workaround: in scalars, with one `grad` a residual, it took 1.1 ms instead of 3.8.
List ba_jacobian(const Bundle& bundle) {
  const V blocks = for_each_observation(bundle, [](const V& residuals, const List& unknowns) {
    List parts;
    for (const V& wrt : unknowns) {
      parts.push_back(kr::reshape(kr::jacobian(residuals, wrt, {.direction = kr::Direction::Reverse}), {2, -1}));
    }
    return kr::concatenate(parts, {.axis = 1});
  });

  const std::int64_t c = bundle.camera_count, p = bundle.point_count, n = bundle.observation_count;
  const V& weights = bundle.weights;
  const auto count = [](const V& stop) { return kr::cast(kr::arange(stop), int32); };
  const V own = 11 * c + 3 * p + count(kr::size(weights));
  const V row = kr::concatenate({11 * bundle.which_camera(slice(), newaxis) + count(11),
                                 11 * c + 3 * bundle.which_point(slice(), newaxis) + count(3), own(slice(), newaxis)},
                                {.axis = 1});
  return List{kr::concatenate({kr::flatten(blocks), kr::grad(kr::sum(ba_weight_errors(bundle)), weights)}),
              kr::concatenate({kr::flatten(kr::tile(row, {1, 2})), own}),
              kr::concatenate({15 * count(2 * kr::size(weights)), 30 * n + count(kr::size(weights) + 1)})};
}

V ht_vertices(const Hand& hand, const V& theta) {
  const V moves = kr::matmul(place_bones(theta[slice(6, none)], hand), hand.unbind)(slice(), slice(0, 3));
  V posed = kr::einsum("vb,bij,vj->vi", {hand.skin, moves, hand.mesh});
  if (hand.is_mirrored) posed = posed * reals({-1, 1, 1});
  return kr::dot(posed, kr::transpose(rotation(theta[slice(0, 3)]))) + theta[slice(3, 6)];
}

V ht_surface_points(const V& vertices, const V& triangles, const V& us) {
  const auto corner = [&](int i) { return vertices[triangles(slice(), i)]; };
  const V a = us(slice(), slice(0, 1)), b = us(slice(), slice(1, 2));
  return a * corner(0) + b * corner(1) + (1 - a - b) * corner(2);
}

V ht_jacobian(const V& errors, const V& us, const V& theta) {
  const auto by_us = [&](const V& way) { return kr::Rop(errors, us, kr::zeros_like(us) + way)(slice(), newaxis); };
  const V by_theta = kr::jacobian(errors, theta, {.direction = kr::Direction::Forward});
  return kr::concatenate({by_us(reals({1, 0})), by_us(reals({0, 1})), by_theta}, {.axis = 1});
}

V lstm_loss(const V& weights, const V& extra, const V& first_state, const V& text, int layers) {
  const V gates = kr::reshape(weights, {layers, 2, 4, -1});  // Layer, weight or bias, gate, unit.
  std::vector<kr::ScanState> states;
  for (int i = 0; i < 2 * layers; ++i) states.emplace_back(first_state[i]);
  const auto step = [&](const kr::ScanStep& at) {
    List next;
    V signal = at.slices[0] * extra[0];
    for (int i = 0; i < layers; ++i) {
      const auto gate = [&](int which, const V& from) { return from * gates(i, 0, which) + gates(i, 1, which); };
      const V hidden = at.states[2 * i], kept = at.states[2 * i + 1] * kr::sigmoid(gate(0, signal));
      const V cell = kept + kr::sigmoid(gate(1, hidden)) * kr::tanh(gate(3, hidden));
      signal = kr::sigmoid(gate(2, signal)) * kr::tanh(cell);
      next.insert(next.end(), {signal, cell});
    }
    return kr::StepResults{.next = next, .collect = signal};
  };
  const V top = kr::scan({.sequences = {text[slice(0, -1)]}, .states = states}, step).collected[0];
  const V scores = top * extra[1] + extra[2];
  const V total = kr::sum(kr::exp(scores), {.axis = 1, .keepdims = true}) + 2;
  return -kr::mean(text[slice(1, none)] * (scores - kr::log(total)));
}

// Workaround: with a matrix product and `argmin`, 1,000 centres and 10,000 points took 4.7 ms instead of 21.
V kmeans_cost(const V& points, const V& centres) {
  const V distances = sum_last(kr::square(points(slice(), newaxis) - centres));
  return kr::sum(kr::min(distances, {.axis = 1}));
}

// The Hessian is diagonal, so its product with ones is its diagonal.
List kmeans_derivatives(const V& points, const V& centres) {
  const V slope = kr::grad(kmeans_cost(points, centres), centres);
  return {slope, kr::Rop(slope, centres, kr::ones_like(centres))};
}

// Workaround: by Horner's rule in a `foldr` it took 0.34 ms instead of 2.6.
V llsq_cost(const V& x, const V& t) {
  const V fit = kr::dot(kr::pow(t(slice(), newaxis), kr::arange(kr::size(x))), x);
  return kr::sum(kr::square(kr::sign(t) - fit)) / 2;
}

V log_sum_exp(const V& x) {
  const V top = kr::max(x);
  return top + kr::log(kr::sum(kr::exp(x - top)));
}

// Workaround: unrolled while the graph is built, 5 x 5 took 0.42 us instead of 1.45.
V det_by_minors(const V& a, int n) {
  if (n == 1) return a(0, 0);
  const auto step = [&](const kr::ScanStep& at) {
    const V others = kr::arange(n - 1) + (kr::arange(n - 1) >= at.number);
    const V term = at.slices[0] * det_by_minors(a(slice(1, none), others), n - 1);
    return kr::StepResults{.next = at.states[0] + kr::where(at.number % 2 == 0, term, -term)};
  };
  return kr::scan({.sequences = {a[0]}, .states = {0.0}}, step).last[0];
}

V ode_solution(const V& x, std::int64_t steps) {
  const double h = 2.0 / static_cast<double>(steps);
  const auto rate = [&](const V& y) { return x * kr::concatenate({kr::ones({1}), y[slice(0, -1)]}); };
  const auto step = [&](const kr::ScanStep& at) {
    const V y = at.states[0], a = rate(y), b = rate(y + h / 2 * a), c = rate(y + h / 2 * b), d = rate(y + h * c);
    return kr::StepResults{.next = y + h / 6 * (a + 2 * b + 2 * c + d)};
  };
  return kr::scan({.states = {kr::zeros_like(x)}, .steps = steps}, step).last[0];
}

V particle_control(const V& start, Directions directions) {
  return descend([&](const V& w) { return miss(w, directions.inner); }, start, directions.outer);
}

V saddle_point(const V& start, Directions directions) {
  const auto payoff = [](const V& x, const V& y) { return kr::sum(kr::square(x)) - kr::sum(kr::square(y)); };
  const auto reply = [&](const V& x, kr::Direction direction) {
    return descend([&](const V& y) { return -payoff(x, y); }, start, direction);
  };
  const Map worst = [&](const V& x) { return payoff(x, reply(x, directions.inner)); };
  const V x = descend(worst, start, directions.outer);
  return kr::concatenate({x, reply(x, directions.outer)});
}

}  // namespace gradbench
