#include "ops/matrix/matrix_function.h"

#include <algorithm>
#include <ranges>

#include "ops/core/reference_helpers.h"

namespace kroton {
namespace {

class OfMatrices final : public Primitive {
 public:
  explicit OfMatrices(const MatrixFunction& function) : function_(function) {}

  std::string_view name() const override { return function_.name; }
  /// Release 0.1.0 saved ops of the same names, which also checked their matrices.
  Attributes attribute_list() const override { return {{"unchecked", true, not_shown}}; }
  std::string format(std::span<const std::string> inputs) const override { return Primitive::format(inputs.first(1)); }
  bool has_separate_parts() const override { return function_.has_separate_parts; }
  bool errs_in_norm() const override { return function_.errs_in_norm; }
  /// A separate op checks the matrices.
  bool never_fails() const override { return true; }
  std::span<const Variable> evaluated_among(std::span<const Variable> inputs) const override {
    return function_.reference != nullptr ? inputs.first(1) : inputs;
  }
  bool always_pulls_back_to(int input) const override { return input == 0 && function_.gradient != nullptr; }

  std::vector<DType> result_dtypes(std::span<const Variable> inputs) const override {
    std::vector dtypes(std::ranges::count(function_.results, ',') + 1, inputs[0].dtype());
    if (function_.integer_result >= 0) dtypes[function_.integer_result] = DType::Int64;
    return dtypes;
  }

  std::vector<ExtentList> result_shapes(ShapeContext& context) const override {
    ExtentList batch = context.shape(0);
    const Extent columns = function_.needs_square ? side_of_square(context) : batch.back();
    const Extent rows = function_.needs_square ? columns : batch.end()[-2];
    batch.resize(batch.size() - 2);
    const auto shapes_for = [&](ShapeLetters letters) {
      std::vector<ExtentList> shapes(1, batch);
      for (const char letter : letters) {
        if (letter == ',') shapes.push_back(batch);
        if (letter == 'm' || letter == 'n') shapes.back().push_back(letter == 'm' ? rows : columns);
        if (letter == 'k') shapes.back().push_back(context.settle(smaller(rows, columns)));
      }
      return shapes;
    };
    if (function_.helper && context.input_count() > 1) {
      const ExtentList expected = shapes_for(*function_.helper).front();
      for (std::size_t axis = 0; axis < expected.size(); ++axis)
        context.equal(context.shape(1)[axis], expected[axis], "a helper has the extent {}, and not {}");
    }
    return shapes_for(function_.results);
  }

  void evaluate(const Evaluation& evaluation) const override {
    if (function_.reference == nullptr) {
      std::ranges::copy(evaluation.input(1).bytes(), evaluation.result().bytes().begin());
      return;
    }
    if (std::ranges::all_of(evaluation.results, [](const Tensor& result) { return result.size() == 0; })) return;
    const Shape& shape = evaluation.input(0).shape();
    const std::int64_t count = Shape(std::span(shape.begin(), shape.end() - 2)).element_count();
    const std::int64_t rows = shape[shape.ndim() - 2];
    const std::int64_t columns = shape[shape.ndim() - 1];
    const std::vector<double> matrices = evaluation.input(0).to_vector<double>();
    std::vector<std::vector<double>> results;
    for (const Tensor& result : evaluation.results) results.emplace_back(result.size());
    for (std::int64_t i = 0; i < count; ++i) {
      std::vector<double*> parts;
      for (std::vector<double>& result : results) parts.push_back(result.data() + std::ssize(result) / count * i);
      function_.reference({matrices.data() + i * rows * columns, rows, columns}, parts);
    }
    for (std::size_t k = 0; k < results.size(); ++k) store(results[k], evaluation.results[k]);
  }

  std::vector<Array> lower(Lowering& lowering) const override {
    if (function_.lower == nullptr) {
      return {lowering.view(lowering.result_shape(),
                            [&](const Scalars& position) { return lowering.read(lowering.input(1), position); })};
    }
    return lowering.target().has_gpu ? lowering.call_out() : function_.lower(lowering);
  }

  std::vector<Derivative> pull_back(const Pullback& pullback) const override {
    return {function_.gradient != nullptr ? function_.gradient(pullback) : Derivative()};
  }
  std::vector<Derivative> push_forward(const Pushforward& pushforward) const override {
    const bool has_tangent = function_.tangents != nullptr && pushforward.tangent().defined();
    return has_tangent ? function_.tangents(pushforward) : std::vector<Derivative>();
  }

  std::vector<Batched> batch(const Batching& batching) const override {
    std::vector<Variable> inputs;
    for (int i = 0; i < std::ssize(batching.inputs); ++i) inputs.push_back(batching.spread(i));
    const auto node = batching.node.with_inputs(std::move(inputs));
    std::vector<Batched> results;
    for (int i = 0; i < node->output_count(); ++i) results.push_back({node->output(i)});
    return results;
  }

 private:
  const MatrixFunction& function_;
};

}  // namespace

Variable apply(const MatrixFunction& function, std::vector<Variable> inputs) {
  return apply<OfMatrices>(std::move(inputs), function);
}

Extent side_of_square(ShapeContext& context) {
  const ExtentList shape = context.shape(0);
  return context.equal(shape.end()[-2], shape.back(), "a matrix of {} rows and {} columns is not square");
}

}  // namespace kroton
