#pragma once

#include <kroton/grad.h>

#include <span>

namespace kroton {

struct Seed {
  Variable variable;
  Variable cotangent;
};

/// Whether the seeds' values count, or the gradients are built only to be transposed.
enum class Seeds : std::uint8_t { Real, StandIns };

/// Reverse-mode differentiation, which every derivative is made from. The cotangents are not differentiated.
std::vector<Variable> pull_back(std::span<const Seed> seeds, const Variables& wrt, const GradOptions& options,
                                Seeds kind = Seeds::Real);

void require_float(const Variable& variable);
/// A user's tangent or cotangent for `variable`, checked for its dtype and shape. `role` is as for `conform`.
Variable conform_derivative(const Variable& derivative, const Variable& variable, std::string_view role);

}  // namespace kroton
