#pragma once

// Emits scalar expressions, loads and stores as LLVM IR, at the vector width that a schedule has chosen.

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/DenseSet.h>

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
    explicit Scope(ValueEmitter& values) : values_(values), mark_(values.history_.size()) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    ValueEmitter& values_;
    std::size_t mark_;
  };

  /// `environment` may be null for the body of a routine, which uses no buffer or symbol.
  ValueEmitter(ModuleEmitter& module, llvm::IRBuilder<>& builder, Environment* environment, Effort effort)
      : module_(module), builder_(builder), environment_(environment), effort_(effort) {}

  /// Emits the expression as a vector of `lanes`. With one lane, the result is the scalar value in lane 0.
  llvm::Value* emit(Scalar expression, int lanes = 1);
  void bind(Scalar expression, int lanes, llvm::Value* value);

  /// Emits now the parts of an expression that vary only along the axes in `fixed`.
  void hoist(Scalar expression, int lanes, AxisSet fixed, llvm::DenseSet<std::pair<const ScalarNode*, int>>& visited);
  /// The width at which an access of `lanes` needs its offset. The width is 1 if the other lanes' offsets follow from
  /// lane 0's offset.
  int offset_lanes(Scalar offset, int lanes);

  llvm::Value* any_lane(llvm::Value* condition);

  /// Puts `value` where the assignment says.
  void store(const Assignment& assignment, llvm::Value* value, int lanes);

 private:
  using Key = std::pair<const ScalarNode*, int>;

  llvm::Value* compute(Scalar node, int lanes);
  llvm::Value* constant(Scalar node);
  llvm::Value* call(const Routine& routine, std::span<const Scalar> arguments, int lanes, llvm::Value* first = nullptr);
  llvm::Value* converge(Scalar node, int lanes);
  llvm::Value* rarely(Scalar node, int lanes);

  std::optional<Scalar> lane_stride(Scalar offset);
  /// The address of each lane's element, or only the lowest address if the elements are adjacent.
  std::vector<llvm::Value*> addresses(llvm::Value* base, DType dtype, Scalar offset, int lanes);
  bool runs_backwards(Scalar offset, int lanes);
  llvm::Value* load(llvm::Value* base, DType dtype, Scalar offset, int lanes);

  ModuleEmitter& module_;
  llvm::IRBuilder<>& builder_;
  Environment* environment_;
  Effort effort_;
  llvm::DenseMap<Key, llvm::Value*> values_;
  std::vector<Key> history_;
  ScalarMap<std::optional<Scalar>> lane_strides_;
};

}  // namespace kroton::codegen
