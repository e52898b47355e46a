#pragma once

#include <functional>
#include <span>
#include <vector>

#include "codegen/ir/arithmetic.h"
#include "codegen/ir/kernel.h"
#include "ops/core/shape_context.h"

namespace kroton {

using codegen::Combine;
using codegen::Scalar;

/// Extents, or a position among them.
using Scalars = std::vector<Scalar>;

/// A tensor in a variant. Whether it is ever stored is for fusion to decide.
struct Array {
  codegen::BufferId id = -1;
  DType dtype = DType::Float64;
  Scalars shape;
};

/// The vocabulary in which a primitive says what it computes, for the extents of one variant.
class Lowering {
 public:
  /// An element, given its position.
  using Body = std::function<Scalar(const Scalars&)>;
  /// A value and where it goes.
  struct Placement {
    Scalars position;
    Scalar value;
  };
  using PlacementBody = std::function<Placement(const Scalars&)>;
  /// Whether a check fails at one point, and the int64 to blame.
  struct Violation {
    Scalar happens;
    Scalar value;
  };

  Lowering() = default;
  Lowering(const Lowering&) = delete;
  Lowering& operator=(const Lowering&) = delete;
  virtual ~Lowering() = default;

  virtual codegen::ScalarPool& pool() = 0;
  virtual ShapeContext& shapes() = 0;
  virtual const Array& input(int index) = 0;
  virtual Scalars result_shape() = 0;
  virtual DType result_dtype() = 0;
  /// Whether the variant has this extent at 1, so that it may stretch.
  virtual bool is_one(Scalar extent) = 0;

  virtual Scalar read(const Array& array, const Scalars& position) = 0;
  /// By row-major offset, for which the array is stored.
  virtual Scalar read_flat(const Array& array, Scalar offset) = 0;
  /// At a position in a shape that the array broadcasts to.
  Scalar read_broadcast(const Array& array, std::span<const Scalar> position);

  /// An array that is only index arithmetic, worked out afresh by each reader.
  virtual Array view(const Scalars& shape, const Body& body) = 0;
  virtual Array define(const Scalars& shape, const Body& body) = 0;
  /// Combines `body` along the axes of `domain` that `reduced` marks. The result has extents of 1 there.
  virtual Array reduce(const Scalars& domain, const std::vector<bool>& reduced, Combine combine, const Body& body) = 0;
  /// Along `axis`, each element is `step` of its position and the element before it, which for the first is 0.
  virtual Array recur(const Scalars& shape, int axis, DType dtype, DType carried_dtype,
                      const std::function<Scalar(const Scalars&, Scalar)>& step) = 0;
  /// The positions along `axis` that put the uint64 `key` in stable ascending order.
  virtual Array order(const Scalars& shape, int axis, const Body& key) = 0;

  /// An array to be filled by `place`, which writes one piece of it. No two points of any pieces may meet.
  virtual Array allocate(const Scalars& shape, DType dtype) = 0;
  virtual void place(const Array& target, const Scalars& domain, const PlacementBody& body) = 0;
  /// A copy of `source` in which each point of `domain` assigns or adds a value. Points that differ only along
  /// the axes that `meeting` marks may meet, and go in order.
  virtual Array scatter(const Array& source, const Scalars& domain, Combine combine, const std::vector<bool>& meeting,
                        const PlacementBody& body) = 0;

  /// The same elements, stored, so that nothing that they were computed from is read again.
  virtual Array snapshot(const Array& array) = 0;
  /// Has `define` and `reduce` store what follows from the array with its axes in the same order as it has in memory.
  virtual void lead_layout(const Array& array) = 0;
  /// An input in another arrangement, and a view that finds the input's own elements there.
  struct Copy {
    Array whole;
    Array input;
  };
  /// Makes a copy unless an earlier node has made one with the same key. Later nodes read the input through its view.
  virtual Array copy_once(int input, const Scalars& key, const std::function<Copy()>& make) = 0;
  /// Whether every element is the same number, known without reading memory.
  virtual bool is_fill(const Array& array) = 0;

  /// Fails the call, before any state changes, if an offence happens anywhere in `domain`. The failure's first value,
  /// if any, is then that of an offence. Other kernels may run before the check, so they must be safe without it.
  virtual void check(const Scalars& domain, const std::function<Violation(const Scalars&)>& body,
                     const Failure& failure) = 0;

  /// The node's results, for which the variant calls out to the op's `evaluate`. That must write them in place.
  virtual std::vector<Array> call_out() = 0;

  Scalars to_scalars(const ExtentList& extents);
};

}  // namespace kroton
