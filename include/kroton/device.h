#pragma once

// The devices that can run a function or hold a tensor.

#include <cstdint>

namespace kroton {

/// Where a function runs, or a tensor lives. `Cuda` is the first NVIDIA GPU that the process can see.
enum class Device : std::uint8_t { Cpu, Cuda };

}  // namespace kroton
