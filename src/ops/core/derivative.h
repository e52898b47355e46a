#pragma once

// A tangent or a cotangent, and which of its elements take part.
//
// An element that takes no part, such as one on the side that `where` did not take, is *absent*: it must add exactly 0
// to every derivative, even where it meets an infinite or NaN slope. A 0 that does take part follows IEEE arithmetic.
//
// A *masked* derivative tells the two apart by the sign: an absent element is -0, and a present zero is +0. That needs
// no second array, and since -0 is the identity of addition, moving and adding elements keeps the marks with no extra
// work. Only products, and sums that start from +0, need the functions here. A derivative that is not masked has no
// absent elements, whatever the signs of its zeros, and pays nothing.

#include <kroton/shaping.h>
#include <kroton/variable.h>

#include <cmath>
#include <cstdint>
#include <functional>

namespace kroton {

enum class Masking : std::uint8_t {
  None,
  /// For an op's own formula: the marks last through the next op, or to the end of a stable form.
  Brief,
  Lasting,
};

struct Derivative {
  /// Undefined if the whole derivative is absent.
  Variable value{};
  Masking masking = Masking::None;

  bool defined() const { return value.defined(); }
  bool is_masked() const { return masking != Masking::None; }
  /// For the result of an op that only moves this derivative's elements.
  Derivative with_value(Variable result) const { return {std::move(result), masking}; }
};

/// For each element of a masked derivative's value.
Variable is_absent(const Variable& value);

/// The same for the reference evaluator.
inline bool is_negative_zero(double x) { return x == 0 && std::signbit(x); }

/// The scalar that fills the places which nothing is moved to: absent if `masking` allows, and otherwise 0.
Variable filler(DType dtype, Masking masking);
/// The same in the shape of `x`.
Derivative filler_like(const Variable& x, Masking masking);

/// The same derivative, masked at least as `masking` says.
Derivative masked(const Derivative& derivative, Masking masking);
/// The same, or `filler_like(x)` if the whole derivative of `x` is absent.
Derivative masked_or_filler(const Derivative& derivative, const Variable& x, Masking masking);
/// The same values, with every zero present.
Derivative unmasked(const Derivative& derivative);
/// Absent where the condition does not hold, in derivatives of every order.
Derivative only_where(const Variable& takes_part, const Derivative& derivative, Masking masking = Masking::Lasting);

/// The derivative times a slope. A bool slope is 1 where it holds, and elsewhere the element takes no part.
Derivative chain(const Derivative& derivative, const Variable& slope);
Derivative operator-(const Derivative& derivative);
/// Either may be undefined.
Derivative operator+(const Derivative& a, const Derivative& b);

/// Applies a function that adds up elements. A total is absent if all its terms are.
Derivative add_up(const Derivative& derivative, const std::function<Variable(const Variable&)>& adding);
/// The same for `sum_to`, which costs nothing where it turns out to add nothing. It is defined beside that op.
Derivative sum_to(const Derivative& derivative, const Extents& extents);

}  // namespace kroton
