#include "ops/factorizations.h"

#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>
#include <Eigen/LU>
#include <limits>

namespace kroton::dense {
namespace {

using Matrix = Eigen::MatrixXd;
using RowMajor = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Result = Eigen::Map<RowMajor>;

constexpr double nan = std::numeric_limits<double>::quiet_NaN();

/// One layout for every factorisation, so that Eigen's templates are compiled once.
Matrix load(Square a) { return Eigen::Map<const RowMajor>(a.data, a.size, a.size); }
Matrix lower_triangle(Square a) { return load(a).triangularView<Eigen::Lower>(); }
bool has_zero_pivot(const Matrix& triangle) { return (triangle.diagonal().array() == 0).any(); }

}  // namespace

bool solve(Square a, Part part, double* b, std::int64_t columns) {
  if (a.size == 0) return true;
  Result result(b, a.size, columns);
  Matrix x = result;
  Matrix factors = load(a);
  if (part == Part::Whole) {
    const Eigen::PartialPivLU<Matrix> lu(factors);
    factors = lu.matrixLU();
    x = lu.permutationP() * x;
    factors.triangularView<Eigen::UnitLower>().solveInPlace(x);
  }
  if (has_zero_pivot(factors)) return false;
  if (part == Part::Lower) {
    factors.triangularView<Eigen::Lower>().solveInPlace(x);
  } else {
    factors.triangularView<Eigen::Upper>().solveInPlace(x);
  }
  result = x;
  return true;
}

bool cholesky(Square a, double* factor) {
  const Eigen::LLT<Matrix> llt(lower_triangle(a));
  Result(factor, a.size, a.size) = Matrix(llt.matrixL());
  return llt.info() == Eigen::Success;
}

double determinant(Square a) { return a.size == 0 ? 1 : Eigen::PartialPivLU<Matrix>(load(a)).determinant(); }

double log_abs_determinant(Square a) {
  return a.size == 0 ? 0 : Eigen::PartialPivLU<Matrix>(load(a)).matrixLU().diagonal().array().abs().log().sum();
}

// With full pivoting, a = P' L U Q' and only the last pivots can be 0. If two are, so is every cofactor; otherwise the
// adjugate of U follows from its leading block without dividing by the last pivot.
void cofactors(Square a, double* result) {
  if (a.size == 0) return;
  Result out(result, a.size, a.size);
  if (!load(a).allFinite()) {
    out.setConstant(nan);
    return;
  }
  const Eigen::FullPivLU<Matrix> lu(load(a));
  const Eigen::Index last = a.size - 1;
  Matrix upper = lu.matrixLU().triangularView<Eigen::Upper>();
  const double last_pivot = upper(last, last);
  upper(last, last) = 1;
  if (has_zero_pivot(upper)) {
    out.setZero();
    return;
  }
  Matrix adjugate = lu.permutationP();
  const auto sign = static_cast<double>(lu.permutationP().determinant() * lu.permutationQ().determinant());
  Matrix factors = lu.matrixLU();
  factors.triangularView<Eigen::UnitLower>().solveInPlace(adjugate);
  adjugate.topRows(last) *= last_pivot;
  upper.triangularView<Eigen::Upper>().solveInPlace(adjugate);
  adjugate = lu.permutationQ() * adjugate;
  out = sign * upper.diagonal().prod() * adjugate.transpose();
}

void eigenpairs(Square a, double* values, double* vectors) {
  if (a.size == 0) return;
  Eigen::Map<Eigen::VectorXd> eigenvalues(values, a.size);
  Result eigenvectors(vectors, a.size, a.size);
  const Matrix lower = lower_triangle(a);
  if (!lower.allFinite()) {
    eigenvalues.setConstant(nan);
    eigenvectors.setConstant(nan);
    return;
  }
  const Eigen::SelfAdjointEigenSolver<Matrix> solver(lower);
  eigenvalues = solver.eigenvalues();
  eigenvectors = solver.eigenvectors();
  for (Eigen::Index column = 0; column < a.size; ++column) {
    Eigen::Index largest = 0;
    eigenvectors.col(column).cwiseAbs().maxCoeff(&largest);
    if (eigenvectors(largest, column) < 0) eigenvectors.col(column) *= -1;
  }
}

}  // namespace kroton::dense
