#include "io/formats/stored_tensor.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "io/formats/crc32.h"
#include "io/formats/json_string.h"

namespace kroton::io {
namespace {

/// A block is small enough to stay in the cache between being read and being decoded.
constexpr std::int64_t block_elements = 1 << 15;

/// Returns the bits of the float32, since passing a float could change the bits of a NaN.
std::uint32_t widen_float16(std::uint32_t half) {
  const std::uint32_t sign = (half & 0x8000) << 16;
  const std::uint32_t exponent = (half >> 10) & 0x1F;
  const std::uint32_t fraction = half & 0x3FF;
  if (exponent == 0) return sign | std::bit_cast<std::uint32_t>(static_cast<float>(fraction) * 0x1p-24F);
  return sign | (exponent == 0x1F ? 0xFF : exponent - 15 + 127) << 23 | fraction << 13;
}

/// The 16-bit values arrive in the first half of `floats`. Going from the back, no value is overwritten before it is
/// read.
void widen_in_place(std::span<std::byte> floats, Encoding encoding) {
  for (std::size_t i = floats.size() / sizeof(float); i-- > 0;) {
    std::uint16_t half = 0;
    std::memcpy(&half, &floats[i * sizeof half], sizeof half);
    const std::uint32_t bits = encoding == Encoding::Float16 ? widen_float16(half) : std::uint32_t{half} << 16;
    std::memcpy(&floats[i * sizeof bits], &bits, sizeof bits);
  }
}

/// Fills `block` with elements in the file's order, starting at element number `first`. Extends `crc`, the CRC of the
/// earlier elements, over this block.
void read_block(const StoredTensor& stored, std::int64_t first, std::span<std::byte> block, std::uint32_t& crc) {
  const StoredType type = stored.type;
  const std::span<std::byte> raw = block.first(block.size() / size_of(type.dtype) * type.size());
  stored.file->read(stored.offset + first * type.size(), raw);
  if (stored.crc) crc = crc32_of(raw, crc);
  if (stored.is_big_endian) {
    for (auto element = raw.begin(); element != raw.end(); element += type.size())
      std::reverse(element, element + type.size());
  }
  if (type.encoding != Encoding::Plain) widen_in_place(block, type.encoding);
  if (type.dtype == DType::Bool) {
    for (std::byte& flag : block) flag = static_cast<std::byte>(flag != std::byte{0});
  }
}

/// Gives a row-major tensor's offsets in column-major order.
class ColumnMajorWalk {
 public:
  explicit ColumnMajorWalk(const Shape& shape) : shape_(shape) {
    std::int64_t stride = 1;
    for (int axis = shape.ndim() - 1; axis >= 0; --axis) {
      strides_[axis] = stride;
      stride *= shape[axis];
    }
  }

  std::int64_t next() {
    const std::int64_t current = offset_;
    for (int axis = 0; axis < shape_.ndim(); ++axis) {
      offset_ += strides_[axis];
      if (++position_[axis] < shape_[axis]) break;
      offset_ -= shape_[axis] * strides_[axis];
      position_[axis] = 0;
    }
    return current;
  }

 private:
  Shape shape_;
  std::array<std::int64_t, max_rank> strides_{};
  std::array<std::int64_t, max_rank> position_{};
  std::int64_t offset_ = 0;
};

void read_row_major(const StoredTensor& stored, Tensor& tensor, std::uint32_t& crc) {
  const int size = size_of(tensor.dtype());
  for (std::int64_t first = 0; first < tensor.size(); first += block_elements) {
    const std::int64_t count = std::min(block_elements, tensor.size() - first);
    read_block(stored, first, tensor.bytes().subspan(first * size, count * size), crc);
  }
}

void read_column_major(const StoredTensor& stored, Tensor& tensor, std::uint32_t& crc) {
  Tensor block;
  ColumnMajorWalk walk(tensor.shape());
  for (std::int64_t first = 0; first < tensor.size(); first += block_elements) {
    block.resize({std::min(block_elements, tensor.size() - first)}, tensor.dtype());
    read_block(stored, first, block.bytes(), crc);
    visit_dtype(tensor.dtype(), [&]<class T>(T) {
      const std::span<T> elements = tensor.data<T>();
      for (const T& element : block.data<T>()) std::memcpy(&elements[walk.next()], &element, sizeof element);
    });
  }
}

}  // namespace

Tensor read_tensor(const StoredTensor& stored) {
  Tensor tensor = Tensor::empty(stored.shape, stored.type.dtype);
  std::uint32_t crc = 0;
  if (stored.is_column_major) {
    read_column_major(stored, tensor, crc);
  } else {
    read_row_major(stored, tensor, crc);
  }
  if (stored.crc && crc != *stored.crc) refuse_as_damaged(*stored.file, "the tensor " + excerpt(stored.name));
  return tensor;
}

void refuse_as_damaged(const Input& file, std::string_view part) {
  file.refuse(
      "it is damaged: {} does not match the checksum; if the file was changed on purpose, remove \"kroton.checksum\" "
      "from its metadata",
      part);
}

Tensor ready_to_write(const Tensor& tensor) {
  const auto is_above_one = [](std::byte flag) { return flag > std::byte{1}; };
  if (tensor.device() != Device::Cpu) return tensor.copy();
  if (tensor.dtype() == DType::Bool && std::ranges::any_of(tensor.bytes(), is_above_one))
    return tensor.astype(DType::Bool);
  return tensor.view();
}

void refuse_to_save(const std::filesystem::path& file, std::string_view cause) {
  throw ValueError(fmt::format("cannot save {}: {}", file.string(), cause));
}

}  // namespace kroton::io
