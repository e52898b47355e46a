// The public ops on sparse matrices. All but the product are composed from gathers and scatters.

#include <kroton/assertion.h>
#include <kroton/elementwise.h>
#include <kroton/indexing.h>
#include <kroton/inputs.h>
#include <kroton/reductions.h>
#include <kroton/shaping.h>

#include <limits>

#include "graph/diagnostics.h"
#include "graph/site.h"
#include "ops/core/promotion.h"
#include "ops/matrix/matrices.h"
#include "ops/shape/shape_ops.h"
#include "ops/sparse/sparse_product.h"

namespace kroton {
namespace {

/// The same matrix, with checks of its indices.
SparseMatrix checked(const SparseMatrix& a) {
  if (!a.row_starts.defined() || !a.columns.defined() || !a.values.defined() || !a.column_count.defined())
    reject<ValueError>("a member of the sparse matrix is undefined");
  for (const Variable& indices : {a.row_starts, a.columns}) {
    if (indices.ndim() != 1 || !is_integer(indices.dtype()))
      reject<TypeError>("the indices {} of a sparse matrix are not a vector of integers", indices);
  }
  if (a.values.ndim() != 1) reject<ShapeError>("the values {} of a sparse matrix are not a vector", a.values);
  if (a.column_count.ndim() != 0 || !is_integer(a.column_count.dtype()))
    reject<TypeError>("the column count {} of a sparse matrix is not an integer scalar", a.column_count);

  const Variable count = shape(a.columns, 0);
  const Variable starts = a.row_starts;
  const Variable ascend = any(starts[slice(0, 1)] == 0) && any(starts[slice(-1, none)] == count) &&
                          all(starts[slice(0, -1)] <= starts[slice(1, none)]);
  return {assert_that(starts, ascend, "the row starts of a sparse matrix must ascend from 0 to its number of entries"),
          assert_that(a.columns, a.columns >= 0 && a.columns < a.column_count,
                      "a column of a sparse matrix is out of range"),
          expect_extent(a.values, -1, count, "a sparse matrix has {} values and {} columns"), a.column_count};
}

Variable as_indices(const Variable& x) {
  constexpr std::int64_t highest = std::numeric_limits<std::int32_t>::max();
  return cast(assert_that(x, x <= highest, "a sparse matrix has too many entries or columns for int32"), DType::Int32);
}

/// The row starts for entries that lie in these rows, once they are sorted by row.
Variable starts_for(const Variable& rows, const Variable& row_count) {
  return as_indices(cumsum(inc_subtensor(zeros({row_count + 1}, DType::Int64)[cast(rows, DType::Int64) + 1], 1)));
}

void require_vector_or_matrix(const Variable& dense) {
  if (dense.ndim() != 1 && dense.ndim() != 2) reject<ShapeError>("{} is neither a vector nor a matrix", dense);
}

std::vector<Variable> promoted_factors(const Variable& values, const Variable& dense) {
  std::vector<Variable> both = promoted({values, dense});
  if (both[0].dtype() == DType::Bool)
    reject<TypeError>("{} and {} are both bools; cast one to a number", values, dense);
  return both;
}

}  // namespace

Variable SparseMatrix::row_count() const { return shape(row_starts, 0) - 1; }

SparseMatrix sparse_matrix(const std::string& name, std::optional<DType> dtype) {
  return {input({DType::Int32, {unknown}}, name + ".row_starts"), input({DType::Int32, {unknown}}, name + ".columns"),
          input({dtype ? *dtype : config().floatX, {unknown}}, name + ".values"), lscalar(name + ".column_count")};
}

SparseMatrix constant(const SparseTensor& matrix) {
  return {constant(matrix.row_starts), constant(matrix.columns), constant(matrix.values),
          constant(Tensor(matrix.column_count))};
}

Variable dot(const SparseMatrix& a, const Operand& b) {
  const Site site(b, "dot");
  require_vector_or_matrix(b);
  if (b.ndim() == 1) return squeeze(dot(a, {expand_dims(b, 1), b.where()}), 1);
  const SparseMatrix valid = checked(a);
  const std::vector<Variable> both = promoted_factors(valid.values, b);
  return sparse_product(
      valid.with_values(both[0]),
      expect_extent(both[1], -2, a.column_count, "the dense operand has {} rows, and the sparse one {} columns"));
}

// A scatter needs no sort, as the transpose would.
Variable dot(const Operand& a, const SparseMatrix& b) {
  const Site site(a, "dot");
  require_vector_or_matrix(a);
  const SparseMatrix valid = checked(b);
  const std::vector<Variable> both = promoted_factors(valid.values, a);
  const Variable dense = transpose(
      expect_extent(both[1], -1, valid.row_count(), "the dense operand has {} columns, and the sparse one {} rows"));
  Extents extents = shape(dense);
  extents[0] = b.column_count;
  const Variable terms = dense[rows_of_entries(valid)] * (a.ndim() == 1 ? both[0] : expand_dims(both[0], 1));
  return transpose(inc_subtensor(zeros(extents, terms.dtype())[valid.columns], terms));
}

SparseMatrix transpose(const SparseMatrix& a, Location where) {
  const Site site(where, "transpose");
  const SparseMatrix valid = checked(a);
  const Variable order = argsort(valid.columns);
  return {starts_for(valid.columns, a.column_count), as_indices(rows_of_entries(valid)[order]), valid.values[order],
          valid.row_count()};
}

Variable to_dense(const SparseMatrix& a, Location where) {
  const Site site(where, "to_dense");
  const SparseMatrix valid = checked(a);
  const Variable nothing = zeros({valid.row_count(), a.column_count}, a.values.dtype());
  return inc_subtensor(nothing(rows_of_entries(valid), valid.columns), valid.values);
}

SparseMatrix to_sparse(const Operand& dense) {
  const Site site(dense, "to_sparse");
  if (dense.ndim() != 2) reject<ShapeError>("{} is not a matrix", dense);
  const std::vector<Variable> places = nonzero(dense);
  return {starts_for(places[0], shape(dense, 0)), as_indices(places[1]), dense(places[0], places[1]), shape(dense, 1)};
}

}  // namespace kroton
