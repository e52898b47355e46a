#pragma once

#include <cstdint>

namespace kroton::bench {

enum class Size : std::uint8_t {
  Default,
  Awkward,  ///< Extents that vectors and tiles do not divide.
  Tenfold,  ///< Ten times the work.
  Free,     ///< The default extents, in a graph that does not fix the batch's.
};

constexpr int pick(Size size, int by_default, int awkward, int tenfold) {
  if (size == Size::Awkward) return awkward;
  return size == Size::Tenfold ? tenfold : by_default;
}

}  // namespace kroton::bench
