#pragma once

// Eigen's matrices as tensors, and Eigen's arithmetic on variables. Opt-in: a program that includes this needs Eigen.

#include <kroton/elementwise.h>
#include <kroton/errors.h>
#include <kroton/indexing.h>
#include <kroton/shaping.h>
#include <kroton/tensor.h>
#include <kroton/variable.h>

#include <Eigen/Core>
#include <concepts>
#include <limits>
#include <string>
#include <vector>

namespace Eigen {

/// Makes a variable an Eigen scalar, so that arithmetic on `Eigen::Matrix<Variable, 3, 3>` builds a graph.
/// Whatever branches on a value, such as pivoting or `normalized`, does not compile.
template <>
struct NumTraits<kroton::Variable> : GenericNumTraits<kroton::Variable> {
  // A high cost makes Eigen keep a subexpression that it needs twice, where it would otherwise build it twice.
  enum { IsSigned = 1, AddCost = HugeCost, MulCost = HugeCost };

  /// Eigen's `operator<<` calls `digits10` in Eigen 3.4, and `max_digits10` in Eigen 5.
  static constexpr int digits10() { return std::numeric_limits<double>::digits10; }
  static constexpr int max_digits10() { return std::numeric_limits<double>::max_digits10; }
};

/// Numbers, and matrices of them, mix with variables as plain literals do.
template <kroton::Element Number, class Operation>
struct ScalarBinaryOpTraits<kroton::Variable, Number, Operation> {
  using ReturnType = kroton::Variable;
};
template <kroton::Element Number, class Operation>
struct ScalarBinaryOpTraits<Number, kroton::Variable, Operation> {
  using ReturnType = kroton::Variable;
};

}  // namespace Eigen

namespace kroton {
namespace detail {

template <class Derived>
void as_eigen_dense(const Eigen::DenseBase<Derived>&);

/// A matrix, an array, a map, a block, or an expression of them.
template <class T>
concept EigenDense = requires(const T& value) { detail::as_eigen_dense(value); };
template <class T>
concept EigenOfNumbers = EigenDense<T> && Element<typename T::Scalar>;
template <class T>
concept EigenOfVariables = EigenDense<T> && std::same_as<typename T::Scalar, Variable>;

template <class T>
using RowMajorMatrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

template <EigenDense Dense>
Shape eigen_shape(Eigen::Index rows, Eigen::Index cols) {
  if (Dense::IsVectorAtCompileTime) return {Dense::ColsAtCompileTime == 1 ? rows : cols};
  return {rows, cols};
}

/// A `Plain` of this shape, whose elements are not set. An `unknown` extent is taken from the Eigen type.
template <EigenDense Plain>
Plain sized_eigen(Shape shape) {
  static_assert(Eigen::Dynamic == unknown);
  const Shape fixed = eigen_shape<Plain>(Plain::RowsAtCompileTime, Plain::ColsAtCompileTime);
  const Shape max_shape = eigen_shape<Plain>(Plain::MaxRowsAtCompileTime, Plain::MaxColsAtCompileTime);
  const auto complaint = [given = shape](const std::string& wanted) {
    return "to_eigen: the Eigen type needs " + wanted + ", but was given " + to_string(given);
  };
  if (shape.ndim() != fixed.ndim()) {
    throw TypeError(complaint("a shape of rank " + std::to_string(fixed.ndim())));
  }
  for (int axis = 0; axis < shape.ndim(); ++axis) {
    const std::string along = " along axis " + std::to_string(axis);
    if (shape[axis] == unknown) shape[axis] = fixed[axis];
    if (shape[axis] == unknown) throw ShapeError(complaint("a known extent" + along));
    if (fixed[axis] != unknown && shape[axis] != fixed[axis]) {
      throw ShapeError(complaint(std::to_string(fixed[axis]) + along));
    }
    if (max_shape[axis] != unknown && shape[axis] > max_shape[axis]) {
      throw ShapeError(complaint("at most " + std::to_string(max_shape[axis]) + along));
    }
  }

  Plain result;
  if constexpr (Plain::IsVectorAtCompileTime) {
    result.resize(shape[0]);
  } else {
    result.resize(shape[0], shape[1]);
  }
  return result;
}

}  // namespace detail

/// Lets an Eigen object be used wherever a tensor or a call's argument is expected. A type that is a vector at compile
/// time has rank 1, and every other type has rank 2. An argument whose memory is already row-major and contiguous is
/// not copied.
template <detail::EigenOfNumbers Dense>
struct TensorConversion<Dense> {
  static Tensor convert(const Dense& value) {
    using T = std::remove_const_t<typename Dense::Scalar>;
    const Shape shape = detail::eigen_shape<Dense>(value.rows(), value.cols());
    // An indexed view of Eigen 3.4 sets DirectAccessBit but has no direct access, hence the test for `data()`.
    if constexpr ((Dense::Flags & Eigen::DirectAccessBit) != 0 && requires { value.data(); }) {
      const bool rows_are_dense = value.cols() <= 1 || value.colStride() == 1;
      const bool rows_are_adjacent = value.rows() <= 1 || value.rowStride() == value.cols();
      if (rows_are_dense && rows_are_adjacent) return Tensor::view<const T>(value.data(), shape);
    }
    Tensor tensor = Tensor::empty(shape, dtype_of<T>);
    detail::RowMajorMatrix<T>::Map(tensor.data<T>().data(), value.rows(), value.cols()) = value;
    return tensor;
  }
};

/// A copy of `tensor`, converted as by `astype`: `to_eigen<Eigen::MatrixXd>(f(x)[0])`.
/// A rank that does not fit the Eigen type is a TypeError, and an extent that does not fit is a ShapeError.
template <detail::EigenOfNumbers Plain>
Plain to_eigen(const Tensor& tensor) {
  using T = typename Plain::Scalar;
  auto result = detail::sized_eigen<Plain>(tensor.shape());
  const bool is_ready = tensor.dtype() == dtype_of<T> && tensor.device() == Device::Cpu;
  const Tensor converted = is_ready ? tensor.view() : tensor.astype(dtype_of<T>);
  result = detail::RowMajorMatrix<T>::Map(converted.data<T>().data(), result.rows(), result.cols());
  return result;
}

/// The elements of `x`, each a scalar variable: `to_eigen<Eigen::Matrix<Variable, 3, 3>>(dmatrix("m"))`.
/// An extent that the type of `x` leaves open is checked at the call.
template <detail::EigenOfVariables Plain>
Plain to_eigen(const Operand& x) {
  auto result = detail::sized_eigen<Plain>(x.type().shape);
  const Variable checked = specify_shape(x, detail::eigen_shape<Plain>(result.rows(), result.cols()));
  const auto at = [&](Eigen::Index position) { return Index(position, x.where()); };
  for (Eigen::Index row = 0; row < result.rows(); ++row) {
    for (Eigen::Index col = 0; col < result.cols(); ++col) {
      result(row, col) = Plain::IsVectorAtCompileTime ? checked[at(row + col)] : checked(at(row), at(col));
    }
  }
  return result;
}

/// One variable that holds these scalars; the inverse of `to_eigen`.
template <detail::EigenOfVariables Dense>
Variable to_variable(const Dense& scalars, Location where = Location::current()) {
  const detail::RowMajorMatrix<Variable> matrix = scalars;
  const std::vector<Variable> elements(matrix.data(), matrix.data() + matrix.size());
  return reshape({stack(elements, {}, where), where}, detail::eigen_shape<Dense>(matrix.rows(), matrix.cols()));
}

}  // namespace kroton
