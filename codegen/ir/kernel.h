#pragma once

// Kernels. A kernel says what to compute at each point of a domain. A target's schedule later decides how.

#include <vector>

#include "codegen/ir/convolution.h"
#include "codegen/ir/scalar.h"

namespace kroton::codegen {

/// How a stored value is combined with the value that is already there. Max and Min propagate NaN.
enum class Combine : std::uint8_t { Assign, Add, Multiply, Max, Min };

Scalar combine(Combine how, Scalar accumulated, Scalar value);
/// The result of combining no values.
Scalar identity_of(Combine how, ScalarPool& pool, DType dtype);

struct Store {
  BufferId buffer;
  Scalar offset;
  Scalar value;
  Combine combine = Combine::Assign;
};

/// A sort that gives positions must have an 8-byte term if its lines can be longer than this. A schedule can then pack
/// any narrower term into one word with its position.
inline constexpr std::int64_t max_narrow_sort_length = 0xFFFF'FFFF;

struct Kernel {
  enum class Kind : std::uint8_t {
    /// Each Assign store writes at every point. Any other store reduces its value along the inner axes.
    Loops,
    /// Each store combines its value with what is in memory. Points along the inner axes may collide, and are stored in
    /// order.
    Scatter,
    /// `term`, a product of two factors, is summed along the inner axes, which are the last.
    /// The stores then run at each point of the other axes, and read that sum as the carried value.
    Product,
    /// Along the one inner axis, `term` gives the next carried value, which starts at 0. The only store reads it.
    /// In a *compaction*, `term` counts the points at which a condition holds, and the store's offset is a choice by
    /// that condition. The other points go to a spare place that nothing reads, so a schedule may leave them out.
    Recurrence,
    /// Sorts `term` stably along the one inner axis, with NaN last. The only store receives the sorted elements if its
    /// value is the carried value, and otherwise their positions.
    Sort,
  };

  /// The places of a sort's lines that must be written, if not all must.
  struct Selection {
    /// At most the length of a line.
    Scalar count;
    bool is_at_end;
    /// If defined, the places lie in the middle of the line, after this many others.
    Scalar skipped{};
  };

  /// A call of a GPU's library that gives the same sums, in row-major order, apart from some that it makes NaN.
  struct LibraryCall {
    LibraryConvolution convolution;
    std::array<BufferId, 2> operands;
    std::vector<Scalar> values;
  };

  Kind kind = Kind::Loops;
  std::vector<Scalar> extents{};
  AxisSet inner = 0;
  std::vector<Store> stores{};
  Scalar term{};
  std::optional<Selection> selection{};
  /// Only a product uses this.
  std::optional<LibraryCall> library_call{};
  /// For a scatter along one axis: no point goes to an earlier element than the point before it.
  bool has_sorted_places = false;

  bool sorts_values() const { return kind == Kind::Sort && stores.front().value.opcode() == Opcode::Carried; }
  int rank() const { return static_cast<int>(extents.size()); }
  AxisSet all_axes() const { return axis_bit(rank()) - 1; }
  AxisSet outer() const { return all_axes() & ~inner; }
  /// The axes whose extent is not the constant 1.
  AxisSet long_axes() const;
  ScalarPool& pool() const { return stores.front().offset.pool(); }
  /// The number of points along some axes.
  Scalar count(AxisSet axes) const;
  /// The row-major number of a point among those along some axes.
  Scalar position(AxisSet axes) const;

  /// Every offset and value, and the term.
  std::vector<Scalar> expressions() const;
  template <class Transform>
  void transform_expressions(Transform&& transform) {
    for (Store& store : stores) {
      store.offset = transform(store.offset);
      store.value = transform(store.value);
    }
    if (term.defined()) term = transform(term);
  }
};

/// The axes in a set, outermost first.
std::vector<int> axes_in(AxisSet axes);

}  // namespace kroton::codegen
