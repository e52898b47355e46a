#pragma once

// How the matrix ops become procedures, and the kernels that scale their operands.

#include "ops/core/lowering.h"
#include "ops/matrix/matrices.h"

namespace kroton {

Array lower_solve(Lowering& lowering, Part part, bool transposes);

std::vector<Array> lower_cholesky(Lowering& lowering);
std::vector<Array> lower_cofactors(Lowering& lowering);
std::vector<Array> lower_det(Lowering& lowering);
std::vector<Array> lower_det_sign(Lowering& lowering);
std::vector<Array> lower_eigh(Lowering& lowering);
std::vector<Array> lower_logabsdet(Lowering& lowering);
std::vector<Array> lower_lu(Lowering& lowering);
std::vector<Array> lower_qr(Lowering& lowering);
std::vector<Array> lower_svd(Lowering& lowering);

}  // namespace kroton
