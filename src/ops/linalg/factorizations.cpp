#include "ops/linalg/factorizations.h"

#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>
#include <Eigen/LU>
#include <cmath>
#include <limits>

namespace kroton::dense {
namespace {

using Matrix = Eigen::MatrixXd;
using RowMajor = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Result = Eigen::Map<RowMajor>;

constexpr double nan = std::numeric_limits<double>::quiet_NaN();

/// Converts to the one layout that every factorisation uses, so that Eigen's templates are compiled only once.
Matrix load(Square a) { return Eigen::Map<const RowMajor>(a.data, a.size, a.size); }
Matrix lower_triangle(Square a) { return load(a).triangularView<Eigen::Lower>(); }
bool has_zero_pivot(const Matrix& triangle) { return (triangle.diagonal().array() == 0).any(); }

/// A product that keeps its exponent separately, so that it overflows or underflows only if its final value does.
class WideProduct {
 public:
  WideProduct(double sign, const Eigen::VectorXd& factors) : fraction_(sign) {
    for (const double factor : factors) *this = times(factor);
  }

  WideProduct times(double factor) const {
    int own = 0;
    int carried = 0;
    WideProduct product = *this;
    product.fraction_ = std::frexp(fraction_ * std::frexp(factor, &own), &carried);
    product.exponent_ += own + carried;
    return product;
  }

  double value() const { return std::scalbln(fraction_, exponent_); }

 private:
  double fraction_;
  std::int64_t exponent_ = 0;
};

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

double determinant(Square a) {
  if (a.size == 0) return 1;
  const Eigen::PartialPivLU<Matrix> lu(load(a));
  return WideProduct(static_cast<double>(lu.permutationP().determinant()), lu.matrixLU().diagonal()).value();
}

SignAndLog log_determinant(Square a) {
  if (a.size == 0) return {1, 0};
  const Matrix matrix = load(a);
  if (matrix.hasNaN()) return {nan, nan};
  const Eigen::PartialPivLU<Matrix> lu(matrix);
  SignAndLog result{static_cast<double>(lu.permutationP().determinant()), 0};
  // One pivot at a time, since Eigen's vector logarithm takes a subnormal number for the smallest normal one.
  for (const double pivot : lu.matrixLU().diagonal()) {
    if (pivot == 0) return {0, -HUGE_VAL};
    result.sign *= std::isnan(pivot) ? nan : std::copysign(1.0, pivot);
    result.log_magnitude += std::log(std::abs(pivot));
  }
  return result;
}

// With full pivoting, a = P' L U Q', and only the last pivots can be 0. If two pivots are 0, every cofactor is 0.
// Otherwise the adjugate of U follows from U's leading block, without a division by the last pivot.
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
  Matrix factors = lu.matrixLU();
  Matrix rows = lu.permutationP();
  factors.triangularView<Eigen::UnitLower>().solveInPlace(rows);
  // The part that comes from the last row is not multiplied by the last pivot. It is solved separately, as a column,
  // because it may differ hugely in size from the rest.
  const Eigen::RowVectorXd last_row = rows.row(last);
  rows.row(last).setZero();
  Matrix column = Eigen::VectorXd::Unit(a.size, last);
  for (Matrix* sides : {&rows, &column}) {
    upper.triangularView<Eigen::Upper>().solveInPlace(*sides);
    *sides = lu.permutationQ() * *sides;
  }
  const auto sign = static_cast<double>(lu.permutationP().determinant() * lu.permutationQ().determinant());
  const WideProduct leading(sign, upper.diagonal());
  const WideProduct whole = leading.times(last_pivot);
  for (Eigen::Index i = 0; i < a.size; ++i) {
    for (Eigen::Index j = 0; j < a.size; ++j)
      out(i, j) = whole.times(rows(j, i)).value() + leading.times(column(j, 0) * last_row(i)).value();
  }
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
