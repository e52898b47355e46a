#pragma once

// A tensor's elements as files hold them.

#include <kroton/tensor.h>

#include <cstdint>

#include "io/input_file.h"

namespace kroton::io {

enum class Encoding : std::uint8_t { Plain, Float16, BFloat16 };

struct StoredType {
  /// What it loads as: float32 for both kinds of half precision.
  DType dtype = DType::Float32;
  Encoding encoding = Encoding::Plain;

  int size() const { return encoding == Encoding::Plain ? size_of(dtype) : 2; }
};

struct StoredTensor {
  StoredType type{};
  Shape shape{};
  /// From the start of the file.
  std::int64_t offset = 0;
  bool is_big_endian = false;
  bool is_column_major = false;

  /// A ShapeError if no tensor can be so large.
  std::int64_t byte_count() const { return shape.element_count() * type.size(); }
};

/// Beside the result it needs one small block. The caller has checked that the file is long enough.
Tensor read_tensor(const InputFile& file, const StoredTensor& stored);

/// A view, or else a copy of bools that are viewed in memory where true is not always 1.
Tensor ready_to_write(const Tensor& tensor);

}  // namespace kroton::io
