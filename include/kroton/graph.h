#pragma once

// The nodes of a graph and their ops, for code that inspects or rewrites graphs.

#include <kroton/variable.h>

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kroton {

/// An operation, apart from its operands.
class Op {
 public:
  Op() = default;
  Op(const Op&) = delete;
  Op& operator=(const Op&) = delete;
  virtual ~Op() = default;

  /// "add", "sum", "dot"
  virtual std::string_view name() const = 0;
  /// The op's settings as a printed graph shows them, such as "axis=[0]". The text is often empty.
  virtual std::string attributes() const { return {}; }
  /// The types of the results. Throws if the inputs' types do not fit.
  virtual std::vector<Type> result_types(std::span<const Variable> inputs) const = 0;
  /// An application as a formula, given each input's text: "(a + b)". By default "name(a, b, attributes)".
  virtual std::string format(std::span<const std::string> inputs) const;
  /// Turns the open loops of the inputs into those of the results: see `Apply::open_loops`. Only the ops that begin and
  /// end a loop change the list.
  virtual void bind_loops(std::vector<const Op*>& /*open*/) const {}
};

/// A line of source code, in this program or in the program that saved a function. The line is 0 if it is unknown.
class Place {
 public:
  Place() = default;
  Place(Location where) : Place(where.file_name(), where.line()) {}
  /// The name must outlive the place.
  Place(const char* file_name, std::uint32_t line) : file_name_(file_name), line_(line) {}

  const char* file_name() const { return file_name_; }
  std::uint32_t line() const { return line_; }

 private:
  const char* file_name_ = "";
  std::uint32_t line_ = 0;
};

/// The call in the user's program that a node goes back to, through composition, differentiation and rewriting.
struct Origin {
  Place where{};
  /// The function that was called there: "mean", even for the sum inside it.
  std::string_view operation{};
  /// Whether the node is part of that call's gradient.
  bool is_gradient = false;
};

/// A node: an op applied to inputs.
class Apply : public std::enable_shared_from_this<Apply> {
 public:
  Apply(std::shared_ptr<const Op> op, std::vector<Variable> inputs, Origin origin);
  Apply(const Apply&) = delete;
  Apply& operator=(const Apply&) = delete;
  ~Apply();

  const Op& op() const { return *op_; }
  const std::vector<Variable>& inputs() const { return inputs_; }
  int output_count() const { return static_cast<int>(types_.size()); }
  /// An index past the last is an IndexError.
  Variable output(int index = 0) const;
  std::vector<Variable> outputs() const;
  const Origin& origin() const { return origin_; }
  /// The loops whose bodies contain this node. Each loop is identified by the op of its step.
  const std::vector<const Op*>& open_loops() const { return open_loops_; }

  /// A node with the same op, origin and result names, on other inputs.
  std::shared_ptr<const Apply> with_inputs(std::vector<Variable> inputs) const;

 private:
  friend class Variable;

  std::shared_ptr<const Op> op_;
  std::vector<Variable> inputs_;
  std::vector<Type> types_;
  std::vector<const Op*> open_loops_;
  Origin origin_;
  mutable std::vector<std::string> names_;
};

/// The value of a constant or a literal; null for any other variable.
const Tensor* constant_value(const Variable& variable);

}  // namespace kroton
