// The op that fails a call because a matrix is singular or indefinite, and says which matrix of the batch it is.

#include <algorithm>

#include "codegen/ir/analysis.h"
#include "ops/core/loaders.h"
#include "ops/core/pass_through.h"
#include "ops/matrix/factorizations.h"

namespace kroton {
namespace {

/// Inputs: the value, a bool for each pivot of each matrix, and the matrices, which the message names.
class MatrixCheck final : public PassThrough {
 public:
  explicit MatrixCheck(Fault fault) : fault_(fault) {}

  std::string_view name() const override { return "check_matrices"; }
  Attributes attribute_list() const override { return {{"definite", fault_ == Fault::Indefinite}}; }
  std::string format(std::span<const std::string> inputs) const override { return inputs[0]; }
  Use use_of(int input) const override { return input == 2 ? Use::Shape : Use::Value; }

  void evaluate(const Evaluation& evaluation) const override {
    const Tensor& flags = evaluation.input(1);
    const std::int64_t first = std::ranges::find(flags.data<bool>(), true) - flags.data<bool>().begin();
    if (first < flags.size()) evaluation.shapes.fail(failure(flags.ndim(), first / flags.shape()[flags.ndim() - 1]));
    PassThrough::evaluate(evaluation);
  }

  std::vector<Array> lower(Lowering& lowering) const override {
    const Array& flags = lowering.input(1);
    const auto violation = [&](const Scalars& position) {
      const std::size_t rank = position.size() - 1;
      const Scalar matrix = codegen::row_major_offset(lowering.pool(), std::span(flags.shape).first(rank),
                                                      std::span(position).first(rank));
      return Lowering::Violation{lowering.read(flags, position), matrix, true};
    };
    lowering.check(flags.shape, violation, failure(static_cast<int>(flags.shape.size()), 0));
    return PassThrough::lower(lowering);
  }

  /// A derivative is checked too, because it may not read the value.
  std::vector<Derivative> pull_back(const Pullback& pullback) const override {
    const Derivative& cotangent = pullback.cotangent();
    return {cotangent.with_value(check_matrices(cotangent.value, pullback.input(2), pullback.input(1), fault_))};
  }
  std::vector<Derivative> push_forward(const Pushforward& pushforward) const override {
    return {pushforward.tangent().with_value(pushforward.applied_to_first(pushforward.tangent().value))};
  }

 private:
  Failure failure(int flags_rank, std::int64_t matrix) const {
    const bool is_singular = fault_ == Fault::Singular;
    const std::string_view alone = is_singular ? "the matrix is singular" : "the matrix is not positive definite";
    const std::string_view in_batch = is_singular ? "the matrix at position {} of the batch is singular"
                                                  : "the matrix at position {} of the batch is not positive definite";
    return {
        .kind = Failure::Kind::Value, .message = flags_rank > 1 ? in_batch : alone, .values = {matrix}, .operand = 2};
  }

  Fault fault_;
};

}  // namespace

Variable check_matrices(const Variable& value, const Variable& a, const Variable& has_fault, Fault fault) {
  return apply<MatrixCheck>({value, has_fault, a}, fault);
}

Loaders matrix_check_loaders() {
  const auto load = [](const SavedNode& node) {
    const Variables& inputs = node.inputs(3);
    SavedNode::require(inputs[1].dtype() == DType::Bool && inputs[1].ndim() > 0, "its flags are no vectors of bools");
    return check_matrices(inputs[0], inputs[2], inputs[1], node.flag("definite") ? Fault::Indefinite : Fault::Singular);
  };
  return {{"check_matrices", load}};
}

}  // namespace kroton
