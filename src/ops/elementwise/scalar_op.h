#pragma once

// An elementwise op, defined in one place: its code, its slopes and its reference.

#include <kroton/elementwise.h>

#include <array>
#include <concepts>
#include <functional>
#include <span>
#include <string_view>
#include <utility>

#include "codegen/ir/arithmetic.h"
#include "ops/core/primitive.h"

namespace kroton {

using codegen::Scalar;

/// A lambda without captures that takes one to four `T`, called with a list of them.
template <class T>
class Formula {
 public:
  constexpr Formula() = default;
  template <std::default_initializable Lambda>
    requires std::is_empty_v<Lambda>
  constexpr Formula(Lambda /*lambda*/) : call_(&spread<Lambda>), arity_(arity_of<Lambda>) {}

  explicit operator bool() const { return call_ != nullptr; }
  int arity() const { return arity_; }
  T operator()(std::span<const T> arguments) const { return call_(arguments.data()); }

 private:
  template <class Lambda>
  static constexpr int arity_of = std::invocable<Lambda, T>         ? 1
                                  : std::invocable<Lambda, T, T>    ? 2
                                  : std::invocable<Lambda, T, T, T> ? 3
                                                                    : 4;

  template <class Lambda>
  static T spread(const T* x) {
    return [x]<int... Index>(std::integer_sequence<int, Index...>) {
      return static_cast<T>(Lambda()(x[Index]...));
    }(std::make_integer_sequence<int, arity_of<Lambda>>());
  }

  T (*call_)(const T*) = nullptr;
  int arity_ = 0;
};

/// The op in plain C++ on 64-bit numbers. Results are rounded or wrapped to the op's dtype afterwards.
struct Reference {
  template <class Lambda>
  constexpr Reference(Lambda any) : Reference(any, any) {}
  template <class OnFloats, class OnIntegers>
  constexpr Reference(OnFloats floats, OnIntegers integers)
      : on_floats(floats), on_signed(integers), on_unsigned(integers) {}

  Formula<double> on_floats;
  Formula<std::int64_t> on_signed;
  Formula<std::uint64_t> on_unsigned;
};

/// Which dtype an op works in, given the one that its operands promote to.
enum class Domain : std::uint8_t {
  Any,
  NoBools,      ///< Bools are a TypeError.
  BoolsAsInt8,  ///< Bools become int8.
  Floats,       ///< Integers become the smallest float that holds them.
  Quotients,    ///< Integers become float64.
  Bits,         ///< Floats are a TypeError.
  Integers,     ///< Floats are a TypeError, and bools become int8.
};

/// The values of an integer op's last operand for which the op has no result.
struct InvalidOperand {
  enum class When : std::uint8_t { Never, Zero, Negative };
  When when = When::Never;
  /// It may have a "{}" for the value.
  std::string_view message{};
};

struct ScalarOp {
  std::string_view name;
  /// The operator that formulas show for the op, if it has one.
  std::string_view symbol{};
  Domain domain = Domain::Floats;
  bool gives_bool = false;
  /// The first operand is a condition, and takes no part in promotion.
  bool has_condition = false;
  /// How the op masks derivatives where an operand takes no part.
  Masking masking = Masking::None;
  std::array<Linearity, 3> linearity{};
  InvalidOperand invalid{};
  /// Builds the generated code from the operands.
  Formula<Scalar> value;
  /// The partial derivative in each operand, given the operands and then the result. An empty formula means 0. A bool
  /// slope is 1 where it is true and 0 elsewhere.
  std::array<Formula<Variable>, 3> slopes{};
  /// For an op that masks: where each operand takes part, given the operands and then the result. An empty formula
  /// means everywhere.
  std::array<Formula<Variable>, 3> takes_part{};
  Reference reference;
};

// The tables in which `detail::elementwise` and saved functions find an op by its name.
std::span<const ScalarOp> arithmetic_ops();
std::span<const ScalarOp> logic_ops();
std::span<const ScalarOp> transcendental_ops();
std::span<const ScalarOp> special_ops();

/// Promotes the operands and applies the op.
Variable apply(const ScalarOp& op, std::initializer_list<Operand> operands);
Variable apply(const ScalarOp& op, std::vector<Variable> operands);

/// Null unless the node is elementwise.
const ScalarOp* scalar_op_of(const Apply& node);

/// Multiplies a derivative by an elementwise op's slope in one of its operands.
using SlopeRule = std::function<Derivative(int operand, const Derivative& derivative)>;
std::vector<Derivative> pull_back_elementwise(const Pullback& pullback, const SlopeRule& times_slope);
std::vector<Derivative> push_forward_elementwise(const Pushforward& pushforward, const SlopeRule& times_slope);

// Ops that only Kroton itself builds.

/// Like `where`, but it masks no derivative. Use it in formulas whose two sides are both safe to differentiate.
Variable select(const Operand& condition, const Operand& x, const Operand& y);
/// `log` of a sum of exponentials. Its slope is finite at 0, so that if all the exponentials are 0, their gradients are
/// 0 too.
Variable log_of_total(const Operand& x);
/// y / (1 + e^x). Its value and slopes stay right where the exponential overflows.
Variable scaled_logistic(const Operand& y, const Operand& x);
/// x * y, but 0 if either is 0, even beside an infinity or a NaN.
Variable absorbing_mul(const Operand& x, const Operand& y);

}  // namespace kroton
