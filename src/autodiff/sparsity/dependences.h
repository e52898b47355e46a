#pragma once

// An interpreter that finds which elements of some results may depend on which elements of some inputs. It computes
// whatever follows from constants and shapes, such as indices. Where a choice depends on other values, it takes all
// the possible ways.

#include "autodiff/sparsity/index_sets.h"
#include "graph/traversal.h"

namespace kroton {

struct Dependent {
  /// An extent is `unknown` unless the leaves' shapes decide it.
  Shape shape;
  IndexSets sets;
};

/// `seeds` has the sets of some inputs. The other inputs have the shapes of their types, and shared variables have
/// their present shapes.
std::vector<Dependent> find_dependences(const Variables& results, const VariableMap<IndexSets>& seeds);

}  // namespace kroton
