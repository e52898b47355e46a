#include <kroton/eigen.h>
#include <kroton/kroton.h>

#include <Eigen/Geometry>
#include <Eigen/LU>
#include <sstream>

#include "support/catch.h"

namespace kroton {
namespace {

template <class T>
using Matrix3 = Eigen::Matrix<T, 3, 3>;
template <class T>
using Vector3 = Eigen::Matrix<T, 3, 1>;
using RowMajorXd = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

const Eigen::Matrix3d a_value{{2, -1, 0.5}, {0.25, 3, 1}, {-2, 0.75, 4}};
const Eigen::Vector3d v_value{0.5, -2, 1.5};

bool is_passed_in_place(const auto& value) { return Argument(value).tensor().is_view(); }

TEMPLATE_TEST_CASE("either storage order gives the same tensor", "", Eigen::MatrixXd, RowMajorXd) {
  const TestType m{{1, 2, 3}, {4, 5, 6}};
  const Tensor tensor = array({{1.0, 2.0, 3.0}, {4.0, 5.0, 6.0}});
  CHECK(array(m) == tensor);
  CHECK(to_eigen<TestType>(tensor) == m);
  CHECK(array(m.transpose()) == array({{1.0, 4.0}, {2.0, 5.0}, {3.0, 6.0}}));
  CHECK(array(m.rightCols(2)) == array({{2.0, 3.0}, {5.0, 6.0}}));
  CHECK(array(m.row(1)) == array({4.0, 5.0, 6.0}));
  CHECK(array(m.col(1)) == array({2.0, 5.0}));
  CHECK(array(m.row(0).tail(2)) == array({2.0, 3.0}));
  CHECK(array(m.diagonal()) == array({1.0, 5.0}));
  CHECK(array(m.leftCols(1)) == array({1.0, 4.0}).reshape({2, 1}));
  CHECK(array(m * m.transpose()) == array({{14.0, 32.0}, {32.0, 77.0}}));
  CHECK(array(m.array() > 4) == array({{false, false, false}, {false, true, true}}));
  CHECK(array(TestType(0, 3)).shape() == Shape{0, 3});
}

TEST_CASE("maps with strides are read by their strides") {
  const std::vector memory{0, 1, 2, 3, 4, 5};
  CHECK(array(Eigen::Map<const Eigen::VectorXi, 0, Eigen::InnerStride<2>>(memory.data(), 3)) == array({0, 2, 4}));
  CHECK(array(Eigen::Map<const Eigen::Matrix2i, 0, Eigen::OuterStride<3>>(memory.data())) == array({{0, 3}, {1, 4}}));
}

TEST_CASE("an argument is copied only if it is not row-major and contiguous") {
  const RowMajorXd rows = a_value;
  CHECK(is_passed_in_place(rows));
  CHECK(is_passed_in_place(rows.bottomRows(2)));
  CHECK(is_passed_in_place(a_value.transpose()));
  CHECK(is_passed_in_place(a_value.col(1)));
  CHECK(is_passed_in_place(v_value));
  CHECK_FALSE(is_passed_in_place(a_value));
  CHECK_FALSE(is_passed_in_place(rows.leftCols(2)));
  CHECK_FALSE(array(rows).is_view());
}

TEST_CASE("to_eigen converts the dtype and checks the shape") {
  CHECK(to_eigen<Eigen::RowVector2f>(array({1, 2})) == Eigen::RowVector2f(1, 2));
  CHECK(to_eigen<Eigen::ArrayXi>(array({1.9, -2.9})).matrix() == Eigen::Vector2i(1, -2));
  CHECK(to_eigen<Eigen::MatrixXd>(Tensor::zeros({0, 3})).cols() == 3);
  CHECK_THROWS_AS(to_eigen<Eigen::VectorXd>(Tensor::zeros({3, 1})), TypeError);
  CHECK_THROWS_WITH(to_eigen<Eigen::MatrixXd>(Tensor::zeros({3})), ContainsSubstring("rank 2, but was given [3]"));
  CHECK_THROWS_AS(to_eigen<Eigen::Vector3d>(Tensor::zeros({4})), ShapeError);
  CHECK_THROWS_WITH(to_eigen<Eigen::Matrix3Xd>(Tensor::zeros({2, 3})), ContainsSubstring("needs 3 along axis 0"));
  using AtMostFour = Eigen::Matrix<double, Eigen::Dynamic, 1, 0, 4, 1>;
  CHECK_THROWS_WITH(to_eigen<AtMostFour>(Tensor::zeros({5})), ContainsSubstring("at most 4"));
}

TEST_CASE("Eigen objects are arguments and values of shared variables") {
  const Variable v = dvector("v");
  const Shared w = shared(a_value, "w");
  const Function product = function({v}, dot(w, v));
  CHECK(to_eigen<Eigen::Vector3d>(product(v_value)[0]).isApprox(a_value * v_value));
  w.set_value(a_value.topRows(2));
  CHECK(to_eigen<Eigen::VectorXd>(product(2 * v_value)[0]).isApprox(2 * a_value.topRows(2) * v_value));
  CHECK(v.eval({{v, v_value}}) == array(v_value));
}

/// One template for numbers and for variables.
template <class T>
Matrix3<T> mixture(const Matrix3<T>& a, const Vector3<T>& v, const T& s) {
  const Vector3<T> u = a * v;
  Matrix3<T> result = a * a.transpose() - 2 * a + a.inverse() * 0.5 + s * Matrix3<T>::Identity() - a / s;
  result += (s * a) * (-a) / 4;
  result.col(0) += u.cross(v) * u.dot(v) / v.norm();
  result(2, 1) *= a.trace() + a.determinant() + a.sum() + u.squaredNorm();
  return result + a.array().sin().matrix().cwiseProduct(a.cwiseAbs());
}

TEST_CASE("arithmetic on a matrix of variables builds a graph") {
  const Variable a = dmatrix("a"), v = dvector("v"), s = dscalar("s");
  const Matrix3<Variable> result = mixture(to_eigen<Matrix3<Variable>>(a), to_eigen<Vector3<Variable>>(v), s);
  const Function f = function({a, v, s}, to_variable(result));
  CHECK(to_eigen<Eigen::Matrix3d>(f(a_value, v_value, 1.5)[0]).isApprox(mixture(a_value, v_value, 1.5)));
  CHECK_THROWS_AS(f(Eigen::Matrix4d::Identity(), v_value, 1.5), ShapeError);
}

TEST_CASE("a matrix of variables is differentiated") {
  const Variable a = dmatrix("a");
  const Variable slope = grad(to_eigen<Matrix3<Variable>>(a).determinant(), a);
  const Eigen::Matrix3d cofactors = a_value.determinant() * a_value.inverse().transpose();
  CHECK(to_eigen<Eigen::Matrix3d>(slope.eval({{a, a_value}})).isApprox(cofactors));
}

TEST_CASE("numbers mix with a matrix of variables as literals do") {
  const Shared angle = shared(0.5F, "angle");
  Matrix3<Variable> rotation;
  rotation << cos(angle), -sin(angle), 0, sin(angle), cos(angle), 0, 0, 0, 1;
  const Eigen::Matrix3d expected = Eigen::AngleAxisd(0.5, Eigen::Vector3d::UnitZ()).matrix();

  CHECK(to_variable(rotation).type() == Type{DType::Float32, {3, 3}});
  CHECK(to_variable(0.5 * (a_value * (angle * rotation) * v_value)).type() == Type{DType::Float32, {3}});
  const Variable turned = to_variable(angle * (a_value * (0.5 * rotation) * v_value) + v_value);
  CHECK(to_eigen<Eigen::Vector3d>(turned.eval()).isApprox(0.25 * a_value * expected * v_value + v_value, 1e-6));
}

TEST_CASE("splitting a variable needs its rank and extents") {
  using Scalars = Eigen::Matrix<Variable, Eigen::Dynamic, 1>;
  const Variable pair = input({DType::Float64, {2}}, "pair");
  CHECK(to_eigen<Scalars>(pair).size() == 2);
  CHECK_THROWS_WITH(to_eigen<Scalars>(dvector("v")), ContainsSubstring("a known extent"));
  CHECK_THROWS_AS(to_eigen<Vector3<Variable>>(pair), ShapeError);
  CHECK_THROWS_AS(to_eigen<Matrix3<Variable>>(pair), TypeError);
}

TEST_CASE("a matrix of variables prints as formulas") {
  std::ostringstream out;
  out << 2 * Eigen::Matrix<Variable, 1, 2>(dscalar("x"), dscalar("y"));
  CHECK(out.str() == "(2 * x) (2 * y)");
}

TEST_CASE("A strided slice of an Eigen matrix becomes a tensor") {
  const Eigen::MatrixXd m{{1, 2}, {3, 4}, {5, 6}};
  CHECK(Tensor(m(Eigen::seq(0, 2, 2), Eigen::indexing::all)) == array({{1.0, 2.0}, {5.0, 6.0}}));
}

}  // namespace
}  // namespace kroton
