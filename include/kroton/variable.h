#pragma once

// `Variable`, the symbolic tensor that graphs are made of, with its `Type` and the makers of constants and inputs.

#include <kroton/dtype.h>
#include <kroton/list.h>
#include <kroton/shape.h>
#include <kroton/tensor.h>

#include <concepts>
#include <memory>
#include <source_location>
#include <string>
#include <utility>
#include <vector>

namespace kroton {

class Apply;
class Index;
class Operand;

/// The place in the user's program that built a node.
using Location = std::source_location;

/// In a `Type`, an extent that is not known until the call.
inline constexpr std::int64_t unknown = -1;

/// What is known of a variable before any call: its dtype, its rank, and perhaps some extents.
struct Type {
  DType dtype = DType::Float64;
  Shape shape{};

  int ndim() const { return shape.ndim(); }
  friend bool operator==(const Type&, const Type&) = default;
};

/// "float32[?, 784]"
std::string to_string(const Type& type);
std::ostream& operator<<(std::ostream& out, const Type& type);

/// A symbolic tensor: a cheap handle to a node of an immutable graph.
class Variable {
 public:
  /// An undefined handle. Using it as an operand is a GraphError.
  Variable() = default;

  /// A plain literal, which takes the dtype of the tensor beside it and never widens it.
  template <Element T>
  Variable(T literal) : Variable(make_literal(literal)) {}

  /// A constant that holds a copy of `value`.
  Variable(const Tensor& value);

  /// Result number `index` of `node`.
  Variable(std::shared_ptr<const Apply> node, int index) : node_(std::move(node)), index_(index) {}

  Variable(const Variable&) = default;
  Variable(Variable&&) = default;
  ~Variable() = default;
  /// Only an lvalue can be assigned, since `x[0] = 1` would change nothing. Use `set_subtensor` for that.
  Variable& operator=(const Variable&) & = default;
  Variable& operator=(Variable&&) & = default;

  /// False for a default-constructed handle.
  bool defined() const { return node_ != nullptr; }

  const Type& type() const;
  DType dtype() const { return type().dtype; }
  int ndim() const { return type().ndim(); }

  /// The name that prints and errors use; empty if there is none.
  std::string name() const;
  /// Names this variable, for every handle to it, and returns it.
  Variable named(std::string name) const;

  /// The node that computes this variable; null for an input, a constant or a shared variable.
  const Apply* owner() const;
  /// Like `owner`, except that a leaf has a node too. A leaf's node has no inputs, and its op is "input", "constant" or
  /// "shared".
  const Apply& node() const;
  /// Which of its node's results this is.
  int index() const { return index_; }

  /// NumPy's indexing: `x[0]`, `x[slice(1, 5)]`, `x[mask]`; with several items, `x(i, slice(), newaxis)`.
  Variable operator[](const Index& item) const;
  template <class... More>
  Variable operator()(const Index& first, const More&... more) const;

  /// Computes the value once, given a value for each input: `z.eval({{x, 1.5}, {y, array({1.0, 2.0})}})`.
  /// Default updates do not run.
  Tensor eval(const std::vector<std::pair<Variable, Tensor>>& inputs = {}, Location where = Location::current()) const;

  /// These rebind the handle to a new node; no graph changes.
  Variable& operator+=(const Operand& other) &;
  Variable& operator-=(const Operand& other) &;
  Variable& operator*=(const Operand& other) &;
  Variable& operator/=(const Operand& other) &;

 private:
  friend class Apply;
  friend bool is(const Variable& a, const Variable& b);
  static Variable make_literal(const Tensor& value);

  std::shared_ptr<const Apply> node_;
  int index_ = 0;
};

/// Whether two handles are the same variable. (`a == b` builds an elementwise comparison.)
inline bool is(const Variable& a, const Variable& b) { return a.node_ == b.node_ && a.index_ == b.index_; }

using Variables = List<Variable>;

/// The parameter type of ops: a variable, a literal or a tensor. Its constructors record the caller's line, which an
/// operator cannot do by itself, since an operator takes no default arguments.
class Operand : public Variable {
 public:
  Operand(const Variable& variable, Location where = Location::current()) : Variable(variable), where_(where) {}
  Operand(const Tensor& value, Location where = Location::current()) : Variable(value), where_(where) {}
  template <Element T>
  Operand(T literal, Location where = Location::current()) : Variable(literal), where_(where) {}

  Location where() const { return where_; }

 private:
  Location where_;
};

/// A constant that holds a copy of `value`. Unlike a literal, it keeps its dtype beside any other tensor.
Variable constant(const Tensor& value, std::string name = {});

/// An input of any type: `input({DType::Float32, {unknown, 784}}, "x")`.
Variable input(const Type& type, std::string name = {}, Location where = Location::current());

}  // namespace kroton
