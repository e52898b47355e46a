#pragma once

// The primitive behind the Fourier transforms, in its three parts: the op, its reference and its lowering.

#include "ops/core/primitive.h"

namespace kroton {

/// None is scaled, so each backward transform is the adjoint of its forward one, but for the weights of a real
/// transform's terms.
enum class FourierKind : std::uint8_t { Forward, Backward, RealForward, RealBackward };

void evaluate_fourier(FourierKind kind, const Tensor& input, Tensor& result);
Array lower_fourier(FourierKind kind, Lowering& lowering);

}  // namespace kroton
