#pragma once

// What each of the few ops that graphs are made of must define. Everything else is composed from them.

#include <kroton/graph.h>

#include <optional>

#include "graph/diagnostics.h"
#include "graph/site.h"
#include "ops/core/derivative.h"
#include "ops/core/fields.h"
#include "ops/core/lowering.h"
#include "ops/core/shape_context.h"

namespace kroton {

/// What an op needs of one of its inputs.
enum class Use : std::uint8_t {
  Value,   ///< Its elements, if the result's are needed.
  Shape,   ///< Only its shape.
  Extent,  ///< An integer scalar that the result's shape depends on.
};

/// One node's run in the reference evaluator.
struct Evaluation {
  ShapeContext& shapes;
  /// Null for an input of which only the shape is used.
  std::span<const Tensor* const> inputs;
  /// Of the right dtypes and shapes, to be filled.
  std::span<Tensor> results;

  const Tensor& input(int index) const { return *inputs[index]; }
  Tensor& result() const { return results.front(); }
};

/// One node's step of reverse-mode differentiation.
struct Pullback {
  const Apply& node;
  /// The cost's gradient with respect to each result.
  std::span<const Derivative> cotangents;
  /// For each input, whether its gradient is asked for.
  const std::vector<bool>& wanted;
  /// For each input, whether its gradient will meet a further slope. If not, absent elements need no marks.
  const std::vector<bool>& meets_slope;

  const Derivative& cotangent() const { return cotangents.front(); }
  const Variable& input(int index) const { return node.inputs()[index]; }
};

/// One node's step of forward-mode differentiation.
struct Pushforward {
  const Apply& node;
  /// One for each input. At least one is defined.
  std::span<const Derivative> tangents;

  const Derivative& tangent() const { return tangents.front(); }
  const Variable& input(int index) const { return node.inputs()[index]; }
  /// The node's op on other inputs.
  Variable applied_to(std::vector<Variable> inputs) const;
  /// The same with only the first input changed.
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

/// One node's step of `vectorize`. At least one input has a new leading axis, and none of those is an extent.
struct Batching {
  const Apply& node;
  /// What stands for each input.
  std::span<const Variable> inputs;
  const std::vector<bool>& is_batched;
  /// The extent of the new axis.
  Variable count;

  /// The input with the new axis, along which it is repeated if it had none.
  Variable spread(int input) const {
    return is_batched[input] ? inputs[input] : repeated_for_batch(inputs[input], count);
  }
  /// The input as it broadcasts against others of `rank` axes and the new one.
  Variable aligned(int input, int rank) const;
};

/// What stands for a node's result under `vectorize`.
struct Batched {
  Variable value;
  bool has_new_axis = true;
};

class Primitive : public Op {
 public:
  std::vector<Type> result_types(std::span<const Variable> inputs) const final;

  virtual Use use_of(int /*input*/) const { return Use::Value; }
  /// Whether each element of the result is a copy of one of the first input, so that elementwise ops commute with it.
  virtual bool only_moves_elements() const { return false; }
  /// Whether its result counts as decided by values even when its inputs are constants.
  virtual bool always_depends_on_values() const { return false; }
  /// How it masks the derivatives that pass through it, even those that were not masked before.
  virtual Masking masking() const { return Masking::None; }
  /// Whether parts of its result may have no derivative while others do. Indexing after it then masks what it drops.
  virtual bool has_separate_parts() const { return false; }
  /// Whether a cotangent of any result is sure to be passed back to an input, if that is a float.
  virtual bool always_pulls_back_to(int input) const { return use_of(input) == Use::Value; }
  /// Whether `push_forward` reads the input's tangent.
  virtual bool pushes_forward_from(int input) const { return always_pulls_back_to(input); }
  virtual Linearity linearity(int input) const {
    return input == 0 && only_moves_elements() ? Linearity::Term : Linearity::None;
  }

  /// What a saved function records of it beside its name, for its loader.
  virtual Fields fields() const { return {}; }

  /// By default one result, of the first input's dtype.
  virtual std::vector<DType> result_dtypes(std::span<const Variable> inputs) const { return {inputs.front().dtype()}; }
  /// Checks the inputs' shapes, and gives each result's.
  virtual std::vector<ExtentList> result_shapes(ShapeContext& context) const = 0;
  /// The result's one element, if shapes alone give it.
  virtual Extent value_from_shapes(std::span<const Variable> /*inputs*/) const { return {}; }

  /// The reference: plain C++ that shares no arithmetic with generated code.
  virtual void evaluate(const Evaluation& evaluation) const = 0;
  /// The results as array definitions, from which kernels are made.
  virtual std::vector<Array> lower(Lowering& lowering) const = 0;
  /// The gradients of the inputs, each of its input's type. One that is undefined, or missing at the end, is absent.
  virtual std::vector<Derivative> pull_back(const Pullback& pullback) const = 0;
  /// The tangents of the results, in the same way. By default the op is applied to the tangents of its terms, which is
  /// right for an op that does nothing but move or pair up their elements.
  virtual std::vector<Derivative> push_forward(const Pushforward& pushforward) const;
  /// The results for a whole batch at once.
  virtual std::vector<Batched> batch(const Batching& batching) const = 0;
};

/// The op of a node that is not a leaf.
const Primitive& primitive_of(const Apply& node);

/// The result of a new node with a new `Kind` of op.
template <class Kind, class... Attributes>
Variable apply(std::vector<Variable> inputs, Attributes&&... attributes) {
  return make_node(std::make_shared<const Kind>(std::forward<Attributes>(attributes)...), std::move(inputs));
}

}  // namespace kroton
