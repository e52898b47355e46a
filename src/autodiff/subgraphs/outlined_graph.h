#pragma once

// Puts a closed graph into a call. No rewrite sees across a call's edges. So the nodes at the edges that could be part
// of a stable form, together with what the caller adds, stay outside.

#include "autodiff/subgraphs/closure.h"
#include "ops/control/call.h"

namespace kroton {

class OutlinedGraph {
 public:
  OutlinedGraph(Closure graph, CallOptions options);

  /// The graph's results for these arguments.
  Variables operator()(const Variables& arguments) const;

 private:
  Closure graph_;
  /// The variables of the graph that the call takes as further arguments, and those that it gives.
  Variables before_;
  Variables given_;
  /// Null if nothing is left for it to do.
  std::shared_ptr<const Call> call_;
};

}  // namespace kroton
