// Two simulations: a stencil in a loop, and forces between all pairs.

#include "noise.h"
#include "workloads.h"

namespace kroton::bench {

constexpr DType f64 = DType::Float64;

/// Fit a 128 x 128 initial field and a diffusivity through 100 steps of the 5-point stencil. The edges are held.
Workload heat(Size size) {
  const Shape grid{pick(size, 128, 127, 405), pick(size, 128, 131, 405)};
  const auto loss = [](const Symbols& p, const Symbols& d) {
    const auto step = [&](const ScanStep& at) {
      const Variable& u = at.states[0];
      const Slice before = slice(none, -2), inside = slice(1, -1), after = slice(2, none);
      const Variable laplacian =
          u(before, inside) + u(after, inside) + u(inside, before) + u(inside, after) - 4 * u(inside, inside);
      return StepResults{.next = inc_subtensor(u(inside, inside), p.at("diffusivity") * laplacian)};
    };
    return mean(pow(scan({.states = {p.at("field")}, .steps = 100}, step).last[0] - d.at("target"), 2));
  };
  return {.params = {{"field", noise(grid, 1, 1, f64)}, {"diffusivity", 0.1}},
          .data = {{"target", noise(grid, 2, 1, f64)}},
          .loss = loss,
          .rate = 0.001,
          .work = static_cast<double>(grid.element_count())};
}

/// The softened potential of 1024 bodies. Its gradient changes their velocities, and those their positions.
Workload nbody(Size size) {
  const int bodies = pick(size, 1024, 997, 3238);
  const auto loss = [](const Symbols& p, const Symbols& d) {
    const Variable &x = p.at("position"), &mass = d.at("mass");
    const Variable squares = sum(pow(x(slice(), newaxis) - x[newaxis], 2), {.axis = 2});
    return -0.5 * sum(mass(slice(), newaxis) * mass / sqrt(squares + 0.01));
  };
  Tensor masses = noise({bodies}, 2, 0.5, f64);
  for (double& mass : masses.data<double>()) mass += 1;
  return {.params = {{"position", noise({bodies, 3}, 1, 1, f64)}},
          .data = {{"mass", masses}},
          .loss = loss,
          .rate = 1e-7,
          .momentum = 1.0,
          .work = 1.0 * bodies * bodies};
}

}  // namespace kroton::bench
