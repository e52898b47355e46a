#pragma once

// Lowers some scatters as a formula for each element of the result. Such a result can be fused into its readers. Each
// function returns nothing if the scatter is not of its kind.

#include <optional>

#include "ops/index/index_selection.h"

namespace kroton {

/// For a scatter that puts exactly one value into each line of a constant array, as the gradient of a choice by labels
/// does.
std::optional<Array> try_lower_one_hot(Lowering& lowering, const Array& source, const Scalars& domain, Combine combine,
                                       const Lowering::PlacementBody& placement);

/// For the scatters of a stencil and of its gradient: into a slice that covers most of a large array, or into a thin
/// slice of an array that is still to be computed.
std::optional<Array> try_lower_slice(Lowering& lowering, const Array& source, const Array& values,
                                     const Selection& selection, Combine combine);

}  // namespace kroton
