#pragma once

// Checks a call's arguments against the function's inputs, converts their dtypes, and fills in default values.

#include <kroton/function.h>

#include <span>
#include <vector>

#include "runtime/call_state.h"

namespace kroton {

/// The parameters that a function takes.
class Signature {
 public:
  struct Parameter {
    Variable variable;
    Type type;
    std::optional<Tensor> default_value;
    std::vector<int> free_axes;
  };

  Signature(const List<In>& inputs, const FunctionGraph& graph, bool allows_downcast, bool reads_on_the_host = true);

  /// Points the state's input leaves at the arguments, the defaults, or converted copies.
  void bind(std::span<const Argument> arguments, CallState& state) const {
    check_count(arguments.size());
    int input = 0;
    for (const Argument& argument : arguments) bind_argument(input++, argument, state);
    for (const Parameter& omitted : std::span(parameters_).subspan(arguments.size()))
      state.leaves[input++] = &omitted.default_value.value();
  }
  /// Checks the shapes of a call's arguments, and adds those of the defaults.
  std::vector<Shape> complete(std::vector<Shape> shapes) const;

  /// For each extent of each input in turn, whether the user has declared it free.
  std::vector<bool> free_extents() const;
  const std::vector<Parameter>& parameters() const { return parameters_; }
  /// Whether a call needs the values of its arguments and shared variables on the host.
  bool reads_on_the_host() const { return reads_on_the_host_; }
  bool allows_downcast() const { return allows_downcast_; }

 private:
  void check_count(std::size_t count) const {
    if (count < required_ || count > parameters_.size()) reject_count(count);
  }
  [[noreturn]] void reject_count(std::size_t count) const;
  void check_shape(int input, const Shape& shape) const;
  [[noreturn]] void reject_shape(int input, const Shape& shape) const;
  void bind_argument(int input, const Argument& argument, CallState& state) const;
  void convert(int input, const Tensor& given, bool is_literal, Tensor& converted) const;

  std::vector<Parameter> parameters_;
  std::size_t required_ = 0;
  bool allows_downcast_;
  bool reads_on_the_host_;
};

}  // namespace kroton
