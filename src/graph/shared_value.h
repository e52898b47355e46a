#pragma once

#include <kroton/shared.h>

namespace kroton {

/// The tensor in which a shared variable keeps its value: a view if the memory is borrowed. Its address never changes.
Tensor& storage_of(const Variable& shared);

}  // namespace kroton
