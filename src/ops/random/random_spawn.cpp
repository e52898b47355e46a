// Deriving one random stream from another.

#include <kroton/random.h>

#include "graph/diagnostics.h"
#include "graph/shared/spawns.h"
#include "graph/site.h"
#include "ops/core/constant_graph.h"

namespace kroton {

RandomStreams RandomStreams::spawn(Location where) {
  const Site site(where, "spawn");
  const std::vector<std::uint64_t> now = state_.get_value().to_vector<std::uint64_t>();
  if (now.size() != 2)
    reject<ShapeError>("a stream's state is a seed and a count of calls, and this one has {} numbers", now.size());
  const std::uint64_t number = count_spawn(state_);
  // Draws count their keys up from 0 and spawns count down from the top, so that the two never use the same key.
  const Variable seed = threefry(threefry(constant(now[0]), constant(now[1])), constant(~number));
  return RandomStreams(evaluate_constant_graph(seed).item<std::uint64_t>());
}

}  // namespace kroton
