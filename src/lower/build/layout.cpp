#include "lower/build/layout.h"

#include <algorithm>

namespace kroton {

std::vector<int> followed_order(Scalar element, codegen::AxisSet axes, std::span<const ArrayInfo> arrays) {
  for (const Scalar read : codegen::accesses_of({&element, 1})) {
    if (read.opcode() != codegen::Opcode::Read || !arrays[read.buffer()].leads_layout || (axes & ~read.axes()) != 0)
      continue;
    std::vector<int> order;
    for (const Scalar coordinate : read.operands()) {
      for (const int axis : codegen::axes_in(coordinate.axes() & axes)) {
        if (std::ranges::count(order, axis) == 0) order.push_back(axis);
      }
    }
    return order;
  }
  return {};
}

}  // namespace kroton
