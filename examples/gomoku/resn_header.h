#pragma once

// A RESN file is this header, then the network's state as float32.

#include <bit>
#include <cstdint>

namespace gomoku {

/// Of the network that training and the engine use.
inline constexpr int block_count = 5;

struct ResnHeader {
  static constexpr std::uint32_t magic_number = 0x5245534E;

  std::uint32_t magic = magic_number;
  std::uint32_t planes = 0;
  std::uint32_t blocks = 0;
};

static_assert(std::endian::native == std::endian::little && sizeof(ResnHeader) == 12,
              "RESN files are read and written as they lie in memory");

}  // namespace gomoku
