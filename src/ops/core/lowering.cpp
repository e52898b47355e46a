#include "ops/core/lowering.h"

namespace kroton {

Scalar Lowering::read_broadcast(const Array& array, std::span<const Scalar> position) {
  Scalars own(position.end() - std::ssize(array.shape), position.end());
  for (std::size_t axis = 0; axis < own.size(); ++axis) {
    if (is_one(array.shape[axis])) own[axis] = pool().integer(0);
  }
  return read(array, own);
}

Scalars Lowering::to_scalars(const ExtentList& extents) {
  Scalars scalars;
  for (const Extent& extent : extents) scalars.push_back(extent.in(pool()));
  return scalars;
}

}  // namespace kroton
