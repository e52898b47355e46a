#pragma once

// The op of `pad`. Convolutions use its lowering for the margins of their images.

#include "ops/core/lowering.h"

namespace kroton {

/// `source` surrounded by copies of `fill`, with a margin before and after each axis. Each element is written once.
Array lower_pad(Lowering& lowering, const Array& source, const Scalars& before, const Scalars& after, Scalar fill);

}  // namespace kroton
