#pragma once

// Decides whether two sets of results differ by more than rounding can explain.

#include <optional>
#include <span>
#include <vector>

#include "compile/reference_call.h"

namespace kroton {

struct Disagreement {
  int result;
  /// In row-major order. It is 0 if the shapes differ.
  std::int64_t element;
};

/// Finds an element of `found` that is further from `expected` than rounding can explain, if there is one.
///
/// If an element differs by more than a few units in the last place, the reference runs again with every value slightly
/// perturbed, or *jittered*. If the jitter moves the element about as far, the element is ill-conditioned and not
/// wrong.
std::optional<Disagreement> find_disagreement(std::span<const Tensor> found, std::span<const Tensor> expected,
                                              const ReferenceCall& reference, std::span<const Tensor* const> leaves);

}  // namespace kroton
