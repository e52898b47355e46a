#pragma once

// Dense factorisations of one row-major float64 matrix, through Eigen. A NaN in the matrix gives NaN in the result.

#include <cstdint>

namespace kroton::dense {

struct Square {
  const double* data;
  std::int64_t size;
};

enum class Part : std::uint8_t { Whole, Lower, Upper };

/// Overwrites the `columns` right-hand sides with the solutions. False if `a` is exactly singular.
bool solve(Square a, Part part, double* b, std::int64_t columns);
/// False if `a` is not positive definite.
bool cholesky(Square a, double* factor);
double determinant(Square a);
struct SignAndLog {
  double sign;
  double log_magnitude;
};
SignAndLog log_determinant(Square a);
/// The derivative of the determinant, which exists for a singular matrix too.
void cofactors(Square a, double* result);
void eigenpairs(Square a, double* values, double* vectors);

}  // namespace kroton::dense
