#pragma once

// The interface of a primitive, which is one of the few ops that graphs are made of. Every other op is composed from
// primitives.

#include <kroton/graph.h>

#include <optional>

#include "graph/diagnostics.h"
#include "graph/site.h"
#include "ops/core/attributes.h"
#include "ops/core/derivative.h"
#include "ops/core/lowering.h"
#include "ops/core/shape_context.h"

namespace kroton {

/// What an op needs of one of its inputs.
enum class Use : std::uint8_t {
  Value,   ///< Its elements, if the result's elements are needed.
  Shape,   ///< Only its shape.
  Extent,  ///< An integer scalar that the result's shape depends on.
};

/// One node's run in the reference evaluator.
struct Evaluation {
  ShapeContext& shapes;
  /// Null for an input of which only the shape is used.
  std::span<const Tensor* const> inputs;
  /// They already have the right dtypes and shapes, and the op fills them.
  std::span<Tensor> results;

  const Tensor& input(int index) const { return *inputs[index]; }
  Tensor& result() const { return results.front(); }
};

/// What reverse-mode differentiation gives the rule of one node.
struct Pullback {
  const Apply& node;
  /// The cost's gradient with respect to each result.
  std::span<const Derivative> cotangents;
  /// For each input, whether its gradient is asked for.
  const std::vector<bool>& wanted;
  /// For each input, whether its gradient will be multiplied by a further slope. If not, the gradient's absent elements
  /// need no marks.
  const std::vector<bool>& meets_slope;

  const Derivative& cotangent() const { return cotangents.front(); }
  const Variable& input(int index) const { return node.inputs()[index]; }
};

/// What forward-mode differentiation gives the rule of one node.
struct Pushforward {
  const Apply& node;
  /// A tangent for each input. At least one tangent is defined.
  std::span<const Derivative> tangents;

  const Derivative& tangent() const { return tangents.front(); }
  const Variable& input(int index) const { return node.inputs()[index]; }
  /// Applies the node's op to other inputs.
  Variable applied_to(std::vector<Variable> inputs) const;
  /// Applies the node's op with only the first input changed.
  Variable applied_to_first(const Variable& first) const;
};

/// How an op's result depends on one of its inputs.
enum class Linearity : std::uint8_t {
  None,
  Term,    ///< It is linear in all of its terms together, as a sum or a concatenation is.
  Factor,  ///< It is linear in this input while the others stay fixed.
};

/// `value` with a new leading axis, along which it is repeated.
Variable repeated_for_batch(const Variable& value, const Variable& count);

/// What `vectorize` gives the rule of one node. At least one input is batched, which means that it has a new leading
/// axis. An input that the op uses as an extent is never batched.
struct Batching {
  const Apply& node;
  /// The replacement for each of the node's inputs.
  std::span<const Variable> inputs;
  const std::vector<bool>& is_batched;
  /// The extent of the new axis.
  Variable count;

  /// The input with the new axis. An input that is not batched is repeated along that axis.
  Variable spread(int input) const {
    return is_batched[input] ? inputs[input] : repeated_for_batch(inputs[input], count);
  }
  /// The input in a shape that broadcasts against batched operands whose members have `rank` axes.
  Variable aligned(int input, int rank) const;
};

/// The replacement for a node's result under `vectorize`.
struct Batched {
  Variable value;
  bool has_new_axis = true;
};

class Primitive : public Op {
 public:
  std::vector<Type> result_types(std::span<const Variable> inputs) const final;

  virtual Use use_of(int /*input*/) const { return Use::Value; }
  /// Whether each element of the result is a copy of an element of the first input, so that elementwise ops commute
  /// with this op.
  virtual bool only_moves_elements() const { return false; }
  /// Whether the result counts as data-dependent even when the inputs are constants.
  virtual bool always_depends_on_values() const { return false; }
  /// How the op masks the derivatives that pass through it, even derivatives that were not masked before.
  virtual Masking masking() const { return Masking::None; }
  /// Whether some parts of the result may have no derivative while other parts do. If so, indexing the result masks the
  /// elements that the index drops.
  virtual bool has_separate_parts() const { return false; }
  /// Whether rounding errors are small only beside the largest element of the first input and of each result, as in a
  /// factorisation.
  virtual bool errs_in_norm() const { return false; }
  /// Whether the op gives its results for any values of its inputs, and does nothing else.
  virtual bool never_fails() const { return false; }
  /// The inputs that `evaluate` reads. They come first, and any others only help generated code. A call-out passes only
  /// these, so that nothing is computed or copied for it in vain.
  virtual std::span<const Variable> evaluated_among(std::span<const Variable> inputs) const { return inputs; }
  /// Whether a cotangent of any result is sure to be passed back to this input, provided that the input is a float.
  virtual bool always_pulls_back_to(int input) const { return use_of(input) == Use::Value; }
  /// Whether `push_forward` reads the input's tangent.
  virtual bool pushes_forward_from(int input) const { return always_pulls_back_to(input); }
  virtual Linearity linearity(int input) const {
    return input == 0 && only_moves_elements() ? Linearity::Term : Linearity::None;
  }

  /// Must list every member that affects what the op does, except those that the op's name or its inputs determine.
  virtual Attributes attribute_list() const { return {}; }
  /// The printed form of `attribute_list`.
  std::string attributes() const final;

  /// By default there is one result, of the first input's dtype.
  virtual std::vector<DType> result_dtypes(std::span<const Variable> inputs) const { return {inputs.front().dtype()}; }
  /// Checks the inputs' shapes, and gives each result's shape.
  virtual std::vector<ExtentList> result_shapes(ShapeContext& context) const = 0;
  /// The value of a scalar result, if the inputs' types alone determine it.
  virtual Extent value_from_shapes(std::span<const Variable> /*inputs*/) const { return {}; }

  /// The reference: plain C++ that shares no arithmetic with generated code.
  virtual void evaluate(const Evaluation& evaluation) const = 0;
  /// Defines the results as arrays, from which kernels are made.
  virtual std::vector<Array> lower(Lowering& lowering) const = 0;
  /// The gradients of the inputs, each of its input's type. A gradient that is undefined, or missing from the end of
  /// the list, is absent.
  virtual std::vector<Derivative> pull_back(const Pullback& pullback) const = 0;
  /// The tangents of the results, with the same conventions. By default the op is applied to the tangents of its terms.
  /// That is right for an op that only moves the terms' elements or pairs them up.
  virtual std::vector<Derivative> push_forward(const Pushforward& pushforward) const;
  /// The results for a whole batch at once.
  virtual std::vector<Batched> batch(const Batching& batching) const = 0;
};

/// The op of a node that is not a leaf.
const Primitive& primitive_of(const Apply& node);
inline std::span<const Variable> evaluated_inputs(const Apply& node) {
  return primitive_of(node).evaluated_among(node.inputs());
}

/// Bytes that are equal for two ops only if the ops do the same: they have one name, one identity (see `UniqueOp`) and
/// equal values for all attributes. No op's key is a prefix of another op's key.
std::string key_of(const Op& op);
/// The part of that key which is the same in every process: the name and the attributes.
std::string key_of_kind(const Primitive& op);

/// The first result of a new node, whose op is a new `Kind` that is constructed from `arguments`.
template <class Kind, class... Arguments>
Variable apply(std::vector<Variable> inputs, Arguments&&... arguments) {
  return make_node(std::make_shared<const Kind>(std::forward<Arguments>(arguments)...), std::move(inputs));
}

}  // namespace kroton
