#pragma once

// The op that applies a subgraph. Unlike a loop's body, a subgraph is *closed*: it depends only on its own parameters.

#include <map>
#include <memory>
#include <mutex>

#include "ops/core/primitive.h"
#include "ops/core/unique_op.h"

namespace kroton {

/// The input leaves of a subgraph. Calls that have the same `Parameters` and the same arguments are *siblings*. They
/// give different variables of one graph, such as its outputs and the intermediate values that its gradient reads, and
/// they are merged before they are compiled.
struct Parameters {
  explicit Parameters(Variables own) : variables(std::move(own)) {}

  const Variables variables;
  mutable std::mutex mutex;
  /// By which of them are batched.
  mutable std::map<std::vector<bool>, std::shared_ptr<const Parameters>> batched;
};

struct CallOptions {
  std::string name;
  /// The gradient reads no intermediate value of the call.
  bool recomputes = false;
  /// This is such a gradient, so it must not share its work with the call that it repeats.
  bool is_recomputation = false;
};

/// A node's inputs are the arguments. The reference evaluator never meets the op: see `inline_calls`.
class Call final : public Primitive, public UniqueOp, public std::enable_shared_from_this<Call> {
 public:
  /// `reads` says for each parameter whether its value is needed, and not only its shape. If it is empty, all are.
  Call(std::shared_ptr<const Parameters> parameters, Variables results, CallOptions options,
       std::vector<bool> reads = {});

  const std::shared_ptr<const Parameters>& family() const { return parameters_; }
  const Variables& parameters() const { return parameters_->variables; }
  const Variables& results() const { return results_; }
  const CallOptions& options() const { return options_; }
  /// How much work it is to compile, counting the calls within it. An elementwise node counts for 1.
  double size() const { return size_; }

  /// The results of a new node.
  Variables operator()(Variables arguments) const;
  /// A copy of the subgraph, with the arguments in place of the parameters.
  Variables inlined(const Variables& arguments) const;

  std::string_view name() const override { return options_.name; }
  Attributes attribute_list() const override;
  Use use_of(int input) const override {
    return input == 0 || reads_.empty() || reads_[input] ? Use::Value : Use::Shape;
  }
  bool always_depends_on_values() const override { return true; }
  bool always_pulls_back_to(int /*input*/) const override { return false; }
  bool pushes_forward_from(int /*input*/) const override { return true; }
  Masking masking() const override { return masks_ ? Masking::Lasting : Masking::None; }
  bool has_separate_parts() const override { return has_separate_parts_; }
  std::vector<DType> result_dtypes(std::span<const Variable> inputs) const override;
  std::vector<ExtentList> result_shapes(ShapeContext& context) const override;
  void evaluate(const Evaluation& evaluation) const override;
  std::vector<Array> lower(Lowering& lowering) const override;

  // These are defined in src/autodiff/subgraphs. Each makes a further subgraph, once for all the nodes of this op.
  std::vector<Derivative> pull_back(const Pullback& pullback) const override;
  std::vector<Derivative> push_forward(const Pushforward& pushforward) const override;
  std::vector<Batched> batch(const Batching& batching) const override;

 private:
  struct Linearization;

  std::shared_ptr<const Parameters> parameters_;
  Variables results_;
  CallOptions options_;
  std::vector<bool> reads_;
  double size_ = 0;
  int depth_ = 1;
  bool masks_ = false;
  bool has_separate_parts_ = false;

  mutable std::mutex mutex_;
  /// The results' shapes, by the extents that the arguments' types have.
  mutable std::map<std::vector<std::int64_t>, std::vector<ExtentList>> shapes_;
  mutable std::map<std::vector<int>, std::shared_ptr<const Linearization>> linearizations_;
  mutable std::map<std::vector<bool>, std::shared_ptr<const Call>> batched_;
};

/// Null unless the node is a call.
inline const Call* as_call(const Apply& node) { return dynamic_cast<const Call*>(&node.op()); }

}  // namespace kroton
