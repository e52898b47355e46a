#pragma once

// Integer keys that put elements of any dtype in the order of `sort`, with NaN last.

#include "codegen/ir/arithmetic.h"

namespace kroton::codegen {

/// An int64 for an element of 8 bytes, and otherwise an int32. -0 comes just before 0, and all NaNs have one key.
Scalar sort_key(Scalar element);
/// The same, except that equal elements have equal keys, as a stable sort needs.
Scalar stable_sort_key(Scalar element);
/// The inverse of `sort_key`, apart from the sign and the payload of a NaN.
Scalar element_with_key(Scalar key, DType dtype);

}  // namespace kroton::codegen
