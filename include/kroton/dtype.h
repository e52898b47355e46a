#pragma once

// The element types of tensors: their properties, their C++ types, and how they promote.

#include <array>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string_view>
#include <type_traits>

namespace kroton {

/// The type of a tensor's elements. Every function that takes a `DType` throws a ValueError for a number that is not
/// one of these enumerators.
enum class DType : std::uint8_t { Bool, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64, Float32, Float64 };

inline constexpr std::array all_dtypes{DType::Bool,   DType::Int8,    DType::Int16,  DType::Int32,
                                       DType::Int64,  DType::UInt8,   DType::UInt16, DType::UInt32,
                                       DType::UInt64, DType::Float32, DType::Float64};

namespace detail {

[[noreturn]] void throw_unknown_dtype(DType dtype);

enum class DTypeKind : std::uint8_t { Bool, SignedInteger, UnsignedInteger, Float };

struct DTypeTraits {
  std::string_view name;
  DTypeKind kind;
  /// The size of an element in memory.
  int bytes;
  /// The dtype in which generated code computes with an element. If that is a different dtype, generated code only
  /// loads, stores and casts such elements.
  DType computed_in;
};

/// The switch has no default, so a new dtype does not compile until it has a row.
constexpr DTypeTraits traits_of(DType dtype) {
  using enum DTypeKind;
  // clang-format off
  switch (dtype) {
    case DType::Bool:    return {"bool",    Bool,            1, DType::Bool};
    case DType::Int8:    return {"int8",    SignedInteger,   1, DType::Int8};
    case DType::Int16:   return {"int16",   SignedInteger,   2, DType::Int16};
    case DType::Int32:   return {"int32",   SignedInteger,   4, DType::Int32};
    case DType::Int64:   return {"int64",   SignedInteger,   8, DType::Int64};
    case DType::UInt8:   return {"uint8",   UnsignedInteger, 1, DType::UInt8};
    case DType::UInt16:  return {"uint16",  UnsignedInteger, 2, DType::UInt16};
    case DType::UInt32:  return {"uint32",  UnsignedInteger, 4, DType::UInt32};
    case DType::UInt64:  return {"uint64",  UnsignedInteger, 8, DType::UInt64};
    case DType::Float32: return {"float32", Float,           4, DType::Float32};
    case DType::Float64: return {"float64", Float,           8, DType::Float64};
  }
  // clang-format on
  throw_unknown_dtype(dtype);
}

[[noreturn]] void throw_not_a_computed_float(DType dtype);

/// Chooses between two values by a float dtype's precision. Any dtype other than float32 or float64 is an
/// InternalError, so that no dtype is silently treated as float64.
template <class T>
constexpr T by_precision(DType dtype, T for_float32, T for_float64) {
  if (dtype == DType::Float32) return for_float32;
  if (dtype == DType::Float64) return for_float64;
  throw_not_a_computed_float(dtype);
}

}  // namespace detail

constexpr bool is_float(DType dtype) { return detail::traits_of(dtype).kind == detail::DTypeKind::Float; }
constexpr bool is_signed_integer(DType dtype) {
  return detail::traits_of(dtype).kind == detail::DTypeKind::SignedInteger;
}
constexpr bool is_unsigned_integer(DType dtype) {
  return detail::traits_of(dtype).kind == detail::DTypeKind::UnsignedInteger;
}
constexpr bool is_integer(DType dtype) { return is_signed_integer(dtype) || is_unsigned_integer(dtype); }

/// The bytes of one element.
constexpr int size_of(DType dtype) { return detail::traits_of(dtype).bytes; }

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
constexpr std::string_view name_of(DType dtype) { return detail::traits_of(dtype).name; }

/// The inverse of `name_of`. An unknown name is a ValueError.
DType parse_dtype(std::string_view name);

/// The dtype in which NumPy 2 combines two tensors.
DType promote(DType a, DType b);

std::ostream& operator<<(std::ostream& out, DType dtype);

}  // namespace kroton
