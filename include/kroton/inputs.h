#pragma once

// Theano's shorthands for making a graph's inputs: `scalar`, `vector`, `fmatrix` and the like.

#include <kroton/variable.h>

#include <optional>
#include <string>

namespace kroton {

/// Makes inputs of one pattern of extents: `matrix("x")`, `matrix("x", DType::Int8)`, `fmatrix("x")`.
class InputMaker {
 public:
  /// `pattern` has one character for each axis: '?' for any extent, '1' for an extent of 1. The dtype is `floatX` by
  /// default.
  explicit constexpr InputMaker(const char* pattern, std::optional<DType> dtype = {})
      : pattern_(pattern), dtype_(dtype) {}

  Variable operator()(std::string name = {}, Location where = Location::current()) const;
  Variable operator()(std::string name, DType dtype, Location where = Location::current()) const;

  /// The same pattern with a fixed dtype.
  constexpr InputMaker of(DType dtype) const { return InputMaker(pattern_, dtype); }

 private:
  const char* pattern_;
  std::optional<DType> dtype_;
};

inline constexpr InputMaker scalar("");
inline constexpr InputMaker vector("?");
inline constexpr InputMaker matrix("??");
/// An input of shape [1, ?].
inline constexpr InputMaker row("1?");
/// An input of shape [?, 1].
inline constexpr InputMaker col("?1");
inline constexpr InputMaker tensor3("???");
inline constexpr InputMaker tensor4("????");
inline constexpr InputMaker tensor5("?????");

/// Theano's prefixes: b int8, w int16, i int32, l int64, f float32, d float64.
inline constexpr InputMaker bscalar = scalar.of(DType::Int8);
inline constexpr InputMaker bvector = vector.of(DType::Int8);
inline constexpr InputMaker bmatrix = matrix.of(DType::Int8);
inline constexpr InputMaker brow = row.of(DType::Int8);
inline constexpr InputMaker bcol = col.of(DType::Int8);
inline constexpr InputMaker btensor3 = tensor3.of(DType::Int8);
inline constexpr InputMaker btensor4 = tensor4.of(DType::Int8);
inline constexpr InputMaker btensor5 = tensor5.of(DType::Int8);

inline constexpr InputMaker wscalar = scalar.of(DType::Int16);
inline constexpr InputMaker wvector = vector.of(DType::Int16);
inline constexpr InputMaker wmatrix = matrix.of(DType::Int16);
inline constexpr InputMaker wrow = row.of(DType::Int16);
inline constexpr InputMaker wcol = col.of(DType::Int16);
inline constexpr InputMaker wtensor3 = tensor3.of(DType::Int16);
inline constexpr InputMaker wtensor4 = tensor4.of(DType::Int16);
inline constexpr InputMaker wtensor5 = tensor5.of(DType::Int16);

inline constexpr InputMaker iscalar = scalar.of(DType::Int32);
inline constexpr InputMaker ivector = vector.of(DType::Int32);
inline constexpr InputMaker imatrix = matrix.of(DType::Int32);
inline constexpr InputMaker irow = row.of(DType::Int32);
inline constexpr InputMaker icol = col.of(DType::Int32);
inline constexpr InputMaker itensor3 = tensor3.of(DType::Int32);
inline constexpr InputMaker itensor4 = tensor4.of(DType::Int32);
inline constexpr InputMaker itensor5 = tensor5.of(DType::Int32);

inline constexpr InputMaker lscalar = scalar.of(DType::Int64);
inline constexpr InputMaker lvector = vector.of(DType::Int64);
inline constexpr InputMaker lmatrix = matrix.of(DType::Int64);
inline constexpr InputMaker lrow = row.of(DType::Int64);
inline constexpr InputMaker lcol = col.of(DType::Int64);
inline constexpr InputMaker ltensor3 = tensor3.of(DType::Int64);
inline constexpr InputMaker ltensor4 = tensor4.of(DType::Int64);
inline constexpr InputMaker ltensor5 = tensor5.of(DType::Int64);

inline constexpr InputMaker fscalar = scalar.of(DType::Float32);
inline constexpr InputMaker fvector = vector.of(DType::Float32);
inline constexpr InputMaker fmatrix = matrix.of(DType::Float32);
inline constexpr InputMaker frow = row.of(DType::Float32);
inline constexpr InputMaker fcol = col.of(DType::Float32);
inline constexpr InputMaker ftensor3 = tensor3.of(DType::Float32);
inline constexpr InputMaker ftensor4 = tensor4.of(DType::Float32);
inline constexpr InputMaker ftensor5 = tensor5.of(DType::Float32);

inline constexpr InputMaker dscalar = scalar.of(DType::Float64);
inline constexpr InputMaker dvector = vector.of(DType::Float64);
inline constexpr InputMaker dmatrix = matrix.of(DType::Float64);
inline constexpr InputMaker drow = row.of(DType::Float64);
inline constexpr InputMaker dcol = col.of(DType::Float64);
inline constexpr InputMaker dtensor3 = tensor3.of(DType::Float64);
inline constexpr InputMaker dtensor4 = tensor4.of(DType::Float64);
inline constexpr InputMaker dtensor5 = tensor5.of(DType::Float64);

}  // namespace kroton
