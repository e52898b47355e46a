// The public `rewrite_names`. It is here because it lists both the graph rewrites and the optional passes of lowering.

#include <kroton/rewrite.h>

#include "lower/lower.h"
#include "rewrite/pipeline.h"

namespace kroton {

std::vector<std::string> rewrite_names() {
  std::vector<std::string> names = graph_rewrite_names();
  for (std::string& name : optional_pass_names()) names.push_back(std::move(name));
  return names;
}

}  // namespace kroton
