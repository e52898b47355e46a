#pragma once

// A convolution in the form in which a GPU's library takes it.

#include <kroton/dtype.h>

#include <array>
#include <cstdint>

namespace kroton::codegen {

/// A convolution or one of its two gradients, among dense images [n, channel, row, column], filters [filter, channel,
/// row, column] and outputs [n, filter, row, column]. Its operands are the two tensors that it does not solve for, in
/// that order. Its values are n, the groups, a group's channels and filters, and then the rows and the columns of an
/// image, of a filter and of an output.
struct LibraryConvolution {
  enum Role : std::uint8_t { Image, Filter, Output };

  DType dtype;
  Role solved;
  /// Whether each tensor has its second axis last in memory.
  bool is_channels_last;
  std::array<std::int64_t, 2> stride;
  std::array<std::int64_t, 2> padding;
  std::array<std::int64_t, 2> dilation;
};

}  // namespace kroton::codegen
