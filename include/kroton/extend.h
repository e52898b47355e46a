#pragma once

// Defining ops of your own. Copies of an op object are handles to the same op. Two ops that are defined separately are
// distinct, even if they have the same name.

#include <kroton/variable.h>

#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace kroton {

namespace detail {

inline constexpr std::size_t max_formula_arity = 16;

template <std::size_t>
using VariableArgument = const Variable&;

/// The fewest variables that `F` can be called with; 0 if there is no such number.
template <class F, std::size_t... I>
consteval std::size_t arity_of(std::index_sequence<I...> /*tried*/ = {}) {
  if constexpr (sizeof...(I) > 0 && std::invocable<const F&, VariableArgument<I>...>) {
    return sizeof...(I);
  } else if constexpr (sizeof...(I) < max_formula_arity) {
    return arity_of<F>(std::make_index_sequence<sizeof...(I) + 1>());
  } else {
    return 0;
  }
}

}  // namespace detail

/// A function of some variables, such as `[](auto x, auto y) { return x * tanh(y); }`.
struct ScalarFormula {
  /// No formula.
  ScalarFormula(std::nullptr_t = nullptr) {}

  template <class F, std::size_t Arity = detail::arity_of<F>()>
    requires(Arity > 0)
  ScalarFormula(F formula) {
    // An empty `std::function` or a null pointer also means that there is no formula.
    if constexpr (std::is_assignable_v<F&, std::nullptr_t>) {
      if (!formula) return;
    }
    arity = Arity;
    call = [formula = std::move(formula)](std::span<const Variable> arguments) {
      return [&]<std::size_t... I>(std::index_sequence<I...>) {
        return Variable(formula(arguments[I]...));
      }(std::make_index_sequence<Arity>());
    };
  }

  std::size_t arity = 0;
  std::function<Variable(std::span<const Variable>)> call;
};

struct ElementwiseOpDefinition {
  /// Letters, digits and underscores.
  std::string name;
  /// Computes one element of the result from one element of each operand, using elementwise ops and plain numbers.
  ScalarFormula value;
  /// The partial derivative with respect to each operand. Each formula takes the operands, and may take the result as
  /// one more argument. `nullptr` marks a derivative that is undefined. If the list is empty, `value` is
  /// differentiated.
  std::vector<ScalarFormula> slopes{};
};

/// A scalar op that broadcasts, promotes, fuses and vectorises as `exp` does. The formulas run in the constructor only.
class ElementwiseOp {
 public:
  class Impl;
  explicit ElementwiseOp(const ElementwiseOpDefinition& definition, Location where = Location::current());

  template <std::convertible_to<Variable>... More>
  Variable operator()(const Operand& first, const More&... more) const {
    return call({first, Variable(more)...}, first.where());
  }
  Variable call(const Variables& operands, Location where = Location::current()) const;

 private:
  std::shared_ptr<const Impl> impl_;
};

struct ExternalOpDefinition {
  /// Letters, digits and underscores.
  std::string name;
  /// The shape rule. For each result, it returns any variable with that result's dtype and shape, such as `inputs[0]`
  /// or `zeros({n, 2})`. The shapes of those variables are checked, and their values are never computed.
  std::function<Variables(const Variables& inputs)> results_like;
  /// Fills or assigns the results, which arrive as zeros. The tensors are views that last for this call only. `compute`
  /// runs on the caller's thread, and must give the same results for the same inputs.
  std::function<void(std::span<const Tensor> inputs, std::span<Tensor> results)> compute;
  /// Given each result's gradient, returns a gradient for each input. An undefined `Variable` means zero. The rule must
  /// build on its arguments alone. Without this rule, a gradient through the op is a GradientError.
  std::function<Variables(const Variables& inputs, const Variables& results, const Variables& gradients)> gradient{};
  /// The positions of the inputs whose gradient is a GradientError even if there is a `gradient` rule.
  std::vector<int> undefined_gradients{};
  /// The rule for `vectorize`: builds the results from the inputs, where inputs and results all have one more axis in
  /// front.
  std::function<Variables(const Variables& inputs)> batch{};
  /// The rule for forward mode. Given each input's tangent, returns a tangent for each result. An undefined `Variable`
  /// means zero. The rule must build on its arguments alone. Without this rule, forward mode transposes `gradient`.
  std::function<Variables(const Variables& inputs, const Variables& results, const Variables& tangents)> forward{};
};

/// An op that your own C++ computes. An exception from `compute` reaches the function's caller unchanged, and no shared
/// variable is updated.
class ExternalOp {
 public:
  explicit ExternalOp(ExternalOpDefinition definition, Location where = Location::current());

  template <std::convertible_to<Variable>... More>
  std::vector<Variable> operator()(const Operand& first, const More&... more) const {
    return call({first, Variable(more)...}, first.where());
  }
  std::vector<Variable> call(const Variables& inputs, Location where = Location::current()) const;

  const std::string& name() const { return definition_->name; }

 private:
  std::shared_ptr<const ExternalOpDefinition> definition_;
};

}  // namespace kroton
