#pragma once

// The checksum of zip archives, and of saved functions and checkpoints.

#include <zlib.h>

#include <cstddef>
#include <cstdint>
#include <span>

namespace kroton::io {

/// The CRC-32 of `bytes`, which follow bytes whose CRC-32 is `so_far`.
inline std::uint32_t crc32_of(std::span<const std::byte> bytes, std::uint32_t so_far = 0) {
  // zlib would start again if an empty span's pointer were null.
  return bytes.empty() ? so_far : crc32_z(so_far, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

}  // namespace kroton::io
