#pragma once

#include <kroton/kroton.h>

#include <string>
#include <vector>

#include "support/random_builder.h"

namespace kroton::testing {

/// A random function, with gradients and updates, and the shapes that it is to be called with in each round.
struct RandomGraph {
  /// No tensor in it has many more than `size_limit` elements.
  RandomGraph(Random& random, int rounds, std::int64_t size_limit);

  /// The outputs, and then the next values of the updated variables.
  Variables results() const;
  /// The leaves' shapes and the graph, for a failure's report.
  std::string describe(int round) const;

  List<In> inputs;
  Variables outputs;
  Updates updates;
  std::vector<Leaf> input_leaves;
  std::vector<Leaf> shared_leaves;
};

/// Whether `call` ends in one of the errors that a random graph can have: an empty axis where an element is needed.
template <class Call>
bool is_refused(const Call& call) {
  try {
    call();
    return false;
  } catch (const ValueError&) {
    return true;
  } catch (const IndexError&) {
    return true;
  }
}

}  // namespace kroton::testing
