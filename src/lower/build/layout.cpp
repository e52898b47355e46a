#include "lower/build/layout.h"

#include <algorithm>
#include <numeric>

namespace kroton {

std::vector<int> followed_order(Scalar element, codegen::AxisSet axes, std::span<const ArrayInfo> arrays) {
  std::vector<int> partial;
  for (const Scalar read : codegen::accesses_of({&element, 1})) {
    if (read.opcode() != codegen::Opcode::Read || !arrays[read.buffer()].leads_layout) continue;
    std::vector<int> order;
    for (const Scalar coordinate : read.operands()) {
      for (const int axis : codegen::axes_in(coordinate.axes() & axes)) {
        if (std::ranges::count(order, axis) == 0) order.push_back(axis);
      }
    }
    const std::vector<int> missing = codegen::axes_in(axes & ~read.axes());
    if (missing.empty()) return order;
    if (!partial.empty() || std::ranges::is_sorted(order) || (read.operands().back().axes() & axes) == 0) continue;
    order.insert(order.end() - 1, missing.begin(), missing.end());
    partial = std::move(order);
  }
  return partial;
}

std::optional<std::vector<int>> followed_order(const Scalars& shape, std::span<const Lowering::Piece> pieces,
                                               std::span<const ArrayInfo> arrays) {
  std::vector<int> long_axes;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis].as_integer() != 1) long_axes.push_back(axis);
  }
  for (const Lowering::Piece& piece : pieces) {
    codegen::AxisSet indices = 0;
    for (const Scalar coordinate : piece.position) indices |= coordinate.axes();
    std::vector<int> moved;
    for (const int index : followed_order(piece.value, indices, arrays)) {
      for (const int axis : long_axes) {
        if (codegen::contains(piece.position[axis].axes(), index)) moved.push_back(axis);
      }
    }
    if (moved.size() < 2 || !std::ranges::is_permutation(moved, long_axes)) continue;
    std::vector<int> order(shape.size());
    std::iota(order.begin(), order.end(), 0);
    for (std::size_t i = 0; i < moved.size(); ++i) order[long_axes[i]] = moved[i];
    return order;
  }
  return std::nullopt;
}

Scalars permuted(const Scalars& items, std::span<const int> order) {
  Scalars result;
  for (const int place : order) result.push_back(items[place]);
  return result;
}

Lowering::Piece in_order_of_position(Lowering::Piece piece) {
  std::erase_if(piece.domain, [](Scalar extent) { return extent.as_integer() == 1; });
  std::vector<int> order;
  for (const Scalar coordinate : piece.position) {
    for (const int index : codegen::axes_in(coordinate.axes())) order.push_back(index);
  }
  if (order.size() != piece.domain.size() || std::ranges::is_sorted(order)) return piece;
  Scalars indices(order.size());
  for (int place = 0; place < std::ssize(order); ++place) indices[order[place]] = piece.value.pool().index(place);
  codegen::ScalarRewriter renumber = codegen::index_replacer(indices);
  for (Scalar& coordinate : piece.position) coordinate = renumber(coordinate);
  return {permuted(piece.domain, order), std::move(piece.position), renumber(piece.value)};
}

}  // namespace kroton
