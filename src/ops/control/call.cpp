#include "ops/control/call.h"

#include <kroton/scan.h>

#include <algorithm>

#include "graph/substitution.h"
#include "ops/control/control_op.h"
#include "ops/conv/convolution.h"
#include "ops/effects/after.h"
#include "ops/elementwise/scalar_op.h"
#include "ops/linalg/contraction.h"

namespace kroton {
namespace {

/// Products and reductions have schedules of their own, whereas elementwise ops and views share a kernel.
double size_of_node(const Apply& node) {
  constexpr double of_product = 12;
  constexpr double of_reduction = 4;
  if (const Call* call = as_call(node)) return call->size();
  const Primitive& op = primitive_of(node);
  const Variable result = node.output();
  if (op.use_of(0) == Use::Shape || op.only_moves_elements() || !is_float(result.dtype())) return 0.25;
  if (as_contraction(node) != nullptr || as_convolution(node) != nullptr || op.errs_in_norm()) return of_product;
  return scalar_op_of(node) != nullptr ? 1 : of_reduction;
}

}  // namespace

Call::Call(std::shared_ptr<const Parameters> parameters, Variables results, CallOptions options,
           std::vector<bool> reads)
    : parameters_(std::move(parameters)),
      results_(std::move(results)),
      options_(std::move(options)),
      reads_(std::move(reads)) {
  for (const Apply* node : nodes_in_order(results_)) {
    if (node->inputs().empty()) continue;
    const Primitive& op = primitive_of(*node);
    size_ += size_of_node(*node);
    masks_ = masks_ || op.masking() == Masking::Lasting || dynamic_cast<const Control*>(&op) != nullptr;
    has_separate_parts_ = has_separate_parts_ || op.has_separate_parts();
    if (const Call* inner = as_call(*node)) depth_ = std::max(depth_, inner->depth_ + 1);
  }
  if (depth_ > max_nesting) reject<GraphError>("subgraphs may lie at most {} deep", max_nesting);
}

Variables Call::operator()(Variables arguments) const {
  return make_node(shared_from_this(), std::move(arguments)).node().outputs();
}

Variables Call::inlined(const Variables& arguments) const {
  VariableMap<Variable> replacements;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    // The last argument is a cotangent. Nodes that come after it are not merged with those of the forward pass.
    const bool is_kept_apart = options_.is_recomputation && is_float(arguments[i].dtype()) && i + 1 < arguments.size();
    replacements.emplace(parameters()[i], is_kept_apart ? after(arguments[i], {arguments.back()}) : arguments[i]);
  }
  return Substitution(std::move(replacements))(results_);
}

Attributes Call::attribute_list() const { return {{"recomputation", options_.is_recomputation}}; }

std::vector<DType> Call::result_dtypes(std::span<const Variable> /*inputs*/) const {
  std::vector<DType> dtypes;
  for (const Variable& result : results_) dtypes.push_back(result.dtype());
  return dtypes;
}

std::vector<ExtentList> Call::result_shapes(ShapeContext& context) const {
  if (std::optional<std::vector<ExtentList>> lowered = context.shapes_of_call()) return *std::move(lowered);
  std::vector<Type> types;
  std::vector<std::int64_t> key;
  for (const Variable& parameter : parameters()) {
    const Shape shape = to_shape(context.shape(static_cast<int>(types.size())));
    types.push_back({parameter.dtype(), shape});
    key.insert(key.end(), shape.begin(), shape.end());
  }
  const std::scoped_lock lock(mutex_);
  if (const auto known = shapes_.find(key); known != shapes_.end()) return known->second;
  Variables arguments;
  for (const Type& type : types) {
    const Variable& own = parameters()[arguments.size()];
    arguments.push_back(own.type() == type ? own : input(type, own.name()));
  }
  std::vector<ExtentList> shapes;
  for (const Variable& result : inlined(arguments)) shapes.push_back(to_extents(result.type().shape));
  return shapes_[key] = shapes;
}

void Call::evaluate(const Evaluation& /*evaluation*/) const { reject<InternalError>("a call has not been inlined"); }
std::vector<Array> Call::lower(Lowering& /*lowering*/) const { reject<InternalError>("a call is lowered alone"); }

}  // namespace kroton
