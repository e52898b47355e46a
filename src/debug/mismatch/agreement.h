#pragma once

#include <optional>
#include <span>
#include <vector>

#include "compile/reference_call.h"

namespace kroton {

struct Disagreement {
  int result;
  /// In row-major order; 0 if it is the shapes that differ.
  std::int64_t element;
};

/// An element of `found` that is further from the reference's than rounding can explain, if there is one.
///
/// Where they differ by more than a few units in the last place, the reference runs again with every value jittered.
/// An element that this moves about as far is ill-conditioned, and not wrong.
std::optional<Disagreement> find_disagreement(std::span<const Tensor> found, std::span<const Tensor> expected,
                                              const ReferenceCall& reference, std::span<const Tensor* const> leaves);

}  // namespace kroton
