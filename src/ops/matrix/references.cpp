#include "ops/matrix/references.h"

#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>
#include <Eigen/LU>
#include <Eigen/QR>
#include <Eigen/SVD>
#include <algorithm>
#include <cmath>
#include <limits>

namespace kroton::dense {
namespace {

using Matrix = Eigen::MatrixXd;
using RowMajor = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Result = Eigen::Map<RowMajor>;

constexpr double nan = std::numeric_limits<double>::quiet_NaN();

/// Converts to the one layout that every factorisation uses, so that Eigen's templates are compiled only once.
Matrix load(View a) { return Eigen::Map<const RowMajor>(a.data, a.rows, a.columns); }
Matrix lower_triangle(View a) { return load(a).triangularView<Eigen::Lower>(); }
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

struct SignAndLog {
  double sign;
  double log_magnitude;
};

SignAndLog log_determinant(View a) {
  if (a.rows == 0) return {1, 0};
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

/// The sign of the first element of the largest magnitude.
double sign_of_largest(const Eigen::VectorXd& vector) {
  Eigen::Index largest = 0;
  vector.cwiseAbs().maxCoeff(&largest);
  return vector(largest) < 0 ? -1 : 1;
}

}  // namespace

void solve(View a, Part part, bool transposes, double* b, std::int64_t columns) {
  Result result(b, a.rows, columns);
  Matrix x = result;
  Matrix factors = load(a);
  if (transposes) {
    factors.transposeInPlace();
    part = mirrored(part);
  }
  if (part == Part::Whole) {
    const Eigen::PartialPivLU<Matrix> lu(factors);
    factors = lu.matrixLU();
    x = lu.permutationP() * x;
    factors.triangularView<Eigen::UnitLower>().solveInPlace(x);
  }
  if (part == Part::Lower) {
    factors.triangularView<Eigen::Lower>().solveInPlace(x);
  } else {
    factors.triangularView<Eigen::Upper>().solveInPlace(x);
  }
  result = x;
}

void cholesky(View a, Results results) {
  const Eigen::LLT<Matrix> llt(lower_triangle(a));
  Result factor(results[0], a.rows, a.rows);
  factor = Matrix(llt.matrixL());
  if (llt.info() != Eigen::Success) factor(0, 0) = 0;
}

void lu(View a, Results results) {
  const Matrix matrix = load(a);
  const Eigen::PartialPivLU<Matrix> lu(matrix);
  Result(results[0], a.rows, a.rows) = lu.matrixLU();
  for (Eigen::Index i = 0; i < a.rows; ++i) results[1][lu.permutationP().indices()(i)] = static_cast<double>(i);
  Eigen::Map<Eigen::VectorXd> pivots(results[2], a.rows);
  pivots = lu.matrixLU().diagonal();
  // Replays the exchanges of rows, each of which negates its pivot.
  Eigen::VectorXi destinations = lu.permutationP().indices();
  for (Eigen::Index k = 0; k < a.rows; ++k) {
    if (destinations(k) == k) continue;
    std::swap(destinations(k), *std::find(destinations.begin() + k, destinations.end(), k));
    pivots(k) = -pivots(k);
  }
  if (matrix.hasNaN()) pivots.setConstant(nan);
}

void det(View a, Results results) {
  *results[0] = 1;
  if (a.rows == 0) return;
  const Eigen::PartialPivLU<Matrix> lu(load(a));
  *results[0] = WideProduct(static_cast<double>(lu.permutationP().determinant()), lu.matrixLU().diagonal()).value();
}

void det_sign(View a, Results results) { *results[0] = log_determinant(a).sign; }
void logabsdet(View a, Results results) { *results[0] = log_determinant(a).log_magnitude; }

// With full pivoting, a = P' L U Q', and only the last pivots can be 0. If two pivots are 0, every cofactor is 0.
// Otherwise the adjugate of U follows from U's leading block, without a division by the last pivot.
void cofactors(View a, Results results) {
  Result out(results[0], a.rows, a.rows);
  if (!load(a).allFinite()) {
    out.setConstant(nan);
    return;
  }
  const Eigen::FullPivLU<Matrix> lu(load(a));
  const Eigen::Index last = a.rows - 1;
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
  Matrix column = Eigen::VectorXd::Unit(a.rows, last);
  for (Matrix* sides : {&rows, &column}) {
    upper.triangularView<Eigen::Upper>().solveInPlace(*sides);
    *sides = lu.permutationQ() * *sides;
  }
  const auto sign = static_cast<double>(lu.permutationP().determinant() * lu.permutationQ().determinant());
  const WideProduct leading(sign, upper.diagonal());
  const WideProduct whole = leading.times(last_pivot);
  for (Eigen::Index i = 0; i < a.rows; ++i) {
    for (Eigen::Index j = 0; j < a.rows; ++j)
      out(i, j) = whole.times(rows(j, i)).value() + leading.times(column(j, 0) * last_row(i)).value();
  }
}

void eigh(View a, Results results) {
  Eigen::Map<Eigen::VectorXd> eigenvalues(results[0], a.rows);
  Result eigenvectors(results[1], a.rows, a.rows);
  const Matrix lower = lower_triangle(a);
  if (!lower.allFinite()) {
    eigenvalues.setConstant(nan);
    eigenvectors.setConstant(nan);
    return;
  }
  const Eigen::SelfAdjointEigenSolver<Matrix> solver(lower);
  eigenvalues = solver.eigenvalues();
  eigenvectors = solver.eigenvectors();
  for (Eigen::Index j = 0; j < a.rows; ++j) eigenvectors.col(j) *= sign_of_largest(eigenvectors.col(j));
}

void qr(View a, Results results) {
  const Eigen::Index count = std::min(a.rows, a.columns);
  Matrix scaled = load(a);
  // Eigen squares the elements.
  Eigen::VectorXd sizes = scaled.cwiseAbs().colwise().maxCoeff();
  for (double& size : sizes) size = size > 0 && std::isfinite(size) ? std::ldexp(1.0, std::ilogb(size)) : 1;
  for (Eigen::Index j = 0; j < a.columns; ++j) scaled.col(j) /= sizes(j);
  const Eigen::HouseholderQR<Matrix> qr(scaled);
  Result q(results[0], a.rows, count);
  Result r(results[1], count, a.columns);
  Matrix columns = Matrix::Identity(a.rows, count);
  columns.applyOnTheLeft(qr.householderQ());
  for (Eigen::Index i = 0; i < count; ++i) {
    const double sign = qr.matrixQR()(i, i) < 0 ? -1 : 1;
    q.col(i) = sign * columns.col(i);
    for (Eigen::Index j = 0; j < a.columns; ++j) r(i, j) = j < i ? 0 : sign * qr.matrixQR()(i, j) * sizes(j);
  }
}

void svd(View a, Results results) {
  const Eigen::Index count = std::min(a.rows, a.columns);
  Result u(results[0], a.rows, count);
  Eigen::Map<Eigen::VectorXd> values(results[1], count);
  Result vt(results[2], count, a.columns);
  const Matrix matrix = load(a);
  if (!matrix.allFinite()) {
    u.setConstant(nan);
    values.setConstant(nan);
    vt.setConstant(nan);
    return;
  }
  constexpr int thin = Eigen::ComputeThinU | Eigen::ComputeThinV;
#if EIGEN_VERSION_AT_LEAST(3, 4, 90)
  const Eigen::JacobiSVD<Matrix, thin> svd(matrix);
#else
  const Eigen::JacobiSVD<Matrix> svd(matrix, thin);
#endif
  values = svd.singularValues();
  for (Eigen::Index i = 0; i < count; ++i) {
    const double sign = sign_of_largest((a.rows < a.columns ? svd.matrixU() : svd.matrixV()).col(i));
    u.col(i) = sign * svd.matrixU().col(i);
    vt.row(i) = sign * svd.matrixV().col(i);
  }
}

}  // namespace kroton::dense
