#include "tensor/convert.h"

#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

namespace kroton {
namespace {

/// Bools are read as bytes, since viewed memory may hold any nonzero byte for true.
template <class T>
auto load(const std::byte* elements, std::int64_t offset) {
  if constexpr (std::is_same_v<T, bool>) {
    return static_cast<std::uint8_t>(elements[offset] != std::byte{0});
  } else {
    T value;
    std::memcpy(&value, elements + offset * sizeof(T), sizeof(T));
    return value;
  }
}

template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    // If `From` cannot represent the maximum, the cast rounds it up to a power of two. Every smaller value is in range.
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    return static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

template <class To, class From>
bool holds(From value) {
  if constexpr (std::is_floating_point_v<To> || std::is_floating_point_v<From>) {
    throw InternalError("fits: both dtypes must be integers or bool");
  } else if constexpr (std::is_same_v<To, bool>) {
    return value == 0 || value == 1;
  } else {
    return std::in_range<To>(value);
  }
}

}  // namespace

void convert_elements(const Tensor& from, Tensor& to) {
  const std::int64_t count = from.size();
  if (count != to.size()) throw InternalError("convert_elements: the tensors differ in size");
  if (count == 0) return;
  if (from.device() != Device::Cpu) return convert_elements(from.copy(), to);
  std::byte* const target = to.bytes().data();
  const std::span<const std::byte> source = from.bytes();
  if (from.dtype() == to.dtype() && to.dtype() != DType::Bool) {
    std::memmove(target, source.data(), source.size());
    return;
  }
  visit_dtype(from.dtype(), [&]<class From>(From) {
    visit_dtype(to.dtype(), [&]<class To>(To) {
      for (std::int64_t i = 0; i < count; ++i) {
        const To value = convert<To>(load<From>(source.data(), i));
        std::memcpy(target + i * sizeof(To), &value, sizeof(To));
      }
    });
  });
}

bool converts_safely(DType from, DType to) { return promote(from, to) == to; }

bool fits(const Tensor& integers, DType to) {
  if (integers.device() != Device::Cpu) return fits(integers.copy(), to);
  return visit_dtype(integers.dtype(), [&]<class From>(From) {
    return visit_dtype(to, [&]<class To>(To) {
      for (std::int64_t i = 0; i < integers.size(); ++i) {
        if (!holds<To>(load<From>(integers.bytes().data(), i))) return false;
      }
      return true;
    });
  });
}

Tensor Tensor::astype(DType dtype) const {
  Tensor converted = empty(shape_, dtype);
  convert_elements(*this, converted);
  return converted;
}

void Tensor::read_element(std::int64_t offset, DType dtype, void* result) const {
  if (is_on_gpu()) return copy().read_element(offset, dtype, result);
  visit_dtype(dtype_, [&]<class From>(From) {
    visit_dtype(dtype, [&]<class To>(To) {
      const To value = convert<To>(load<From>(data_, offset));
      std::memcpy(result, &value, sizeof(To));
    });
  });
}

bool operator==(const Tensor& a, const Tensor& b) {
  if (a.dtype_ != b.dtype_ || a.shape_ != b.shape_) return false;
  if (a.is_on_gpu() || b.is_on_gpu()) return a.copy() == b.copy();
  return visit_dtype(a.dtype_, [&]<class T>(T) {
    for (std::int64_t i = 0; i < a.size_; ++i) {
      if (load<T>(a.data_, i) != load<T>(b.data_, i)) return false;
    }
    return true;
  });
}

}  // namespace kroton
