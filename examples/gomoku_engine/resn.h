#pragma once

// Reads a network's weights.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <vector>

namespace gomoku::engine {

/// Of the network that the engine was compiled for.
struct ResnShape {
  std::uint32_t planes;
  std::uint32_t blocks;
  std::size_t floats;
};

/// The floats after the header, all finite. Throws `std::runtime_error` with "FILE: CAUSE" for any other file.
std::vector<float> read_resn(const std::filesystem::path& file, const ResnShape& expected);

}  // namespace gomoku::engine
