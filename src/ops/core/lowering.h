#pragma once

// The interface through which an op tells the compiler what it computes. An op defines arrays by a formula for one
// element, and leaves loops, fusion and memory to the compiler. src/lower implements the interface.

#include <functional>
#include <span>
#include <vector>

#include "codegen/ir/arithmetic.h"
#include "codegen/ir/kernel.h"
#include "codegen/ir/procedure.h"
#include "codegen/target.h"
#include "ops/core/shape_context.h"

namespace kroton {

using codegen::Combine;
using codegen::Scalar;

/// The extents of an array, or a position in an array.
using Scalars = std::vector<Scalar>;

/// A tensor in a variant. Fusion decides whether it is ever stored in memory.
struct Array {
  codegen::BufferId id = -1;
  DType dtype = DType::Float64;
  Scalars shape;
};

/// The vocabulary in which a primitive says what it computes, for the extents of one variant.
class Lowering {
 public:
  /// Gives the element at a position.
  using Body = std::function<Scalar(const Scalars&)>;
  /// A value and where it goes.
  struct Placement {
    Scalars position;
    Scalar value;
  };
  using PlacementBody = std::function<Placement(const Scalars&)>;
  /// Some elements of an array. The position and the value are in terms of `position_in(domain)`.
  struct Piece {
    Scalars domain;
    Scalars position;
    Scalar value;
  };
  /// Whether a check fails at one point, and the int64 that the error message then shows.
  struct Violation {
    Scalar happens;
    Scalar value;
    /// If set, the value is not negative, and the message shows the lowest such value among the violations.
    bool is_position = false;
  };

  Lowering() = default;
  Lowering(const Lowering&) = delete;
  Lowering& operator=(const Lowering&) = delete;
  virtual ~Lowering() = default;

  virtual codegen::ScalarPool& pool() = 0;
  virtual const codegen::Target& target() = 0;
  virtual ShapeContext& shapes() = 0;
  virtual const Array& input(int index) = 0;
  virtual Scalars result_shape() = 0;
  virtual DType result_dtype() = 0;
  /// Whether this extent is 1 in the variant, so that it may broadcast.
  virtual bool is_one(Scalar extent) = 0;
  /// A likely value of an extent, for choices that affect only speed. Unlike `ShapeContext::prefer`, it adds no guard.
  virtual std::int64_t estimate(Scalar extent) = 0;

  /// The position that a body is given for a shape: an index for each axis whose extent is not 1.
  virtual Scalars position_in(const Scalars& shape) = 0;
  virtual Scalar read(const Array& array, const Scalars& position) = 0;
  /// Reads by row-major offset. This forces the array to be stored.
  virtual Scalar read_flat(const Array& array, Scalar offset) = 0;
  /// Reads at a position in a larger shape that the array broadcasts to.
  Scalar read_broadcast(const Array& array, std::span<const Scalar> position);

  /// An array that is only index arithmetic. It is not stored, and each reader computes it again.
  virtual Array view(const Scalars& shape, const Body& body) = 0;
  virtual Array define(const Scalars& shape, const Body& body) = 0;
  /// `define` for an array that is always stored, and is kept between calls if it follows from constants.
  virtual Array table(const Scalars& shape, const Body& body) = 0;
  /// Combines `body` along the axes of `domain` that `reduced` marks. The result has extents of 1 there.
  virtual Array reduce(const Scalars& domain, const std::vector<bool>& reduced, Combine combine, const Body& body) = 0;
  /// Offers a call of a GPU's library that computes the result of the last `reduce`, which must be `sums`.
  virtual void offer_library_call(const Array& sums, codegen::Kernel::LibraryCall call) = 0;
  /// A recurrence along `axis`. Each element is `step` of its position and of the element before it. The first element
  /// gets 0 for the element before it.
  virtual Array recur(const Scalars& shape, int axis, DType dtype, DType carried_dtype,
                      const std::function<Scalar(const Scalars&, Scalar)>& step) = 0;
  /// The elements of `body` in stable ascending order along `axis`, with NaN last.
  virtual Array sort(const Scalars& shape, int axis, const Body& body) = 0;
  /// The positions along `axis` that `sort` takes its elements from.
  virtual Array argsort(const Scalars& shape, int axis, const Body& body) = 0;
  /// The row-major offsets of the true elements in a matrix of bools with several columns. There must be `count` in
  /// all, and for each row `starts` must say how many come before that row.
  virtual Array compact(const Array& rows, const Array& starts, Scalar count) = 0;

  /// An array that calls of `place` fill, one piece each. No two points may write the same element, whether they are in
  /// one piece or in different pieces.
  virtual Array allocate(const Scalars& shape, DType dtype) = 0;
  virtual void place(const Array& target, const Scalars& domain, const PlacementBody& body) = 0;
  /// An array that the pieces fill between them. It follows the layout of an array that they read, as `define` does.
  virtual Array assemble(const Scalars& shape, DType dtype, std::vector<Piece> pieces) = 0;
  /// The pieces that the array was assembled from, or else one piece that reads the whole array. Assembling another
  /// array from them saves a copy, because an array that nothing reads is never computed.
  virtual std::vector<Piece> pieces_of(const Array& array) = 0;
  /// A copy of `source` in which each point of `domain` assigns or adds a value. Two points may write the same element
  /// if they differ only along the axes that `meeting` marks. Such points write in order. For `has_sorted_places`, see
  /// `Kernel`.
  virtual Array scatter(const Array& source, const Scalars& domain, Combine combine, const std::vector<bool>& meeting,
                        const PlacementBody& body, bool has_sorted_places) = 0;

  /// Stores the array's elements, so that readers of the result never read what the elements were computed from.
  virtual Array snapshot(const Array& array) = 0;
  /// Makes the array lead the layout: when `define` and `reduce` store a result that is computed from the array, they
  /// order its axes in memory as the array's axes are ordered.
  virtual void lead_layout(const Array& array) = 0;
  /// Whether the array is stored in such an order.
  virtual bool leads_layout(const Array& array) = 0;
  /// Notes that each element is a position along an axis of this extent, so that indexing by it needs no check. If the
  /// array is a view, this must hold for all that it views.
  virtual void note_bound(const Array& array, Scalar extent) = 0;
  virtual bool has_bound(const Array& array, Scalar extent) = 0;
  /// `whole` holds an input in another arrangement. `input` is a view that finds the input's own elements in `whole`.
  struct Copy {
    Array whole;
    Array input;
  };
  /// Calls `make`, unless an earlier node has already copied this input with the same key, and returns `Copy::whole`.
  /// Later nodes read the input through the view `Copy::input`.
  virtual Array copy_once(int input, const Scalars& key, const std::function<Copy()>& make) = 0;
  /// Whether every element is the same number, known without reading memory.
  virtual bool is_fill(const Array& array) = 0;
  /// Whether the array is the whole result of a short chain of `define` calls, so that it need not ever be stored.
  virtual bool is_formula(const Array& array) = 0;
  /// Whether the array is a constant vector of positions, none of which is negative or less than the one before it.
  virtual bool is_constant_and_ascending(const Array& array) = 0;

  /// Fails the call, before any state changes, if a violation happens anywhere in `domain`. If the failure has values,
  /// the first is replaced by the value of a violation. Other kernels may run before the check, so they must be safe
  /// even when it will fail.
  virtual void check(const Scalars& domain, const std::function<Violation(const Scalars&)>& body,
                     const Failure& failure) = 0;

  /// Runs a procedure, whose results must be arrays from `allocate`.
  virtual void run_procedure(codegen::Procedure procedure) = 0;

  /// Has the variant call the op's `evaluate` to compute the node's results. `evaluate` must write into the result
  /// tensors that it is given, and not replace them.
  virtual std::vector<Array> call_out() = 0;

  Scalars to_scalars(const ExtentList& extents);
};

}  // namespace kroton
