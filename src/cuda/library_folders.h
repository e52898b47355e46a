#pragma once

// Where installers put NVIDIA's libraries, apart from the places that the dynamic loader searches.

#include <filesystem>
#include <vector>

namespace kroton::cuda {

/// The folders that exist, best first: those of the CUDA toolkit, of a conda environment, and of pip's wheels. The
/// installations are found through CUDA_HOME, and through their `bin` folders on the PATH.
std::vector<std::filesystem::path> library_folders();

}  // namespace kroton::cuda
