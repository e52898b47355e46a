// The factorisations as ops. Kroton generates no code for them: a variant calls their `evaluate`.

#include <kroton/elementwise.h>
#include <kroton/grad.h>
#include <kroton/linalg.h>

#include <algorithm>

#include "ops/core/axes.h"
#include "ops/core/loaders.h"
#include "ops/core/primitive.h"
#include "ops/core/promotion.h"
#include "ops/core/reference_helpers.h"
#include "ops/linalg/factorizations.h"
#include "ops/linalg/linalg_derivatives.h"
#include "ops/linalg/matrices.h"

namespace kroton {
namespace {

using dense::Part;
using dense::Square;

/// The batch's extents, and the side of the square matrices in the first input.
std::pair<ExtentList, Extent> split_square(ShapeContext& context) {
  ExtentList batch = context.shape(0);
  const Extent size =
      context.equal(batch[batch.size() - 2], batch.back(), "a matrix of {} rows and {} columns is not square");
  batch.resize(batch.size() - 2);
  return {batch, size};
}

/// A function of one square matrix.
struct MatrixFunction {
  std::string_view name;
  /// The rank of each result: 0 for a number, 1 for a vector, 2 for a matrix. The second rank is negative if there is
  /// only one result.
  std::array<int, 2> ranks;
  /// Returns false if the matrix has no result. The call then fails with `failure_message`.
  bool (*compute)(Square a, double* first, double* second);
  std::string_view failure_message{};
  Derivative (*gradient)(const Pullback&);
  std::vector<Derivative> (*tangents)(const Pushforward&);
  /// See `Primitive::has_separate_parts`.
  bool has_separate_parts = false;
};

class OfSquareMatrices final : public Primitive {
 public:
  explicit OfSquareMatrices(const MatrixFunction& function) : function_(function) {}

  std::string_view name() const override { return function_.name; }
  bool has_separate_parts() const override { return function_.has_separate_parts; }
  std::vector<DType> result_dtypes(std::span<const Variable> inputs) const override {
    return std::vector(ranks().size(), inputs[0].dtype());
  }

  std::vector<ExtentList> result_shapes(ShapeContext& context) const override {
    const auto [batch, size] = split_square(context);
    std::vector<ExtentList> shapes;
    for (const int rank : ranks()) {
      ExtentList& shape = shapes.emplace_back(batch);
      shape.insert(shape.end(), rank, size);
    }
    return shapes;
  }

  void evaluate(const Evaluation& evaluation) const override {
    const auto [batch, size] = split_square(evaluation.shapes);
    if (evaluation.result().size() == 0) return;
    const std::int64_t count = to_shape(batch).element_count();
    const std::int64_t side = size.constant().value();
    const std::vector<double> matrices = evaluation.input(0).to_vector<double>();
    std::array<std::vector<double>, 2> results;
    for (std::size_t k = 0; k < ranks().size(); ++k) results[k].resize(evaluation.results[k].size());
    for (std::int64_t i = 0; i < count; ++i) {
      const auto part_of = [&](std::vector<double>& result) { return result.data() + std::ssize(result) / count * i; };
      if (function_.compute({matrices.data() + i * side * side, side}, part_of(results[0]), part_of(results[1])))
        continue;
      evaluation.shapes.fail({Failure::Kind::Value, function_.failure_message});
    }
    for (std::size_t k = 0; k < ranks().size(); ++k) store(results[k], evaluation.results[k]);
  }

  std::vector<Array> lower(Lowering& lowering) const override { return lowering.call_out(); }

  std::vector<Derivative> pull_back(const Pullback& pullback) const override { return {function_.gradient(pullback)}; }
  std::vector<Derivative> push_forward(const Pushforward& pushforward) const override {
    return function_.tangents(pushforward);
  }

  std::vector<Batched> batch(const Batching& batching) const override {
    const auto node = batching.node.with_inputs({batching.inputs[0]});
    std::vector<Batched> results;
    for (int i = 0; i < node->output_count(); ++i) results.push_back({node->output(i)});
    return results;
  }

 private:
  std::span<const int> ranks() const { return std::span(function_.ranks).first(function_.ranks[1] < 0 ? 1 : 2); }

  const MatrixFunction& function_;
};

template <auto Number>
bool always(Square a, double* result, double* /*second*/) {
  *result = Number(a);
  return true;
}

constexpr MatrixFunction cholesky_function{
    .name = "cholesky",
    .ranks = {2, -1},
    .compute = [](Square a, double* factor, double*) { return dense::cholesky(a, factor); },
    .failure_message = "the matrix is not positive definite",
    .gradient = cholesky_gradient,
    .tangents = cholesky_tangents,
};

constexpr MatrixFunction det_function{
    .name = "det",
    .ranks = {0, -1},
    .compute = always<dense::determinant>,
    .gradient = det_gradient,
    .tangents = det_tangents,
};

constexpr MatrixFunction logabsdet_function{
    .name = "logabsdet",
    .ranks = {0, -1},
    .compute = always<[](Square a) { return dense::log_determinant(a).log_magnitude; }>,
    .gradient = logabsdet_gradient,
    .tangents = logabsdet_tangents,
    .has_separate_parts = true,
};

/// The logarithm comes first, as in `logabsdet`, and then the sign.
constexpr MatrixFunction slogdet_function{
    .name = "slogdet",
    .ranks = {0, 0},
    .compute =
        [](Square a, double* logarithm, double* sign) {
          const dense::SignAndLog both = dense::log_determinant(a);
          *logarithm = both.log_magnitude;
          *sign = both.sign;
          return true;
        },
    .gradient = logabsdet_gradient,
    .tangents = logabsdet_tangents,
    .has_separate_parts = true,
};

constexpr MatrixFunction cofactors_function{
    .name = "cofactors",
    .ranks = {2, -1},
    .compute =
        [](Square a, double* result, double*) {
          dense::cofactors(a, result);
          return true;
        },
    .gradient = cofactors_gradient,
    .tangents = cofactors_tangents,
};

constexpr MatrixFunction eigh_function{
    .name = "eigh",
    .ranks = {1, 2},
    .compute =
        [](Square a, double* values, double* vectors) {
          dense::eigenpairs(a, values, vectors);
          return true;
        },
    .gradient = eigh_gradient,
    .tangents = eigh_tangents,
    .has_separate_parts = true,
};

/// Inputs: the matrices, then the right-hand sides as matrices.
class Solve final : public Primitive {
 public:
  explicit Solve(Part part) : part_(part) {}

  std::string_view name() const override { return "solve"; }
  Attributes attribute_list() const override {
    return {{"lower", part_ == Part::Lower}, {"upper", part_ == Part::Upper}};
  }
  Linearity linearity(int input) const override { return input == 1 ? Linearity::Factor : Linearity::None; }

  std::vector<ExtentList> result_shapes(ShapeContext& context) const override {
    const auto [batch, size] = split_square(context);
    const ExtentList sides = context.shape(1);
    ExtentList shape = context.broadcast(batch, {sides.begin(), sides.end() - 2});
    shape.push_back(context.equal(size, sides[sides.size() - 2], "the matrix has {} rows, and the right-hand side {}"));
    shape.push_back(sides.back());
    return {shape};
  }

  void evaluate(const Evaluation& evaluation) const override {
    if (evaluation.input(0).size() == 0) return;
    const Shape& shape = evaluation.result().shape();
    const std::int64_t size = shape[shape.ndim() - 2];
    const std::int64_t columns = shape[shape.ndim() - 1];
    const auto batch_of = [](const Shape& whole) { return Shape(std::span(whole.begin(), whole.end() - 2)); };
    const std::vector<double> matrices = evaluation.input(0).to_vector<double>();
    std::vector<double> solutions = broadcast_as<double>(evaluation.input(1), shape);
    double* next = solutions.data();
    for (const std::int64_t matrix : broadcast_offsets(batch_of(evaluation.input(0).shape()), batch_of(shape))) {
      if (!dense::solve({matrices.data() + matrix * size * size, size}, part_, next, columns)) {
        evaluation.shapes.fail({Failure::Kind::Value, "the matrix is singular"});
      }
      next += size * columns;
    }
    store(solutions, evaluation.result());
  }

  std::vector<Array> lower(Lowering& lowering) const override { return lowering.call_out(); }

  std::vector<Derivative> pull_back(const Pullback& pullback) const override {
    return solve_gradients(pullback, part_);
  }

  std::vector<Derivative> push_forward(const Pushforward& pushforward) const override {
    return {solve_tangent(pushforward, part_)};
  }

  std::vector<Batched> batch(const Batching& batching) const override {
    const int rank = batching.node.output().ndim();
    if (batching.is_batched[0]) return {{solve_matrices(batching.aligned(0, rank), batching.aligned(1, rank), part_)}};
    // Only the right-hand sides are batched. They become further columns, so that one factorisation serves them all.
    std::vector<int> last = all_axes(rank + 1);
    std::vector<int> first = last;
    std::ranges::rotate(last, last.begin() + 1);
    std::ranges::rotate(first, first.end() - 1);
    const Variable sides = transpose(batching.aligned(1, rank), last);
    Extents joined = shape(sides);
    const Variable columns = joined[rank - 1];
    joined.pop_back();
    joined.back() = columns * batching.count;
    const Variable solutions = solve_matrices(batching.inputs[0], reshape(sides, joined), part_);
    Extents apart = shape(solutions);
    apart.back() = columns;
    apart.push_back(batching.count);
    return {{transpose(reshape(solutions, apart), first)}};
  }

 private:
  Part part_;
};

Variable as_float_matrices(const Variable& a) {
  require_matrices(a);
  return float_or_float64(a);
}

Variable apply(const MatrixFunction& function, const Operand& a) {
  const Site site(a, function.name);
  return kroton::apply<OfSquareMatrices>({as_float_matrices(a)}, function);
}

}  // namespace

Variable cofactors(const Variable& a) { return apply(cofactors_function, a); }

Variable solve_matrices(const Variable& a, const Variable& b, Part part) {
  if (b.ndim() == 1) return squeeze(solve_matrices(a, expand_dims(b, 1), part), -1);
  return kroton::apply<Solve>(promoted({as_float_matrices(a), as_float_matrices(b)}), part);
}

Variable solve(const Operand& a, const Operand& b) {
  const Site site(a, "solve");
  return solve_matrices(a, b, Part::Whole);
}

Variable solve_triangular(const Operand& a, const Operand& b, TriangleOption option) {
  const Site site(a, "solve_triangular");
  return solve_matrices(a, b, option.lower ? Part::Lower : Part::Upper);
}

Variable inv(const Operand& a) {
  const Site site(a, "inv");
  const Variable matrices = as_float_matrices(a);
  return solve(matrices, cast(on_diagonal(matrices), matrices.dtype()));
}

Variable det(const Operand& a) { return apply(det_function, a); }
Variable logabsdet(const Operand& a) { return apply(logabsdet_function, a); }
Variable cholesky(const Operand& a) { return apply(cholesky_function, a); }

SignAndLog slogdet(const Operand& a) {
  const Variable logarithm = apply(slogdet_function, a);
  return {stop_gradient(logarithm.node().output(1)), logarithm};
}

Eigenpairs eigh(const Operand& a) {
  const Variable values = apply(eigh_function, a);
  return {values, values.node().output(1)};
}

Loaders linalg_loaders() {
  const auto load_solve = [](const SavedNode& node) {
    const Variables& inputs = node.inputs(2);
    if (node.flag("lower")) return solve_matrices(inputs[0], inputs[1], Part::Lower);
    return solve_matrices(inputs[0], inputs[1], node.flag("upper") ? Part::Upper : Part::Whole);
  };
  Loaders loaders{{"solve", load_solve}};
  for (const auto* function :
       {&cholesky_function, &det_function, &logabsdet_function, &slogdet_function, &cofactors_function, &eigh_function})
    loaders[function->name] = [function](const SavedNode& node) { return apply(*function, node.only_input()); };
  return loaders;
}

}  // namespace kroton
