#pragma once

// The factorisations and solves as Kroton's own formulas use them. None of them throws for a singular or an indefinite
// matrix. The public ops add that check.

#include "ops/matrix/matrices.h"

namespace kroton {

struct Factors {
  /// L below the diagonal, and U on and above it.
  Variable both;
  /// The row of the matrix that each row of L U is.
  Variable order;
  /// The diagonal of U, with signs that make its product the determinant. They are all NaN if the matrix has a NaN.
  Variable pivots;
};
Factors factors_of(const Variable& a);

/// The derivative of the determinant, which exists for a singular matrix too.
Variable cofactors(const Variable& a);

/// Gives `value`, which must be the pseudoinverse of `a`.
Variable with_derivatives_of_pinv(const Variable& a, const Variable& value);

/// Solves with the part of `a`, or with the transpose of that part.
Variable unchecked_solve(const Variable& a, const Variable& b, Part part, bool transposes = false);
Variable unchecked_inverse(const Variable& a);

struct SolveOptions {
  Part part;
  bool transposes;
  /// Whether the right-hand side is the identity.
  bool inverts;
};
/// Null unless the node is a solve. Its first inputs are the matrices and the right-hand sides.
const SolveOptions* as_solve(const Apply& node);

enum class Fault : std::uint8_t { Singular, Indefinite };
/// Gives `value`, but fails the call if a matrix of `a` has the fault. `has_fault` has a bool for each pivot.
Variable check_matrices(const Variable& value, const Variable& a, const Variable& has_fault, Fault fault);

}  // namespace kroton
