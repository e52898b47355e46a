#pragma once

// Tensors in the file formats that other libraries use. Saving is atomic. A file that cannot be read or written is an
// IoError, and a file whose content is wrong is a FormatError.

#include <kroton/tensor.h>

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace kroton {

/// What a safetensors file holds.
struct TensorFile {
  std::map<std::string, Tensor> tensors;
  std::map<std::string, std::string> metadata{};
};

/// Names and metadata must be UTF-8, and no tensor may be named "__metadata__". The tensors may be views.
void save_safetensors(const std::filesystem::path& file, const TensorFile& content);
/// Half-precision tensors load as float32. `file` may also be Hugging Face's index of shards, or a model's folder.
/// The checksum of a checkpoint or a saved function is checked, and is left out of the metadata.
TensorFile load_safetensors(const std::filesystem::path& file);

void save_npy(const std::filesystem::path& file, const Tensor& tensor);
/// Reads row-major and column-major files, in either byte order. Half precision loads as float32.
Tensor load_npy(const std::filesystem::path& file);

struct SaveNpzOptions {
  /// Compress the arrays, as `numpy.savez_compressed` does.
  bool compress = false;
};

struct LoadNpzOptions {
  /// The names of the arrays to read. If it is empty, all are read.
  std::vector<std::string> only{};
};

/// Names must be UTF-8. The tensors may be views.
void save_npz(const std::filesystem::path& file, const std::map<std::string, Tensor>& tensors,
              const SaveNpzOptions& options = {});
/// Reads what `numpy.savez` and `numpy.savez_compressed` write, each array as `load_npy` does.
std::map<std::string, Tensor> load_npz(const std::filesystem::path& file, const LoadNpzOptions& options = {});

}  // namespace kroton
