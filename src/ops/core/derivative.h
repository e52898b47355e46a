#pragma once

// A tangent or a cotangent, together with the knowledge of which of its elements take part.

// An element that takes no part, such as an element on the side that `where` did not take, is *absent*. It must add
// exactly 0 to every derivative, even where it meets an infinite or NaN slope. A 0 that does take part is *present*,
// and follows IEEE arithmetic.
//
// A *masked* derivative tells the two apart by their sign: an absent element is -0, and a present zero is +0. This
// needs no second array. Since -0 is the identity of addition, moving and adding elements keeps the marks with no extra
// work. Only products, and sums that start from +0, need the functions here. A derivative that is not masked has no
// absent elements, whatever the signs of its zeros, and costs nothing extra.

#include <kroton/shaping.h>
#include <kroton/variable.h>

#include <cmath>
#include <cstdint>
#include <functional>

namespace kroton {

enum class Masking : std::uint8_t {
  None,
  /// For an op's own formula. The marks last through the next op, or to the end of a stable form.
  Brief,
  Lasting,
};

struct Derivative {
  /// Undefined if the whole derivative is absent.
  Variable value{};
  Masking masking = Masking::None;

  bool defined() const { return value.defined(); }
  bool is_masked() const { return masking != Masking::None; }
  /// The same masking with a new value. Use it for the result of an op that only moves this derivative's elements.
  Derivative with_value(Variable result) const { return {std::move(result), masking}; }
};

/// Whether each element of a masked derivative's value is absent.
Variable is_absent(const Variable& value);

/// The reference evaluator's test for an absent element.
inline bool is_negative_zero(double x) { return x == 0 && std::signbit(x); }

/// The scalar that fills the places which receive no element. It is absent (-0) if `masking` allows that, and otherwise
/// +0.
Variable filler(DType dtype, Masking masking);
/// A derivative in the shape of `x`, of which every element is the filler.
Derivative filler_like(const Variable& x, Masking masking);

/// The same derivative, with a masking of at least `masking`.
Derivative masked(const Derivative& derivative, Masking masking);
/// `masked(derivative, masking)`, or `filler_like(x, masking)` if the derivative of `x` is undefined.
Derivative masked_or_filler(const Derivative& derivative, const Variable& x, Masking masking);
/// The same values, with every zero present.
Derivative unmasked(const Derivative& derivative);
/// Makes the elements absent where the condition does not hold. They stay absent in derivatives of every order.
Derivative only_where(const Variable& takes_part, const Derivative& derivative, Masking masking = Masking::Lasting);

/// The derivative times a slope. A bool slope means 1 where it is true. Where it is false, the element takes no part.
Derivative chain(const Derivative& derivative, const Variable& slope);
Derivative operator-(const Derivative& derivative);
/// Either operand may be undefined.
Derivative operator+(const Derivative& a, const Derivative& b);

/// Applies a function that adds up elements. A total is absent if all its terms are.
Derivative add_up(const Derivative& derivative, const std::function<Variable(const Variable&)>& adding);
/// `add_up` for `sum_to`. It costs nothing if the shapes turn out to leave nothing to add. It is defined beside that
/// op.
Derivative sum_to(const Derivative& derivative, const Extents& extents);

}  // namespace kroton
