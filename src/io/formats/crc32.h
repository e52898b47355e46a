#pragma once

// CRC-32, the checksum that zip archives, saved functions and checkpoints use.

#include <zlib.h>

#include <cstddef>
#include <cstdint>
#include <span>

namespace kroton::io {

/// The CRC-32 of some earlier bytes followed by `bytes`, given the CRC-32 `so_far` of the earlier bytes.
inline std::uint32_t crc32_of(std::span<const std::byte> bytes, std::uint32_t so_far = 0) {
  // zlib would start again if an empty span's pointer were null.
  return bytes.empty() ? so_far : crc32_z(so_far, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

}  // namespace kroton::io
