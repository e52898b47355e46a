// Random gathers that read many lines at the same positions. Positions that lie close together are loaded as one
// window.

#include "property/trial.h"

namespace kroton::testing {
namespace {

/// They mostly go up in small steps, and so reach both ends of the line, with a few jumps.
Tensor wandering_positions(Random& random, std::int64_t count, std::int64_t length) {
  const int widest_step = random.pick({1, 2, 4});
  Tensor positions = Tensor::zeros({count}, DType::Int64);
  std::int64_t at = 0;
  for (std::int64_t& position : positions.data<std::int64_t>()) {
    position = at;
    at = random.percent(3) ? random.between(0, length - 1) : std::min(at + random.between(0, widest_step), length - 1);
  }
  return positions;
}

TEST_CASE("random gathers along many lines read the right elements, and nothing beyond the array") {
  check_trials(24, "vectors", "a thread for each point", [](Trial& trial) {
    Random& random = trial.random;
    const std::int64_t length = random.pick({1, 9, 17, 33, 50, 130});
    const Variable x = trial.whole_numbers({random.pick({3, 40}), length},
                                           random.pick({DType::Float32, DType::Float64, DType::Int32, DType::Int16}));
    const Variable positions = trial.argument(wandering_positions(random, random.pick({16, 31, 81, 200}), length));
    return trial.check({x(slice(), positions), resize(x, {81}, {.method = Interpolation::Nearest})});
  });
}

TEST_CASE("random gathers in which each member of a batch has its own positions read the member's own rows") {
  check_trials(12, "vectors", "a thread for each point", [](Trial& trial) {
    Random& random = trial.random;
    const std::int64_t members = random.pick({16, 19, 40}), rows = random.pick({2, 5, 16});
    const Variable x = trial.whole_numbers({members, rows, 3}, random.pick({DType::Float32, DType::Float64}));
    const Variable positions = trial.argument(wandering_positions(random, members * rows, rows));
    return trial.check({x(expand_dims(arange(members), 1), reshape(positions, {members, rows}))});
  });
}

}  // namespace
}  // namespace kroton::testing
