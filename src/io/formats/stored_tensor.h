#pragma once

// How files store a tensor's elements, and the conversions between that form and a `Tensor`.

#include <kroton/tensor.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "io/formats/input_file.h"

namespace kroton::io {

/// `Unsupported` is any dtype that Kroton lacks. Such a tensor can be skipped, but cannot be read.
enum class Encoding : std::uint8_t { Plain, Float16, BFloat16, Unsupported };

struct StoredType {
  /// The dtype that the tensor loads as: float32 for both kinds of half precision.
  DType dtype = DType::Float32;
  Encoding encoding = Encoding::Plain;

  int size() const { return encoding == Encoding::Plain ? size_of(dtype) : 2; }
};

struct StoredTensor {
  const Input* file = nullptr;
  /// The name and the dtype, as a safetensors header spells them.
  std::string name{};
  std::string dtype_name{};
  StoredType type{};
  Shape shape{};
  /// From the start of the file.
  std::int64_t offset = 0;
  std::int64_t byte_count = 0;
  /// The CRC of the tensor's bytes, if the file has a checksum.
  std::optional<std::uint32_t> crc{};
  bool is_big_endian = false;
  bool is_column_major = false;

  /// Throws a ShapeError if no tensor can be so large.
  std::int64_t needed_bytes() const { return shape.element_count() * type.size(); }
};

/// Reads the elements, with only one small block of memory besides the result. The caller must have checked that the
/// file is long enough.
Tensor read_tensor(const StoredTensor& stored);

/// Throws the FormatError for a part of a file that disagrees with the checksum in its metadata.
[[noreturn]] void refuse_as_damaged(const Input& file, std::string_view part);

/// The elements as a file should hold them. The result is normally a view. It is a copy if the tensor is on a GPU, or
/// if it views bools in which true is not always 1.
Tensor ready_to_write(const Tensor& tensor);

/// Throws the ValueError for content that a format cannot hold.
[[noreturn]] void refuse_to_save(const std::filesystem::path& file, std::string_view cause);

}  // namespace kroton::io
