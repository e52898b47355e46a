#pragma once

#include "ops/core/lowering.h"

namespace kroton {

/// `source` amid copies of `fill`, with a margin before and after each axis. Each element is written once.
Array lower_pad(Lowering& lowering, const Array& source, const Scalars& before, const Scalars& after, Scalar fill);

}  // namespace kroton
