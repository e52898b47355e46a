#pragma once

// What each of the few ops that graphs are made of must define. Everything else is composed from them.

#include <kroton/graph.h>

#include <optional>

#include "graph/diagnostics.h"
#include "graph/site.h"
#include "ops/fields.h"
#include "ops/lowering.h"
#include "ops/shape_context.h"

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
  /// The cost's gradient with respect to each result; undefined for zero.
  std::span<const Variable> cotangents;
  /// Whether a cotangent has come through a `where`. Its zeros must then stay zeros, whatever multiplies them.
  bool masked;
  /// For each input, whether its gradient is asked for.
  const std::vector<bool>& wanted;
  /// Whether the cotangents are zeros that only stand in, for a pullback that is built to be transposed.
  bool stands_in = false;

  /// Whether a comparison of the cotangents with 0 finds what `where` did not take.
  bool zeros_are_untaken() const { return masked && !stands_in; }
  const Variable& cotangent() const { return cotangents.front(); }
  const Variable& input(int index) const { return node.inputs()[index]; }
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
  /// Whether the cotangents that it passes back are masked.
  virtual bool masks_cotangents() const { return false; }
  /// Whether a cotangent of any result is sure to be passed back to an input, if that is a float.
  virtual bool always_pulls_back_to(int input) const { return use_of(input) == Use::Value; }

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
  /// The gradients of the inputs, each of its input's type. One that is undefined, or missing at the end, is zero.
  virtual std::vector<Variable> pull_back(const Pullback& pullback) const = 0;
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
