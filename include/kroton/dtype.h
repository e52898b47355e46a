#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string_view>
#include <type_traits>

namespace kroton {

/// The type of a tensor's elements. Wherever one is taken, a number that is none of these is a ValueError.
enum class DType : std::uint8_t { Bool, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64, Float32, Float64 };

inline constexpr std::array all_dtypes{DType::Bool,   DType::Int8,    DType::Int16,  DType::Int32,
                                       DType::Int64,  DType::UInt8,   DType::UInt16, DType::UInt32,
                                       DType::UInt64, DType::Float32, DType::Float64};

namespace detail {

[[noreturn]] void throw_unknown_dtype(DType dtype);

/// Its position in `all_dtypes`.
constexpr std::size_t index_of(DType dtype) {
  if (dtype > all_dtypes.back()) throw_unknown_dtype(dtype);
  return static_cast<std::size_t>(dtype);
}

}  // namespace detail

constexpr bool is_float(DType dtype) { return dtype == DType::Float32 || dtype == DType::Float64; }
constexpr bool is_signed_integer(DType dtype) { return dtype >= DType::Int8 && dtype <= DType::Int64; }
constexpr bool is_unsigned_integer(DType dtype) { return dtype >= DType::UInt8 && dtype <= DType::UInt64; }
constexpr bool is_integer(DType dtype) { return is_signed_integer(dtype) || is_unsigned_integer(dtype); }

/// Bytes an element.
constexpr int size_of(DType dtype) {
  constexpr std::array sizes{1, 1, 2, 4, 8, 1, 2, 4, 8, 4, 8};
  return sizes[detail::index_of(dtype)];
}

/// The integer dtype of 1, 2, 4 or 8 bytes.
constexpr DType integer_dtype(int bytes, bool is_signed) {
  auto dtype = static_cast<int>(is_signed ? DType::Int8 : DType::UInt8);
  for (; bytes > 1; bytes /= 2) ++dtype;
  return static_cast<DType>(dtype);
}

/// A C++ type that has a dtype.
template <class T>
concept Element = std::is_arithmetic_v<T> && sizeof(T) <= 8;

template <Element T>
inline constexpr DType dtype_of = [] {
  if (std::is_same_v<std::remove_cv_t<T>, bool>) return DType::Bool;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? DType::Float32 : DType::Float64;
  return integer_dtype(sizeof(T), std::is_signed_v<T>);
}();

/// Calls `action` with a zero of the C++ type that `dtype` stands for.
template <class Action>
constexpr decltype(auto) visit_dtype(DType dtype, Action&& action) {
  // clang-format off
  switch (dtype) {
    case DType::Bool:    return action(bool{});
    case DType::Int8:    return action(std::int8_t{});
    case DType::Int16:   return action(std::int16_t{});
    case DType::Int32:   return action(std::int32_t{});
    case DType::Int64:   return action(std::int64_t{});
    case DType::UInt8:   return action(std::uint8_t{});
    case DType::UInt16:  return action(std::uint16_t{});
    case DType::UInt32:  return action(std::uint32_t{});
    case DType::UInt64:  return action(std::uint64_t{});
    case DType::Float32: return action(float{});
    case DType::Float64: return action(double{});
  }
  // clang-format on
  detail::throw_unknown_dtype(dtype);
}

/// NumPy's name: "float32".
constexpr std::string_view name_of(DType dtype) {
  constexpr std::array names{"bool",   "int8",   "int16",  "int32",   "int64",  "uint8",
                             "uint16", "uint32", "uint64", "float32", "float64"};
  return names[detail::index_of(dtype)];
}

/// The inverse of `name_of`. An unknown name is a ValueError.
DType parse_dtype(std::string_view name);

/// The dtype in which NumPy 2 combines two tensors.
DType promote(DType a, DType b);

std::ostream& operator<<(std::ostream& out, DType dtype);

}  // namespace kroton
