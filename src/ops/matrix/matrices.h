#pragma once

// Small helpers for ops on matrices and on batches of matrices.

#include <kroton/variable.h>

#include <cstdint>

namespace kroton {

enum class Part : std::uint8_t { Whole, Lower, Upper };
/// The same part of the transposed matrix.
Part mirrored(Part part);

/// Throws a ShapeError unless the variable has at least two axes.
void require_matrices(const Variable& a);
/// The same, and casts integers to float64.
Variable as_float_matrices(const Variable& a);
/// Fails the call with a ShapeError unless the matrices are square.
Variable as_square(const Variable& a);

/// Whether each element of a matrix lies on its diagonal, as a matrix of bools.
Variable on_diagonal(const Variable& a);
/// An identity matrix of the same side and dtype.
Variable identity_like(const Variable& a);
/// Reshapes one number for each matrix so that the numbers broadcast against the matrices.
Variable for_each_matrix(const Variable& numbers);
/// The matrices for which `ok` is false become NaN, and so do their derivatives.
Variable nan_unless(const Variable& ok, const Variable& matrices);
/// The symmetric matrix that a lower triangle stands for.
Variable from_lower_triangle(const Variable& a);

/// How far rounding may have moved the eigenvalues or singular values in each vector. The last axis has an extent of 1.
Variable rounding_of_spectrum(const Variable& values);

/// The same matrices, with a promise to the rewrite rules that they are 0 outside a triangle.
Variable marked_as_triangle(const Variable& a, Part part);
/// The triangle that a marked matrix or its transpose lies in, and `Part::Whole` for any other matrix.
Part known_part(const Variable& a);

}  // namespace kroton
