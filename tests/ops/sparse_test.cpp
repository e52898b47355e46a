// Sparse matrices, against the dense matrices that they stand for.

#include <kroton/eigen_sparse.h>
#include <kroton/io.h>

#include "support/helpers.h"
#include "support/scratch_folder.h"

namespace kroton::testing {
namespace {

Tensor indices(const std::vector<std::int32_t>& values) { return values; }

/// It has an empty row, columns out of order, and two entries in one place.
SparseTensor untidy() { return {indices({0, 3, 3, 5}), indices({3, 0, 3, 1, 2}), doubles({1, 2, 3, 4, 5}), 4}; }
Tensor tidy() { return array({{2., 0., 0., 4.}, {0., 0., 0., 0.}, {0., 4., 5., 0.}}); }

List<In> inputs_of(const SparseMatrix& a) { return {a.row_starts, a.columns, a.values, a.column_count}; }

TEST_CASE("a sparse matrix multiplies, transposes and converts as its dense form does") {
  IN_EVERY_MODE();
  const SparseMatrix a = sparse_matrix("a", DType::Float64);
  const SparseTensor value = untidy();
  const Variable dense = constant(tidy()), right = constant(counting({4, 20})), left = constant(counting({2, 3}));
  check_values({{a.row_starts, value.row_starts},
                {a.columns, value.columns},
                {a.values, value.values},
                {a.column_count, Tensor(std::int64_t{4})}},
               {{to_dense(a), tidy()},
                {to_dense(transpose(a)), transpose(dense).eval()},
                {dot(a, right), dot(dense, right).eval()},
                {dot(a, right(slice(), 1)), dot(dense, right(slice(), 1)).eval()},
                {dot(left, a), dot(left, dense).eval()},
                {dot(left[1], a), dot(left[1], dense).eval()},
                {to_sparse(to_dense(a)).row_starts, indices({0, 2, 2, 4})},
                {to_sparse(to_dense(a)).columns, indices({0, 3, 1, 2})},
                {to_sparse(to_dense(a)).values, doubles({2, 4, 4, 5})},
                {dot(to_sparse(to_dense(a)), right), dot(dense, right).eval()},
                {dot(a.with_values(cast(a.values, DType::Int32)), arange(4)), integers({12, 0, 14})}});
}

TEST_CASE("a long row of float32 keeps its digits") {
  IN_EVERY_MODE();
  const Variable values = fvector("values");
  const SparseMatrix a{constant(indices({0, 1'000'000})), zeros({1'000'000}, DType::Int32), values, 1};
  check_values({{values, Tensor::full({1'000'000}, 0.1F)}},
               {{dot(a, ones({1}, DType::Float32)), floats({1e5})},
                {dot(a, ones({1, 2}, DType::Float32))[0], floats({1e5, 1e5})}});
}

TEST_CASE("a sparse matrix may have no entry, no row or no column") {
  IN_EVERY_MODE();
  for (const auto& [rows, columns] : {std::pair{0, 3}, {3, 0}, {2, 2}}) {
    const SparseMatrix a = to_sparse(zeros({rows, columns}, DType::Float64));
    CHECK(dot(a, ones({columns}, DType::Float64)).eval() == Tensor::zeros({rows}));
    CHECK(to_dense(transpose(a)).eval() == Tensor::zeros({columns, rows}));
  }
}

TEST_CASE("a sparse product has derivatives in both modes, and batches") {
  IN_EVERY_MODE();
  const Variable values = dvector("values"), x = dmatrix("x");
  const SparseMatrix a = constant(untidy()).with_values(values);
  const auto all_of = [&](const Variable& y) {
    const Variable cost = sum(sin(y)), slopes = grad(cost, values);
    return concatenate({slopes, flatten(grad(cost, x)), flatten(Rop(y, x, cos(x))),
                        flatten(Rop(y, values, cos(values))), flatten(grad(sum(slopes * slopes), x)),
                        flatten(jacobian(y, values, {Direction::Forward})),
                        flatten(jacobian(y, x, {Direction::Forward})), flatten(jacobian(y, x, {Direction::Reverse})),
                        flatten(vectorize(y, {{x, stack({x, x * x})}})),
                        flatten(vectorize(y, {{x, stack({x, -x})}, {values, stack({values, values + 1})}}))});
  };
  const Outputs got =
      function({values, x}, {all_of(dot(a, x)), all_of(dot(to_dense(a), x))})(untidy().values, counting({4, 2}));
  check_close(got[0], got[1]);
  // An infinite entry in a row that takes no part adds nothing.
  check_values({{values, doubles({infinity, 2, 3, 4, 5})}, {x, Tensor::ones({4, 1})}},
               {{grad(sum(where(arange(3) == 2, dot(a, x)(slice(), 0), 0)), x), array({{0.}, {4.}, {5.}, {0.}})}});
}

TEST_CASE("indices that describe no matrix are refused") {
  IN_EVERY_MODE();
  const SparseMatrix a = sparse_matrix("a", DType::Float64);
  const Variable x = ones({4}, DType::Float64);
  for (const Variable& y : {dot(a, x), dot(x[slice(0, 3)], a), to_dense(a), to_dense(transpose(a))}) {
    const Function f = function(inputs_of(a), y);
    const auto [starts, columns, values, count] = untidy();
    CHECK_ERROR(f(indices({0, 4, 3, 5}), columns, values, count), ValueError, "row starts");
    CHECK_ERROR(f(indices({1, 3, 3, 5}), columns, values, count), ValueError, "row starts");
    CHECK_ERROR(f(indices({0, 3, 3, 1 << 30}), columns, values, count), ValueError, "row starts");
    CHECK_ERROR(f(starts, indices({3, 0, -1, 1, 2}), values, count), ValueError, "out of range");
    CHECK_ERROR(f(starts, indices({3, 0, 1 << 30, 1, 2}), values, count), ValueError, "out of range");
    CHECK_ERROR(f(starts, columns, doubles({1, 2}), count), ShapeError, "2 values and 5 columns");
  }
  CHECK_ERROR(dot(constant(untidy()), ones({5}, DType::Float64)).eval(), ShapeError, "5 rows", "4 columns");
  CHECK_ERROR(dot(SparseMatrix(), x), ValueError, "undefined");
  CHECK_ERROR(dot(SparseMatrix{x, a.columns, a.values, 4}, x), TypeError, "integers");
}

TEST_CASE("a function with a sparse product is saved and loaded") {
  const ScratchFolder folder;
  const Variable x = dvector("x");
  save_function(folder / "f", function({x}, dot(constant(untidy()), x)));
  CHECK(load_function(folder / "f")(doubles({1, 2, 3, 4}))[0] == doubles({18, 0, 23}));
}

TEST_CASE("Eigen's compressed rows are viewed in both directions, and anything else is copied") {
  EigenCompressedRows<double> rows(3, 4);
  rows.insert(2, 1) = 4;
  rows.insert(0, 3) = 7;
  const Tensor dense = array({{0., 0., 0., 7.}, {0., 0., 0., 0.}, {0., 4., 0., 0.}});
  CHECK(to_dense(constant(view_sparse(rows))).eval() == dense);
  rows.makeCompressed();
  const SparseTensor view = view_sparse(rows);
  CHECK(view.values.data<double>().data() == rows.valuePtr());
  CHECK(view_as_eigen<double>(view).valuePtr() == rows.valuePtr());
  CHECK(view_as_eigen<double>(view).coeff(2, 1) == 4);
  CHECK(to_dense(constant(to_sparse_tensor(Eigen::SparseMatrix<double>(rows)))).eval() == dense);
  const SparseTensor unsorted = untidy();
  CHECK_ERROR(view_as_eigen<double>(unsorted), ValueError, "ascend");
}

}  // namespace
}  // namespace kroton::testing
