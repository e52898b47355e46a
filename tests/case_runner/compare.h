#pragma once

#include <kroton/tensor.h>

#include <string_view>

#include "case.h"

namespace kroton::cases {

/// Throws a Failure that names the first difference, if `got` is not `want`. Integers and bools compare exactly.
void expect_match(std::string_view what, const Tensor& got, const Tensor& want, Tolerance tolerance);

}  // namespace kroton::cases
