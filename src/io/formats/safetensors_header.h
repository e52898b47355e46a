#pragma once

// Reads the header of a safetensors file: an 8-byte length, and then that many bytes of JSON.

#include <array>
#include <map>
#include <string>
#include <string_view>

#include "io/formats/stored_tensor.h"

namespace kroton::io {

inline constexpr std::int64_t safetensors_length_bytes = 8;
inline constexpr std::uint64_t max_safetensors_header_bytes = 100'000'000;
inline constexpr std::string_view metadata_key = "__metadata__";

struct SafetensorsType {
  std::string_view name;
  StoredType type;
};

/// The dtypes, in the order in which the reference library writes tensors. The widest come first, so that every tensor
/// is aligned.
inline constexpr std::array<SafetensorsType, 13> safetensors_types{{
    {"U64", {DType::UInt64}},
    {"I64", {DType::Int64}},
    {"F64", {DType::Float64}},
    {"F32", {DType::Float32}},
    {"U32", {DType::UInt32}},
    {"I32", {DType::Int32}},
    {"BF16", {DType::Float32, Encoding::BFloat16}},
    {"F16", {DType::Float32, Encoding::Float16}},
    {"U16", {DType::UInt16}},
    {"I16", {DType::Int16}},
    {"I8", {DType::Int8}},
    {"U8", {DType::UInt8}},
    {"BOOL", {DType::Bool}},
}};

struct SafetensorsHeader {
  std::map<std::string, StoredTensor> tensors;
  std::map<std::string, std::string> metadata;
};

/// Whether the file begins with a plausible length for a header. No text file does.
bool begins_as_safetensors(const Input& file);

/// Reads the header, and checks that its tensors fill the rest of the file with no hole and no overlap. If the header
/// has a checksum, the checksum is verified and left out of the metadata.
SafetensorsHeader read_safetensors_header(const Input& file);

}  // namespace kroton::io
