#include "ops/sparse/sparse_product.h"

#include <kroton/elementwise.h>
#include <kroton/indexing.h>
#include <kroton/reductions.h>
#include <kroton/shaping.h>

#include "codegen/linalg/algorithms.h"
#include "ops/core/loaders.h"
#include "ops/core/primitive.h"
#include "ops/core/reference_helpers.h"
#include "ops/matrix/matrix_batch.h"

namespace kroton {
namespace {

/// Adds up the rows of `terms`, each into the row that `rows` gives for it. Unlike the primitive, it carries masks and
/// batches.
Derivative scattered(const Derivative& terms, const Variable& rows, const Variable& row_count) {
  Extents extents = shape(terms.value);
  extents.end()[-2] = row_count;
  const Variable nothing = broadcast_to(filler(terms.value.dtype(), terms.masking), extents);
  return terms.with_value(inc_subtensor(nothing(ellipsis, rows, slice()), terms.value));
}

/// Inputs: the values, the row starts, the columns, and the dense matrix.
class SparseProduct final : public Primitive {
 public:
  std::string_view name() const override { return "sparse_dot"; }
  bool always_pulls_back_to(int input) const override { return input == 0 || input == 3; }
  Linearity linearity(int input) const override {
    return always_pulls_back_to(input) ? Linearity::Factor : Linearity::None;
  }

  std::vector<ExtentList> result_shapes(ShapeContext& context) const override {
    context.equal(context.shape(0)[0], context.shape(2)[0], "a sparse matrix has {} values and {} columns");
    context.require(0 < context.shape(1)[0], {Failure::Kind::Shape, "a sparse matrix has no row start"});
    return {{context.shape(1)[0] - 1, context.shape(3)[1]}};
  }

  void evaluate(const Evaluation& evaluation) const override {
    const auto starts = evaluation.input(1).to_vector<std::int64_t>();
    const auto columns = evaluation.input(2).to_vector<std::int64_t>();
    const std::int64_t height = evaluation.input(3).shape()[0];
    const std::int64_t width = evaluation.result().shape()[1];
    with_wide_type(evaluation.result().dtype(), [&]<class Wide>(Wide) {
      const std::vector<Wide> values = evaluation.input(0).to_vector<Wide>();
      const std::vector<Wide> dense = evaluation.input(3).to_vector<Wide>();
      std::vector<Accumulator<Wide>> totals(evaluation.result().size());
      for (std::int64_t row = 0; row + 1 < std::ssize(starts); ++row) {
        for (std::int64_t at = starts[row]; at < starts[row + 1]; ++at) {
          if (at < 0 || at >= std::ssize(values) || columns[at] < 0 || columns[at] >= height)
            evaluation.shapes.fail({Failure::Kind::Value, "an index of the sparse matrix is out of range"});
          for (std::int64_t j = 0; j < width; ++j)
            totals[row * width + j] += static_cast<Accumulator<Wide>>(values[at]) * dense[columns[at] * width + j];
        }
      }
      store(std::vector<Wide>(totals.begin(), totals.end()), evaluation.result());
    });
  }

  std::vector<Array> lower(Lowering& lowering) const override {
    if (lowering.target().has_gpu) return lowering.call_out();
    const Scalars shape = lowering.result_shape();
    const MatrixBatch batch(lowering, shape);
    return batch.run(codegen::algorithms::sparse_product,
                     {batch.as_column(lowering.input(0)), batch.as_column(lowering.input(1)),
                      batch.as_column(lowering.input(2)), lowering.input(3)},
                     {{shape[0], shape[1], lowering.result_dtype()}});
  }

  std::vector<Derivative> pull_back(const Pullback& pullback) const override {
    const SparseMatrix a = matrix_in(pullback.node.inputs());
    const Variable& dense = pullback.input(3);
    const Derivative at_entries = pullback.cotangent().with_value(pullback.cotangent().value[rows_of_entries(a)]);
    return {add_up(chain(at_entries, dense[a.columns]), [](const Variable& x) { return sum(x, {.axis = 1}); }),
            {},
            {},
            scattered(chain(at_entries, expand_dims(a.values, 1)), a.columns, shape(dense, 0))};
  }

  std::vector<Derivative> push_forward(const Pushforward& pushforward) const override {
    const SparseMatrix a = matrix_in(pushforward.node.inputs());
    const Variable& dense = pushforward.input(3);
    const auto product = [&](const Derivative& tangent, bool is_of_values) -> Derivative {
      if (!tangent.defined()) return {};
      if (!tangent.is_masked())
        return {is_of_values ? sparse_product(a.with_values(tangent.value), dense) : sparse_product(a, tangent.value)};
      const Derivative terms = is_of_values
                                   ? chain(tangent.with_value(expand_dims(tangent.value, 1)), dense[a.columns])
                                   : chain(tangent.with_value(tangent.value[a.columns]), expand_dims(a.values, 1));
      return scattered(terms, rows_of_entries(a), a.row_count());
    };
    return {product(pushforward.tangents[0], true) + product(pushforward.tangents[3], false)};
  }

  std::vector<Batched> batch(const Batching& batching) const override {
    if (batching.is_batched[1] || batching.is_batched[2])
      reject<ShapeError>("the pattern of a sparse matrix would differ within the batch");
    const SparseMatrix a = matrix_in(batching.inputs);
    const Variable& dense = batching.inputs[3];
    if (batching.is_batched[0]) {
      const Variable terms = expand_dims(a.values, -1) * dense(ellipsis, a.columns, slice());
      return {{scattered({terms}, rows_of_entries(a), a.row_count()).value}};
    }
    // The members become further columns.
    const Variable width = shape(dense, 2);
    const Variable joined = reshape(transpose(dense, {1, 0, 2}), {shape(dense, 1), batching.count * width});
    return {{transpose(reshape(sparse_product(a, joined), {a.row_count(), batching.count, width}), {1, 0, 2})}};
  }

 private:
  static SparseMatrix matrix_in(std::span<const Variable> inputs) {
    return {inputs[1], inputs[2], inputs[0], shape(inputs[3], -2)};
  }
};

}  // namespace

Variable rows_of_entries(const SparseMatrix& a) {
  const Variable marks = zeros({shape(a.columns, 0) + 1}, DType::Int64);
  return cumsum(inc_subtensor(marks[a.row_starts[slice(1, none)]], 1))[slice(0, shape(a.columns, 0))];
}

Variable sparse_product(const SparseMatrix& a, const Variable& b) {
  return apply<SparseProduct>({a.values, a.row_starts, a.columns, b});
}

Loaders sparse_loaders() {
  const auto load = [](const SavedNode& node) {
    const Variables& x = node.inputs(4);
    SavedNode::require(x[0].ndim() == 1 && x[1].ndim() == 1 && x[2].ndim() == 1 && x[3].ndim() == 2 &&
                           x[0].dtype() == x[3].dtype() && x[0].dtype() != DType::Bool && is_integer(x[1].dtype()) &&
                           is_integer(x[2].dtype()),
                       "its inputs do not go together");
    return sparse_product({x[1], x[2], x[0], {}}, x[3]);
  };
  return {{"sparse_dot", load}};
}

}  // namespace kroton
