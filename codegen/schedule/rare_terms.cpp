#include "codegen/schedule/rare_terms.h"

#include <algorithm>

#include "codegen/ir/analysis.h"
#include "codegen/ir/arithmetic.h"

namespace kroton::codegen {

Scalar rare_flag_of(std::span<const Store> stores, const Program& program) {
  for (const Scalar flag : accesses_of({&stores.front().value, 1})) {
    if (!program.buffers[flag.buffer()].is_rarely_true || flag.axes() == 0) continue;
    const auto vanishes = [&](const Store& store) {
      const Scalar elsewhere = replaced(store.value, flag, flag.like(false));
      const Scalar nothing = store.combine == Combine::Assign
                                 ? elsewhere.like(0)
                                 : identity_of(store.combine, flag.pool(), elsewhere.dtype());
      return (elsewhere == nothing).as_integer() == 1;
    };
    if (std::ranges::all_of(stores, vanishes)) return flag;
  }
  return {};
}

}  // namespace kroton::codegen
