#include "ops/matrix/lowerings.h"

#include "codegen/linalg/algorithms.h"
#include "codegen/math/floats.h"
#include "codegen/math/math.h"
#include "ops/matrix/matrix_batch.h"

namespace kroton {
namespace {

namespace algorithms = codegen::algorithms;
namespace math = codegen::math;
using At = const MatrixBatch::Member&;

Scalar rows_of(const Array& matrices) { return MatrixBatch::rows_of(matrices); }
Scalar columns_of(const Array& matrices) { return MatrixBatch::columns_of(matrices); }
MatrixBatch::ResultType type_of(const Array& matrices) {
  return {rows_of(matrices), columns_of(matrices), matrices.dtype};
}

bool is_small(Scalar side, const codegen::Algorithm& algorithm) {
  return side.is_constant() && side.as_integer() <= algorithm.max_side_in_lanes;
}

/// For one small matrix, each right-hand side counts as a member of a batch, so that vectors run along them.
Array substitute_by_columns(Lowering& lowering, const codegen::Algorithm& algorithm, std::vector<Array> inputs) {
  const Array sides = inputs.back();
  const Scalar one = lowering.pool().integer(1);
  const MatrixBatch::Member at(lowering, Scalars(sides.shape.size() - 2, one.like(0)));
  for (Array& input : std::span(inputs).first(2)) {
    input = lowering.view({rows_of(input), columns_of(input)},
                          [&](const Scalars& position) { return at(input, position[0], position[1]); });
  }
  inputs.back() = lowering.view({columns_of(sides), rows_of(sides), one},
                                [&](const Scalars& position) { return at(sides, position[1], position[0]); });
  const Array solutions =
      MatrixBatch(lowering, inputs.back().shape).run(algorithm, inputs, {type_of(inputs.back())}, false).front();
  return lowering.view(sides.shape, [&](const Scalars& position) {
    return lowering.read(solutions, {position.back(), position.end()[-2], one.like(0)});
  });
}

/// `sides` must have the whole batch.
Array substitute(Lowering& lowering, const Array& triangle, Part part, bool has_unit_diagonal, const Array& sides) {
  const MatrixBatch batch(lowering, sides.shape);
  const codegen::Algorithm& algorithm =
      part == Part::Lower ? algorithms::forward_substitution : algorithms::back_substitution;
  const Scalar side = rows_of(sides);
  const std::vector inputs{batch.view(side, side, [&](At at, Scalar i, Scalar j) { return at(triangle, i, j); }),
                           batch.view(side, batch.one(),
                                      [&](At at, Scalar i, Scalar) {
                                        return has_unit_diagonal ? at(triangle).like(1) : at(triangle, i, i);
                                      }),
                           sides};
  if (batch.is_single() && is_small(side, algorithm)) return substitute_by_columns(lowering, algorithm, inputs);
  return batch.run(algorithm, inputs, {type_of(sides)}).front();
}

/// The matrices of the first input, with the side that the shape rule has settled on.
Array squares_of(Lowering& lowering, const MatrixBatch& batch) {
  const Scalar side = lowering.result_shape().back();
  return batch.view(side, side, [&](At at, Scalar i, Scalar j) { return at(lowering.input(0), i, j); });
}

/// A power of two for each matrix that brings its largest magnitude near 1. It is NaN for a matrix that is not finite.
Array scales_for(const MatrixBatch& batch, const Array& a) {
  const Array largest = batch.reduce_whole(Combine::Max, rows_of(a), columns_of(a),
                                           [&](At at, Scalar i, Scalar j) { return abs(at(a, i, j)); });
  return batch.define(batch.one(), batch.one(), [&](At at, Scalar, Scalar) {
    return select(at(largest) < math::infinity, math::unit_scale(at(largest)), math::not_a_number);
  });
}

/// The algorithms get zeros in place of a matrix that is not finite.
Scalar scaled(Scalar element, Scalar scale) { return select(is_nan(scale), 0, element * scale); }
Scalar nan_for_nan(Scalar scale, Scalar element) { return select(is_nan(scale), scale, element); }

std::vector<Array> scaled_qr(const MatrixBatch& batch, const Array& a, Scalar count) {
  const Array largest = batch.reduce(Combine::Max, batch.one(), columns_of(a), rows_of(a),
                                     [&](At at, Scalar, Scalar j, Scalar i) { return abs(at(a, i, j)); });
  const Array scales = batch.define(batch.one(), columns_of(a),
                                    [&](At at, Scalar, Scalar j) { return math::unit_scale(at(largest, 0, j)); });
  const Array near_one =
      batch.view(rows_of(a), columns_of(a), [&](At at, Scalar i, Scalar j) { return at(a, i, j) * at(scales, 0, j); });
  const std::vector<Array> factors =
      batch.run(algorithms::qr, {near_one}, {{rows_of(a), count, a.dtype}, {count, columns_of(a), a.dtype}});
  return {factors[0], batch.define(count, columns_of(a),
                                   [&](At at, Scalar i, Scalar j) { return at(factors[1], i, j) / at(scales, 0, j); })};
}

/// For a tall matrix A, the transposes of A V and V, where V has the right singular vectors. Jacobi's method finds them
/// for a small matrix. For a large one the eigenvectors of A' A leave it little to do.
std::vector<Array> rotate_to_right_vectors(const MatrixBatch& batch, const Array& a) {
  const Scalar rows = rows_of(a);
  const Scalar count = columns_of(a);
  const std::vector<MatrixBatch::ResultType> types{{count, rows, a.dtype}, {count, count, a.dtype}};
  if (is_small(rows, algorithms::orthogonalize) && count.is_constant()) {
    const Array identity = batch.view(count, count, [&](At, Scalar i, Scalar j) { return cast(i == j, a.dtype); });
    return batch.run(algorithms::orthogonalize, {a, identity}, types);
  }
  const Array gram = batch.reduce(Combine::Add, count, count, rows,
                                  [&](At at, Scalar i, Scalar j, Scalar k) { return at(a, k, i) * at(a, k, j); });
  const Array ascending = batch.run(algorithms::eigh, {gram}, {{count, batch.one(), a.dtype}, type_of(gram)})[1];
  const Array vectors =
      batch.define(count, count, [&](At at, Scalar i, Scalar j) { return at(ascending, i, count - 1 - j); });
  const Array products = batch.reduce(Combine::Add, count, rows, count, [&](At at, Scalar j, Scalar i, Scalar k) {
    return at(vectors, k, j) * at(a, i, k);
  });
  return batch.run(algorithms::orthogonalize_short_columns, {batch.transposed(products), vectors}, types);
}

Array reduce_pivots(Lowering& lowering, Combine combine, Scalar (*term)(Scalar pivot)) {
  const MatrixBatch batch(lowering, lowering.input(0).shape);
  const Array pivots = batch.as_column(lowering.input(1));
  const auto element = [&](At at, Scalar i, Scalar) { return term(at(pivots, i)); };
  return batch.without_axes(batch.reduce_whole(combine, rows_of(pivots), batch.one(), element), 2);
}

}  // namespace

Array lower_solve(Lowering& lowering, Part part, bool transposes) {
  const Scalars shape = lowering.result_shape();
  const MatrixBatch batch(lowering, shape);
  const Scalar side = shape.end()[-2];
  const Array& stored = lowering.input(part == Part::Whole ? 2 : 0);
  const Array a = transposes ? batch.transposed(stored) : stored;
  const auto rows_in_order = [&](const Array& x, const std::function<Scalar(At, Scalar)>& source) {
    return batch.view(side, shape.back(), [&](At at, Scalar i, Scalar j) { return at(x, source(at, i), j); });
  };
  const Array b = rows_in_order(lowering.input(1), [](At, Scalar i) { return i; });
  if (part != Part::Whole) return substitute(lowering, a, transposes ? mirrored(part) : part, false, b);

  const Array order = batch.as_column(lowering.input(3));
  const auto source = [&](At at, Scalar i) { return min(max(at(order, i), 0), side - 1); };
  if (!transposes) {
    const Array halfway = substitute(lowering, a, Part::Lower, true, rows_in_order(b, source));
    return substitute(lowering, a, Part::Upper, false, halfway);
  }
  const Array unordered = substitute(lowering, a, Part::Upper, true, substitute(lowering, a, Part::Lower, false, b));
  const Array solutions = lowering.allocate(shape, b.dtype);
  lowering.place(solutions, shape, [&](Scalars position) {
    const Scalar value = lowering.read(unordered, position);
    position.end()[-2] = source({lowering, {position.begin(), position.end() - 2}}, position.end()[-2]);
    return Lowering::Placement{position, value};
  });
  return solutions;
}

std::vector<Array> lower_cholesky(Lowering& lowering) {
  const MatrixBatch batch(lowering, lowering.result_shape());
  const Array a = squares_of(lowering, batch);
  return batch.run(algorithms::cholesky, {a}, {type_of(a)});
}

std::vector<Array> lower_lu(Lowering& lowering) {
  const MatrixBatch batch(lowering, lowering.result_shape());
  const Array a = squares_of(lowering, batch);
  const std::vector<Array> results = batch.run(
      algorithms::lu, {a}, {type_of(a), {rows_of(a), batch.one(), DType::Int64}, {rows_of(a), batch.one(), a.dtype}});
  return {results[0], batch.without_axes(results[1], 1), batch.without_axes(results[2], 1)};
}

std::vector<Array> lower_det(Lowering& lowering) {
  const MatrixBatch batch(lowering, lowering.input(0).shape);
  const Array pivots = batch.as_column(lowering.input(1));
  const Array product = batch.run(algorithms::wide_product, {pivots}, {{batch.one(), batch.one(), pivots.dtype}})[0];
  return {batch.without_axes(product, 2)};
}

std::vector<Array> lower_det_sign(Lowering& lowering) {
  const Array sign =
      reduce_pivots(lowering, Combine::Multiply, [](Scalar x) { return select(x > 0, 1, select(x < 0, -1, x)); });
  // A product with a pivot of 0 may be -0.
  return {lowering.define(sign.shape, [&](const Scalars& at) { return lowering.read(sign, at) + 0; })};
}

std::vector<Array> lower_logabsdet(Lowering& lowering) {
  return {reduce_pivots(lowering, Combine::Add, [](Scalar x) { return math::log(abs(x)); })};
}

std::vector<Array> lower_cofactors(Lowering& lowering) {
  const MatrixBatch batch(lowering, lowering.result_shape());
  const Array a = squares_of(lowering, batch);
  const Array& by_inverse = lowering.input(1);
  const Array total = batch.reduce_whole(Combine::Add, rows_of(a), rows_of(a),
                                         [&](At at, Scalar i, Scalar j) { return abs(at(by_inverse, i, j)); });
  const Array has_failed =
      batch.view(batch.one(), batch.one(), [&](At at, Scalar, Scalar) { return ~(at(total) < math::infinity); });
  const Array by_pivoting = batch.run(algorithms::cofactors, {a, has_failed}, {type_of(a)})[0];
  return {batch.define(rows_of(a), rows_of(a), [&](At at, Scalar i, Scalar j) {
    return select(at(has_failed), at(by_pivoting, i, j), at(by_inverse, i, j));
  })};
}

std::vector<Array> lower_eigh(Lowering& lowering) {
  const MatrixBatch batch(lowering, lowering.input(0).shape);
  const Array a = squares_of(lowering, batch);
  const Scalar side = rows_of(a);
  const Array scales = scales_for(
      batch, batch.view(side, side, [&](At at, Scalar i, Scalar j) { return select(j <= i, at(a, i, j), 0); }));
  const Array near_one =
      batch.view(side, side, [&](At at, Scalar i, Scalar j) { return scaled(at(a, i, j), at(scales)); });
  const std::vector<Array> pairs = batch.run(algorithms::eigh, {near_one}, {{side, batch.one(), a.dtype}, type_of(a)});
  const Array values =
      batch.define(side, batch.one(), [&](At at, Scalar i, Scalar) { return at(pairs[0], i) / at(scales); });
  return {batch.without_axes(values, 1), batch.define(side, side, [&](At at, Scalar i, Scalar j) {
            return nan_for_nan(at(scales), at(pairs[1], i, j));
          })};
}

std::vector<Array> lower_qr(Lowering& lowering) {
  return scaled_qr({lowering, lowering.input(0).shape}, lowering.input(0), lowering.result_shape().back());
}

// With the right singular vectors V, the QR factorisation of A V gives the left vectors and the singular values. The
// vectors are orthonormal at any rank. A wide matrix is transposed.
std::vector<Array> lower_svd(Lowering& lowering) {
  const Array& a = lowering.input(0);
  const MatrixBatch batch(lowering, a.shape);
  const Scalar count = lowering.result_shape().back();
  Scalar is_wide = rows_of(a) < columns_of(a);
  for (const bool answer : {false, true}) {
    if (lowering.shapes().decide(Extent(answer ? is_wide : ~is_wide))) is_wide = is_wide.like(answer);
  }
  const Array scales = scales_for(batch, a);
  const Array tall = batch.define(select(is_wide, columns_of(a), rows_of(a)), count, [&](At at, Scalar i, Scalar j) {
    return scaled(at(a, select(is_wide, j, i), select(is_wide, i, j)), at(scales));
  });
  const std::vector<Array> rotated = rotate_to_right_vectors(batch, tall);
  const std::vector<Array> factors = scaled_qr(batch, batch.transposed(rotated[0]), count);

  // Rounding may leave equal values slightly out of order.
  const Array descending = batch.reduce(
      Combine::Min, count, batch.one(), count,
      [&](At at, Scalar i, Scalar, Scalar k) { return select(k <= i, at(factors[1], k, k), math::infinity); });
  const Array values =
      batch.define(count, batch.one(), [&](At at, Scalar i, Scalar) { return at(descending, i) / at(scales); });
  const auto vector = [&](At at, Scalar is_left_of_tall, Scalar element, Scalar number) {
    return nan_for_nan(at(scales), select(is_left_of_tall, at(factors[0], element, number),
                                          at(rotated[1], number, select(is_left_of_tall, 0, element))));
  };
  return {batch.define(rows_of(a), count, [&](At at, Scalar i, Scalar j) { return vector(at, ~is_wide, i, j); }),
          batch.without_axes(values, 1),
          batch.define(count, columns_of(a), [&](At at, Scalar i, Scalar j) { return vector(at, is_wide, j, i); })};
}

}  // namespace kroton
