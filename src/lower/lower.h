#pragma once

// From an optimised graph and the extents of one call to a program. lower.cpp lists the passes.

#include <string>
#include <vector>

#include "lower/build/variant_request.h"
#include "lower/ir/lowered_variant.h"

namespace kroton {

/// If set, every variant is verified as in Debug mode. Kroton's own tests set it before they compile anything.
inline bool verifies_every_variant = false;

/// Throws the error, if there is one, that the extents at hand would cause before any kernel ran.
LoweredVariant lower(const VariantRequest& request);

/// The passes and choices that `lower` leaves out if the control says so.
std::vector<std::string> optional_pass_names();
/// The passes that always run. They can be traced, like the others.
std::vector<std::string> required_pass_names();

/// The results' shapes, with 0 for each data-dependent extent. It throws what `lower` would.
std::vector<Shape> result_shapes(const NodeOrder& order, const std::vector<Variable>& leaves,
                                 std::span<const Shape> leaf_shapes);

}  // namespace kroton
