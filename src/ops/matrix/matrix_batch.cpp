#include "ops/matrix/matrix_batch.h"

#include <algorithm>

#include "codegen/ir/analysis.h"
#include "codegen/linalg/algorithms.h"

namespace kroton {

Scalar MatrixBatch::Member::operator()(const Array& matrices, codegen::ScalarOrNumber row,
                                       codegen::ScalarOrNumber column) const {
  const auto rank = std::ssize(matrices.shape) - 2;
  Scalars position(position_.end() - rank, position_.end());
  for (int axis = 0; axis < rank; ++axis) {
    if (lowering_.is_one(matrices.shape[axis])) position[axis] = position[axis].like(0);
  }
  position.insert(position.end(), {row.beside(rows_of(matrices)), column.beside(rows_of(matrices))});
  return lowering_.read(matrices, position);
}

bool MatrixBatch::is_single() const {
  return std::ranges::all_of(batch_, [](Scalar extent) { return extent.as_integer() == 1; });
}

Scalars MatrixBatch::with_batch(const Scalars& extents) const {
  Scalars shape = batch_;
  shape.insert(shape.end(), extents.begin(), extents.end());
  return shape;
}

MatrixBatch::Member MatrixBatch::member_at(const Scalars& position) const {
  return {lowering_, {position.begin(), position.begin() + std::ssize(batch_)}};
}

Array MatrixBatch::view(Scalar rows, Scalar columns, const Element& element) const {
  return lowering_.view(with_batch({rows, columns}),
                        [&](const Scalars& at) { return element(member_at(at), at.end()[-2], at.back()); });
}

Array MatrixBatch::define(Scalar rows, Scalar columns, const Element& element) const {
  return lowering_.define(with_batch({rows, columns}),
                          [&](const Scalars& at) { return element(member_at(at), at.end()[-2], at.back()); });
}

Array MatrixBatch::transposed(const Array& matrices) const {
  return view(columns_of(matrices), rows_of(matrices),
              [&](const Member& at, Scalar i, Scalar j) { return at(matrices, j, i); });
}

Array MatrixBatch::reduce(Combine combine, Scalar rows, Scalar columns, Scalar count, const Term& term) const {
  std::vector<bool> is_reduced(batch_.size() + 3);
  is_reduced.back() = true;
  const auto body = [&](const Scalars& at) { return term(member_at(at), at.end()[-3], at.end()[-2], at.back()); };
  return without_axes(lowering_.reduce(with_batch({rows, columns, count}), is_reduced, combine, body), 1);
}

Array MatrixBatch::reduce_whole(Combine combine, Scalar rows, Scalar columns, const Element& element) const {
  std::vector<bool> is_reduced(batch_.size());
  is_reduced.resize(batch_.size() + 2, true);
  return lowering_.reduce(with_batch({rows, columns}), is_reduced, combine,
                          [&](const Scalars& at) { return element(member_at(at), at.end()[-2], at.back()); });
}

Array MatrixBatch::as_column(const Array& vectors) const {
  Scalars shape = vectors.shape;
  shape.push_back(one());
  return lowering_.view(shape, [&](const Scalars& at) { return lowering_.read(vectors, {at.begin(), at.end() - 1}); });
}

Array MatrixBatch::without_axes(const Array& matrices, int count) const {
  return lowering_.view({matrices.shape.begin(), matrices.shape.end() - count}, [&](Scalars at) {
    at.resize(matrices.shape.size(), one().like(0));
    return lowering_.read(matrices, at);
  });
}

std::vector<Array> MatrixBatch::run(const codegen::Algorithm& algorithm, const std::vector<Array>& inputs,
                                    const std::vector<ResultType>& results, bool leads_layout) const {
  codegen::ScalarPool& pool = lowering_.pool();
  codegen::Procedure procedure{&algorithm, batch_, {}};
  std::erase_if(procedure.batch, [](Scalar extent) { return extent.as_integer() == 1; });
  const Member at(lowering_, lowering_.position_in(batch_));
  const auto row_axis = static_cast<int>(procedure.batch.size());
  for (const Array& input : inputs)
    procedure.inputs.push_back(
        {rows_of(input), columns_of(input), at(input, pool.index(row_axis), pool.index(row_axis + 1))});
  choose_layout(procedure, lowering_.target(), [&](Scalar extent) { return lowering_.estimate(extent); });

  std::vector<Array> arrays;
  for (const ResultType& result : results) {
    const Scalar stride = procedure.batch_stride;
    const Array stored = lowering_.allocate(
        stride.defined() ? Scalars{result.rows, result.columns, stride} : with_batch({result.rows, result.columns}),
        result.dtype);
    procedure.results.push_back({result.rows, result.columns, stored.id});
    if (!stride.defined()) {
      arrays.push_back(stored);
      continue;
    }
    arrays.push_back(lowering_.view(with_batch({result.rows, result.columns}), [&](const Scalars& position) {
      const Scalar matrix = codegen::row_major_offset(pool, batch_, std::span(position).first(batch_.size()));
      return lowering_.read(stored, {position.end()[-2], position.back(), matrix});
    }));
    // Larger matrices fill vectors with their own rows, and a short batch does not.
    constexpr std::int64_t limit = 64;
    if (leads_layout && lowering_.estimate(result.rows * result.columns) <= limit &&
        lowering_.estimate(stride) >= limit)
      lowering_.lead_layout(arrays.back());
  }
  lowering_.run_procedure(std::move(procedure));
  return arrays;
}

}  // namespace kroton
