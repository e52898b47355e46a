// The ops that solve linear systems.

#include <kroton/elementwise.h>
#include <kroton/linalg.h>
#include <kroton/reductions.h>

#include <algorithm>

#include "ops/core/axes.h"
#include "ops/core/loaders.h"
#include "ops/core/promotion.h"
#include "ops/core/reference_helpers.h"
#include "ops/matrix/derivatives.h"
#include "ops/matrix/factorizations.h"
#include "ops/matrix/lowerings.h"
#include "ops/matrix/matrix_function.h"

namespace kroton {
namespace {

Variable apply_solve(const Variable& a, const Variable& b, SolveOptions options);

/// Inputs: the matrices, and then the right-hand sides as matrices. A whole matrix has two helpers after them, as
/// matrix_function.h describes: its factors and their order.
class Solve final : public Primitive {
 public:
  explicit Solve(SolveOptions options) : options_(options) {}

  const SolveOptions& options() const { return options_; }
  std::string_view name() const override { return "solve"; }
  Attributes attribute_list() const override {
    return {{"lower", options_.part == Part::Lower},
            {"upper", options_.part == Part::Upper},
            {"transposed", options_.transposes},
            {"inverts", options_.inverts},
            {"unchecked", true, not_shown}};
  }
  std::string format(std::span<const std::string> inputs) const override {
    return options_.inverts ? fmt::format("inv({})", inputs[0]) : Primitive::format(inputs.first(2));
  }
  Linearity linearity(int input) const override { return input == 1 ? Linearity::Factor : Linearity::None; }
  bool never_fails() const override { return true; }
  std::span<const Variable> evaluated_among(std::span<const Variable> inputs) const override { return inputs.first(2); }
  bool always_pulls_back_to(int input) const override { return input < 2; }

  std::vector<ExtentList> result_shapes(ShapeContext& context) const override {
    const Extent side = side_of_square(context);
    const ExtentList matrices = context.shape(0);
    for (int helper = 2; helper < context.input_count(); ++helper) {
      const ExtentList own = context.shape(helper);
      for (std::size_t axis = 0; axis < own.size(); ++axis)
        context.equal(own[axis], matrices[axis], "a helper has the extent {}, and not {}");
    }
    const ExtentList sides = context.shape(1);
    ExtentList shape = context.broadcast({matrices.begin(), matrices.end() - 2}, {sides.begin(), sides.end() - 2});
    shape.push_back(context.equal(side, sides.end()[-2], "the matrix has {} rows, and the right-hand side {}"));
    shape.push_back(sides.back());
    return {shape};
  }

  void evaluate(const Evaluation& evaluation) const override {
    if (evaluation.result().size() == 0) return;
    const Shape& shape = evaluation.result().shape();
    const std::int64_t side = shape[shape.ndim() - 2];
    const std::int64_t columns = shape[shape.ndim() - 1];
    const auto batch_of = [](const Shape& whole) { return Shape(std::span(whole.begin(), whole.end() - 2)); };
    const std::vector<double> matrices = evaluation.input(0).to_vector<double>();
    std::vector<double> solutions = broadcast_as<double>(evaluation.input(1), shape);
    double* next = solutions.data();
    for (const std::int64_t matrix : broadcast_offsets(batch_of(evaluation.input(0).shape()), batch_of(shape))) {
      dense::solve({matrices.data() + matrix * side * side, side, side}, options_.part, options_.transposes, next,
                   columns);
      next += side * columns;
    }
    store(solutions, evaluation.result());
  }

  std::vector<Array> lower(Lowering& lowering) const override {
    if (lowering.target().has_gpu) return lowering.call_out();
    return {lower_solve(lowering, options_.part, options_.transposes)};
  }

  std::vector<Derivative> pull_back(const Pullback& pullback) const override {
    return solve_gradients(pullback, options_);
  }
  std::vector<Derivative> push_forward(const Pushforward& pushforward) const override {
    return {solve_tangent(pushforward, options_)};
  }

  std::vector<Batched> batch(const Batching& batching) const override {
    const int rank = batching.node.output().ndim();
    if (batching.is_batched[0]) return {{apply_solve(batching.aligned(0, rank), batching.aligned(1, rank), options_)}};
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
    const Variable solutions =
        unchecked_solve(batching.inputs[0], reshape(sides, joined), options_.part, options_.transposes);
    Extents apart = shape(solutions);
    apart.back() = columns;
    apart.push_back(batching.count);
    return {{transpose(reshape(solutions, apart), first)}};
  }

 private:
  SolveOptions options_;
};

Variable apply_solve(const Variable& a, const Variable& b, SolveOptions options) {
  if (b.ndim() == 1) return squeeze(apply_solve(a, expand_dims(b, 1), options), -1);
  std::vector<Variable> inputs = promoted({as_float_matrices(a), as_float_matrices(b)});
  if (options.part == Part::Whole) {
    const Factors factors = factors_of(inputs[0]);
    inputs.insert(inputs.end(), {factors.both, factors.order});
  }
  return apply<Solve>(std::move(inputs), options);
}

/// The pivots of `a` in the dtype of the solution.
Variable pivots_for(const Variable& solution, const Variable& a, Part part) {
  return part == Part::Whole ? factors_of(promoted(as_float_matrices(a), solution.dtype())).pivots : diagonal(a);
}

Variable checked(const Variable& solution, const Variable& a, Part part) {
  return check_matrices(solution, a, pivots_for(solution, a, part) == 0, Fault::Singular);
}

Variable checked_solve(const Variable& a, const Variable& b, Part part) {
  return checked(unchecked_solve(a, b, part), a, part);
}

}  // namespace

Variable unchecked_solve(const Variable& a, const Variable& b, Part part, bool transposes) {
  return apply_solve(a, b, {part, transposes, false});
}

Variable unchecked_inverse(const Variable& a) { return apply_solve(a, identity_like(a), {Part::Whole, false, true}); }

const SolveOptions* as_solve(const Apply& node) {
  const auto* solve = dynamic_cast<const Solve*>(&node.op());
  return solve != nullptr ? &solve->options() : nullptr;
}

Variable solve(const Operand& a, const Operand& b) {
  const Site site(a, "solve");
  return checked_solve(a, b, Part::Whole);
}

Attempt try_solve(const Operand& a, const Operand& b) {
  const Site site(a, "try_solve");
  const Variable solution = unchecked_solve(a, b.ndim() == 1 ? expand_dims(b, 1) : Variable(b), Part::Whole);
  const Variable pivots = pivots_for(solution, a, Part::Whole);
  const Variable ok = all(pivots != 0 && isfinite(pivots), {.axis = -1});
  const Variable value = nan_unless(ok, solution);
  return {b.ndim() == 1 ? squeeze(value, -1) : value, ok};
}

Variable solve_triangular(const Operand& a, const Operand& b, TriangleOption option) {
  const Site site(a, "solve_triangular");
  return checked_solve(a, b, option.lower ? Part::Lower : Part::Upper);
}

Variable cho_solve(const Operand& lower, const Operand& b) {
  const Site site(lower, "cho_solve");
  if (b.ndim() == 1) return squeeze(cho_solve(lower, expand_dims(b, 1)), -1);
  return checked(unchecked_solve(lower, unchecked_solve(lower, b, Part::Lower), Part::Lower, true), lower, Part::Lower);
}

Variable inv(const Operand& a) {
  const Site site(a, "inv");
  return checked(unchecked_inverse(as_float_matrices(a)), a, Part::Whole);
}

Loaders solve_loaders() {
  const auto load = [](const SavedNode& node) {
    const Part part = node.flag("lower") ? Part::Lower : node.flag("upper") ? Part::Upper : Part::Whole;
    // In release 0.1.0 the op itself checked the matrix.
    if (!node.flag("unchecked")) return checked_solve(node.inputs(2)[0], node.input(1), part);
    return apply_solve(node.input(0), node.input(1), {part, node.flag("transposed"), node.flag("inverts")});
  };
  return {{"solve", load}};
}

}  // namespace kroton
