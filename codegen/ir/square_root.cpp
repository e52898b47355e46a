#include "codegen/ir/square_root.h"

#include <limits>

#include "codegen/ir/arithmetic.h"

namespace kroton::codegen {
namespace {

Scalar square_root(std::span<const Scalar> arguments) {
  constexpr std::int64_t one = std::int64_t{1} << 52;
  const Scalar x = arguments[0];
  const Scalar is_tiny = x < 0x1p-1000;
  const Scalar bits = bits_of(select(is_tiny, x * 0x1p108, x));
  // x = m * 4^half, with m in [1, 4).
  const Scalar exponent = (bits >> 52) - 1023;
  const Scalar half = exponent >> 1;
  const Scalar m = bitcast(bits - ((half + half) << 52), DType::Float64);

  // The chord is within 6% of the root, and four Newton iterations bring the error under one unit in the last place.
  Scalar root = (m + 2) * (1.0 / 3);
  for (int step = 0; step < 4; ++step) root = 0.5 * (root + m / root);

  // Measured in those units, the remainder m - root^2 is small, so its low 64 bits are the whole remainder. The
  // remainder shows whether a neighbouring float is nearer to the true root.
  const Scalar units = cast(root * 0x1p52, DType::Int64);
  const Scalar remainder = ((((bits & (one - 1)) | one) << (exponent & 1)) << 52) - units * units;
  const Scalar nearest = units + cast(remainder > units, DType::Int64) - cast(remainder <= -units, DType::Int64);
  const Scalar scale = half + select(is_tiny, half.like(1022 - 54), 1022);
  const Scalar result = bitcast(nearest + (scale << 52), DType::Float64);

  using Limits = std::numeric_limits<double>;
  return select((x > 0) & (x < Limits::infinity()), result, select(x < 0, Limits::quiet_NaN(), x));
}

}  // namespace

constinit const Routine square_root_routine{"sqrt", square_root, 50, Routine::Emission::LaneByLane};

}  // namespace kroton::codegen
