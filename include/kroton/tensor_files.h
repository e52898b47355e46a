#pragma once

// Tensors in the files that other libraries use. Saving is atomic. A file that cannot be read or written is an IoError,
// and one whose content is wrong a FormatError.

#include <kroton/tensor.h>

#include <filesystem>
#include <map>
#include <string>

namespace kroton {

/// What a safetensors file holds.
struct TensorFile {
  std::map<std::string, Tensor> tensors;
  std::map<std::string, std::string> metadata{};
};

/// Names and metadata must be UTF-8, and no tensor may be named "__metadata__". The tensors may be views.
void save_safetensors(const std::filesystem::path& file, const TensorFile& content);
/// Half-precision tensors come as float32.
TensorFile load_safetensors(const std::filesystem::path& file);

void save_npy(const std::filesystem::path& file, const Tensor& tensor);
/// Reads either order and either byte order. Half precision comes as float32.
Tensor load_npy(const std::filesystem::path& file);

}  // namespace kroton
