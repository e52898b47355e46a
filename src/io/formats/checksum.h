#pragma once

// The checksum in the metadata of a saved function or a checkpoint. docs/files.md defines it.
//
// The checksum covers what the header means and not how it is spelled, so it stays valid if another library writes the
// file again. Each tensor has a CRC of its own, so a load reads only the tensors that it needs, each once.

#include <string>

#include "io/formats/safetensors_header.h"

namespace kroton::io {

inline constexpr const char* checksum_key = "kroton.checksum";
/// The start of the checksum's value. If the key is damaged, this prefix still shows that the file had a checksum.
inline constexpr std::string_view checksum_prefix = "kroton-crc32:";

/// The value for `checksum_key`. Every tensor in the header must have its `crc`.
std::string checksum_of(const SafetensorsHeader& header);

/// If the header has a checksum, this removes the checksum from the metadata, verifies the header against it, and gives
/// each tensor its `crc`.
void take_checksum(const Input& file, SafetensorsHeader& header);

}  // namespace kroton::io
