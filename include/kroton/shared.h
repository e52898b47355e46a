#pragma once

// Shared variables, which keep a value between calls: a model's parameters, an optimiser's state, a counter.

#include <kroton/variable.h>

#include <cstdint>
#include <string>
#include <utility>

namespace kroton {

struct BorrowOption {
  /// Use the memory in place, without copying it.
  bool borrow = false;
};

/// A variable that has a value between calls, which functions read and update. Its dtype and rank are fixed.
class Shared : public Variable {
 public:
  Shared() = default;
  /// The same variable as a `Shared`. A variable that is not shared is a TypeError.
  explicit Shared(const Variable& variable);

  /// A copy of the value. With `borrow` the result is a view, which is valid until the next update or `set_value`.
  Tensor get_value(BorrowOption option = {}) const;
  /// The shape of the present value.
  Shape get_shape() const;
  /// A number that changes whenever the value is set, updated or first borrowed. Reading it takes no lock.
  std::uint64_t version() const;
  /// Whether you share the value's memory through `borrow`, and so can change the value without changing its version.
  bool is_borrowed() const;

  /// Replaces the value, and stops using any memory that was borrowed before. The new value may have any shape, and any
  /// dtype that converts without loss. A rank-0 value converts as a literal does. `borrow` means what it means for
  /// `shared`.
  void set_value(Tensor value, BorrowOption option = {}) const;

  /// Sets the update that every function which uses this variable makes, unless the function's options override it.
  /// An undefined `Variable` removes the default update.
  void set_default_update(const Variable& update) const;
  /// The default update, or an undefined `Variable` if there is none.
  Variable default_update() const;

  /// These are deleted because `w += 1` would look like an update, but would not update anything.
  void operator+=(const Operand&) = delete;
  void operator-=(const Operand&) = delete;
  void operator*=(const Operand&) = delete;
  void operator/=(const Operand&) = delete;
};

/// A shared variable that starts with a copy of `value`.
///
/// With `borrow`, `value` must be a view, and the variable lives in the viewed memory: updates are committed there, and
/// calls see what the memory's owner writes. Read-only memory is copied before the first update.
Shared shared(Tensor value, std::string name = {}, BorrowOption option = {}, Location where = Location::current());
Shared shared(Tensor value, BorrowOption option, Location where = Location::current());

bool is_shared(const Variable& variable);

/// A shared variable, and its name within a model or an optimiser: "blocks.0.norm.weight".
struct Named {
  Named(std::string path, Shared value) : name(std::move(path)), variable(std::move(value)) {}
  Named(const Shared& value) : Named(value.name(), value) {}
  /// This conversion lets `grad(loss, model.parameters())` compile.
  operator const Variable&() const { return variable; }

  std::string name;
  Shared variable;
};

using NamedList = List<Named>;

}  // namespace kroton
