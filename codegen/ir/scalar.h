#pragma once

// Scalar expressions: the IR in which extents, addresses, kernel bodies and the math library are all written.

#include <kroton/dtype.h>

#include <cstdint>
#include <memory_resource>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_set>
#include <vector>

namespace kroton::codegen {

class Scalar;
class ScalarPool;

/// A set of a kernel's loop axes, with one bit for each axis.
using AxisSet = std::uint64_t;
/// A kernel has fewer axes than this. Schedules number their own loops from here.
inline constexpr int first_schedule_axis = 48;
/// The position within a vector.
inline constexpr int lane_axis = 62;
/// A pseudo-axis that is not a loop. A value that varies along it may change with any write to memory.
inline constexpr int time_axis = 63;
constexpr AxisSet axis_bit(int axis) { return AxisSet{1} << axis; }
constexpr bool contains(AxisSet axes, int axis) { return (axes & axis_bit(axis)) != 0; }

using BufferId = int;

/// Operands have the result's dtype unless noted. Integers wrap. Floats follow IEEE 754, with no contraction.
enum class Opcode : std::uint8_t {
  Constant,  ///< The payload holds its bits.
  Symbol,    ///< An int64 that is known only at run time; the payload is its slot.
  Index,     ///< The int64 position along the loop axis in the payload.
  Carried,   ///< What a product or a recurrence has accumulated.
  Read,      ///< An element of the buffer in the payload, by its coordinates. Inlining turns these into loads.
  Load,      ///< An element of the buffer in the payload, by its offset.
  Reload,    ///< A load of what the same loop nest writes, which is never hoisted or reused.
  Lookup,    ///< An entry of the table that the payload points at.
  Add,
  Sub,
  Mul,
  Div,     ///< Integers truncate. An integer divisor must not be 0, nor -1 if the dividend is the smallest integer.
  Rem,     ///< Integers only, with the same limits on the divisor as Div.
  MulAdd,  ///< Rounded once.
  Neg,
  Abs,  ///< Floats only, as are the next five.
  Sqrt,
  Floor,
  Ceil,
  Trunc,
  Rint,
  And,
  Or,
  Xor,
  Shl,  ///< The count must be less than the width.
  Shr,  ///< Arithmetic for signed integers.
  Lt,   ///< Comparisons give bools; only Ne holds for NaN.
  Le,
  Eq,
  Ne,
  Select,
  Cast,  ///< As in C++, but a float out of an integer's range gives an unspecified value.
  Bitcast,
  SwapLanes,  ///< The operand, in the lane whose number differs from this lane's by the bits of the payload.
  LaneBits,   ///< An int64 with a bit for each lane, set where the operand holds. The payload is the number of lanes.
  DotAdd,     ///< (a, b, total): adds the products of the small integers in two int32 words. See `dot_add`.
  Call,       ///< The routine that the payload points at.
  Iterate,    ///< The first element of the last state of the payload's `Iteration`. The operands are the first state.
  Rarely,     ///< (condition, usual, arguments...): the routine's result where the condition holds, else `usual`.
};

/// Whether swapping the two operands leaves the result the same.
constexpr bool commutes(Opcode opcode) {
  using enum Opcode;
  return opcode == Add || opcode == Mul || opcode == And || opcode == Or || opcode == Xor || opcode == Eq ||
         opcode == Ne;
}

/// A named piece of arithmetic, which the emitter may inline or call. The result has the first argument's dtype.
struct Routine {
  /// How the emitter turns a call of the routine into code.
  enum class Emission : std::uint8_t {
    Inline,      ///< Expanded in place under `Effort::Full`, and otherwise outlined.
    Outlined,    ///< Called as a function, of which there is one copy for each vector width.
    LaneByLane,  ///< Outlined as scalar code: slow to run, but quick to compile, and one copy serves every width.
  };

  std::string_view name;
  Scalar (*body)(std::span<const Scalar> arguments);
  /// Roughly how many instructions the body takes.
  int cost;
  Emission emission = Emission::Inline;
};

/// A loop whose state is a few scalars. Each lane takes as many steps as it needs, and at least one.
struct Iteration {
  std::string_view name;
  /// Replaces the state by the next one, and returns whether another step follows. It must end for NaN too.
  Scalar (*step)(std::span<Scalar> state);
  /// Roughly how many instructions all the steps take.
  int cost;
};

/// A table of constants. Tables, routines and iterations must have static lifetime.
struct Table {
  std::string_view name;
  std::span<const std::uint64_t> entries;
};

struct ScalarNode {
  Opcode opcode;
  DType dtype;
  /// Whether this node, or any node under it, reads memory.
  bool reads_memory;
  /// The length of the longest path to a leaf. Code that builds expressions must keep the depth bounded, so that code
  /// which reads them may recurse.
  int depth;
  /// The loop axes that the value varies along.
  AxisSet axes;
  /// Operands have smaller ids than their users.
  std::uint32_t id;
  std::uint64_t payload;
  std::span<const Scalar> operands;
  ScalarPool* pool;
};

/// A handle to an expression. Equal expressions from one pool are one node, and constants fold as nodes are built.
class Scalar {
 public:
  Scalar() = default;
  explicit Scalar(const ScalarNode* node) : node_(node) {}

  bool defined() const { return node_ != nullptr; }
  /// Whether both are the same expression. (`==` builds a comparison.)
  bool is(Scalar other) const { return node_ == other.node_; }

  const ScalarNode* node() const { return node_; }
  ScalarPool& pool() const { return *node_->pool; }
  Opcode opcode() const { return node_->opcode; }
  DType dtype() const { return node_->dtype; }
  AxisSet axes() const { return node_->axes; }
  bool reads_memory() const { return node_->reads_memory; }
  int depth() const { return node_->depth; }
  std::uint32_t id() const { return node_->id; }
  std::uint64_t payload() const { return node_->payload; }
  std::span<const Scalar> operands() const { return node_->operands; }
  Scalar operand(std::size_t index) const { return node_->operands[index]; }

  bool is_constant() const { return opcode() == Opcode::Constant; }
  /// The value of an integer or bool constant.
  std::optional<std::int64_t> as_integer() const;
  /// The value of a float constant.
  std::optional<double> as_float() const;
  bool accesses_buffer() const { return opcode() >= Opcode::Read && opcode() <= Opcode::Reload; }
  BufferId buffer() const { return static_cast<BufferId>(payload()); }
  const Routine& routine() const;
  const Iteration& iteration() const;
  const Table& table() const;

  /// A constant of this expression's dtype.
  template <Element T>
  Scalar like(T value) const;

 private:
  const ScalarNode* node_ = nullptr;
};

/// The optional instructions that a target has. A missing instruction is replaced by plain arithmetic.
struct ArithmeticFeatures {
  bool fused_multiply_add = false;
  bool rounding = false;
  bool float32_square_root = true;
  bool float64_square_root = true;
};

/// Owns expressions.
class ScalarPool {
 public:
  explicit ScalarPool(ArithmeticFeatures features) : features_(features) {}
  ScalarPool(const ScalarPool&) = delete;
  ScalarPool& operator=(const ScalarPool&) = delete;
  ~ScalarPool() = default;

  ArithmeticFeatures features() const { return features_; }

  /// `value` converted to `dtype` as in C++.
  template <Element T>
  Scalar constant(DType dtype, T value) {
    if constexpr (std::is_floating_point_v<T>) {
      return float_constant(dtype, value);
    } else if (is_float(dtype)) {
      return float_constant(dtype, static_cast<double>(value));
    } else {
      return from_bits(dtype, dtype == DType::Bool ? value != 0 : static_cast<std::uint64_t>(value));
    }
  }
  /// The constant whose representation is the low bytes of `bits`.
  Scalar from_bits(DType dtype, std::uint64_t bits);
  Scalar integer(std::int64_t value) { return constant(DType::Int64, value); }
  Scalar symbol(int slot) { return make(Opcode::Symbol, DType::Int64, {}, slot); }
  Scalar index(int axis) { return make(Opcode::Index, DType::Int64, {}, axis); }
  Scalar carried(DType dtype) { return make(Opcode::Carried, dtype, {}); }
  Scalar load(DType dtype, BufferId buffer, Scalar offset) { return make(Opcode::Load, dtype, {&offset, 1}, buffer); }

  /// Makes any node, after folding and simplifying it.
  Scalar make(Opcode opcode, DType dtype, std::span<const Scalar> operands, std::uint64_t payload = 0);

 private:
  struct Structure {
    std::size_t operator()(const ScalarNode* node) const;
    bool operator()(const ScalarNode* a, const ScalarNode* b) const;
  };

  Scalar float_constant(DType dtype, double value);
  Scalar intern(ScalarNode node);

  ArithmeticFeatures features_;
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_set<const ScalarNode*, Structure, Structure> nodes_{&memory_};
};

template <Element T>
Scalar Scalar::like(T value) const {
  return pool().constant(dtype(), value);
}

}  // namespace kroton::codegen
