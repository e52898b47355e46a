#pragma once

// Emits scalar expressions, loads and stores as LLVM IR, at the vector width that a schedule has chosen.

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/DenseSet.h>

#include <map>

#include "codegen/ir/analysis.h"
#include "codegen/llvm/module_emitter.h"

namespace kroton::codegen {

/// Where one function finds the program's buffers and symbols.
class Environment {
 public:
  Environment() = default;
  Environment(const Environment&) = delete;
  Environment& operator=(const Environment&) = delete;
  virtual ~Environment() = default;

  virtual llvm::Value* address_of(BufferId buffer) = 0;
  virtual llvm::Value* value_of(int symbol) = 0;
};

/// Turns scalar expressions into instructions on vectors of any width. A value that is the same in every lane stays
/// scalar.
class ValueEmitter {
 public:
  /// Values that are emitted while a scope is open are forgotten when it closes.
  class Scope {
   public:
    explicit Scope(ValueEmitter& values)
        : values_(values), mark_(values.history_.size()), mask_(values.mask_), loop_axis_(values.loop_axis_) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    ValueEmitter& values_;
    std::size_t mark_;
    llvm::Value* mask_;
    std::optional<int> loop_axis_;
  };

  /// `environment` may be null for the body of a routine, which uses no buffer or symbol.
  ValueEmitter(ModuleEmitter& module, llvm::IRBuilder<>& builder, Environment* environment, Effort effort)
      : module_(module), builder_(builder), environment_(environment), effort_(effort) {}

  /// Emits the expression as a vector of `lanes`. With one lane, the result is the scalar value in lane 0.
  llvm::Value* emit(Scalar expression, int lanes = 1);
  void bind(Scalar expression, int lanes, llvm::Value* value);
  /// Returns an expression for each of the values, of the dtype of its argument. The emitter must have no environment.
  std::vector<Scalar> bind_parameters(std::span<const Scalar> arguments, int lanes,
                                      const std::vector<llvm::Value*>& values);

  /// Until the present scope closes, accesses of `lanes` touch memory only in the first `count` lanes.
  void mask_lanes(int lanes, llvm::Value* count);
  bool is_masked() const { return mask_ != nullptr; }
  /// Emits now the parts of an expression that vary only along the axes in `fixed`.
  void hoist(Scalar expression, int lanes, AxisSet fixed, llvm::DenseSet<std::pair<const ScalarNode*, int>>& visited);
  /// The same for the address of an access of `lanes`.
  void hoist_address(BufferId buffer, Scalar offset, int lanes, AxisSet fixed,
                     llvm::DenseSet<std::pair<const ScalarNode*, int>>& visited);
  /// Emits what such an access needs of its offset.
  void emit_offset(Scalar offset, int lanes);
  /// Until the present scope closes, this is the axis of the innermost loop.
  void enter_loop(int axis) { loop_axis_ = axis; }

  llvm::Value* any_lane(llvm::Value* condition);

  /// Puts `value` where the assignment says.
  void store(const Assignment& assignment, llvm::Value* value, int lanes);

 private:
  using Key = std::pair<const ScalarNode*, int>;

  /// A buffer, or a table of constants.
  struct Array {
    llvm::Value* base;
    DType dtype;
    std::optional<BufferId> buffer{};
  };

  /// Where the lanes of an access lie, relative to lane 0.
  struct LaneLayout {
    bool has_stride(std::int64_t elements) const { return stride.defined() && stride.as_integer() == elements; }
    bool suits_shuffles() const;

    /// Defined if it is the same from each lane to the next.
    Scalar stride;
    /// Empty unless they are constants.
    std::vector<std::int64_t> distances;
  };

  llvm::Value* compute(Scalar node, int lanes);
  llvm::Value* constant(Scalar node);
  llvm::Value* call(const Routine& routine, std::span<const Scalar> arguments, int lanes, llvm::Value* first = nullptr);
  llvm::Value* iterate(Scalar node, int lanes);
  llvm::Value* rarely(Scalar node, int lanes);

  const LaneLayout& layout_of(Scalar offset, int lanes);
  /// The width at which an access of `lanes` needs its offset. The width is 1 if the other lanes' offsets follow from
  /// lane 0's offset.
  int offset_lanes(Scalar offset, int lanes);
  OffsetParts parts_of(Scalar offset);
  llvm::Value* element(llvm::Value* base, DType dtype, llvm::Value* steps);
  /// The address in lane 0.
  llvm::Value* first_element(const Array& array, Scalar offset);
  llvm::Value* pointer_to(BufferId buffer, Scalar offset);
  Array array_of(BufferId buffer);
  /// The address of each lane's element, or only the lowest address if the elements are adjacent.
  std::vector<llvm::Value*> addresses(const Array& array, Scalar offset, int lanes);
  /// Reverses a vector whose adjacent elements run backwards through memory.
  llvm::Value* in_memory_order(llvm::Value* vector, Scalar offset, int lanes);
  llvm::Value* load_by_shuffles(llvm::Value* first, DType dtype, std::span<const std::int64_t> distances);
  llvm::Value* try_window_load(const Array& array, Scalar offset, int lanes);
  llvm::Value* load_plainly(const Array& array, Scalar offset, int lanes);
  llvm::Value* try_masked_load(Scalar node, int lanes);
  bool has_masked_load_for(DType dtype) const;
  /// `mask` may be null.
  llvm::Value* both(llvm::Value* mask, llvm::Value* condition);
  /// Loads adjacent elements into the lanes that the mask chooses.
  llvm::Value* load_where(BufferId buffer, Scalar offset, llvm::Value* mask, llvm::Value* elsewhere);
  /// Whether the lanes would load adjacent elements, but for some bounds guards.
  bool suits_guarded_load(Scalar load, int lanes);
  llvm::Value* load_guarded(Scalar load, int lanes, llvm::Value* mask);
  /// Null unless accesses of this width are masked.
  llvm::Value* mask_for(int lanes) const;
  /// Whether the access is to a fixed place in a local, so that it can be made in full, and kept in a register.
  bool is_whole_local(BufferId buffer, Scalar offset, int lanes);
  llvm::Value* load(const Array& array, Scalar offset, int lanes, llvm::Value* mask = nullptr);
  llvm::Value* load_masked(const Array& array, Scalar offset, int lanes, llvm::Value* mask);
  /// `addresses` for each lane, with `instead` in the lanes that the mask leaves out.
  std::vector<llvm::Value*> masked_addresses(const Array& array, Scalar offset, llvm::Value* mask,
                                             llvm::Value* instead);

  ModuleEmitter& module_;
  llvm::IRBuilder<>& builder_;
  Environment* environment_;
  Effort effort_;
  llvm::DenseMap<Key, llvm::Value*> values_;
  std::vector<Key> history_;
  std::map<Key, LaneLayout> layouts_;
  /// By an offset and the axis of a loop.
  llvm::DenseMap<Key, OffsetParts> parts_;
  llvm::Value* mask_ = nullptr;
  std::optional<int> loop_axis_;
};

}  // namespace kroton::codegen
