#pragma once

#include <kroton/tensor.h>

#include <filesystem>

namespace examples {

/// The uint8 tensor in one of MNIST's IDX files, which may be gzipped.
kroton::Tensor read_idx(const std::filesystem::path& file);

}  // namespace examples
