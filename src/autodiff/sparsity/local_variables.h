#pragma once

// A large problem is usually one small formula, applied to each row of arrays that are gathered from the variables: the
// stages of a trajectory, or the corners of each element of a mesh. Such an array is a *local variable*. In terms of
// the local variables every row has the same pattern, and so the same few colours, which the compiler can fold into the
// formula. The true derivative is then assembled from the local one, as in the finite element method.

#include <kroton/transform.h>

#include <optional>

namespace kroton {

struct LocalVariables {
  /// The results, in terms of `wrt`.
  Variables results;
  /// The true variables, and then a new input for each local variable.
  Variables wrt;
  /// For each element of `wrt`, the number of the true variables' element that it is.
  std::vector<std::int32_t> sources;
  /// Each new input, and what it stands for.
  Replacements meanings;
};

/// Empty if there is no local variable. `shapes` are those of `wrt`.
std::optional<LocalVariables> find_local_variables(const Variables& results, const Variables& wrt,
                                                   const std::vector<Shape>& shapes);

}  // namespace kroton
