#pragma once

// The reduction of angles to an eighth of a turn around zero, and the circular functions of the result.

#include "codegen/math/floats.h"

namespace kroton::codegen::math {

/// quadrant * pi / 2 + remainder, with |remainder| <= pi / 4.
struct Angle {
  /// Valid unless `is_huge_angle(x)`.
  static Angle from_radians(Scalar x);
  /// For |x| >= 1. For any other value the result is wrong, but computing it is safe.
  static Angle from_huge_radians(Scalar x);
  /// pi * x, for |x| <= 1.
  static Angle from_half_turns(Scalar x);

  Scalar sine() const;
  Scalar cosine() const;
  Scalar tangent() const;

  /// An unsigned integer of the remainder's width, of which only the two lowest bits count.
  Scalar quadrant;
  Scalar remainder;
};

Scalar is_huge_angle(Scalar x);

}  // namespace kroton::codegen::math
