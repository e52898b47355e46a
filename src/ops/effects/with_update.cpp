#include "ops/effects/with_update.h"

#include <kroton/with_update.h>

#include "graph/leaves.h"

namespace kroton {

Variable with_update(const Operand& x, const Shared& target, const Variable& next) {
  const Site site(x, "with_update");
  return apply<WithUpdate>({x, target, conform(next, target, "the update of")});
}

}  // namespace kroton
