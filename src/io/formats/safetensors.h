#pragma once

// Reading and writing safetensors, for the formats that are built on it.

#include <kroton/tensor_files.h>

#include "io/formats/safetensors_header.h"

namespace kroton::io {

/// `save_safetensors`, with a checksum in the metadata.
void save_with_checksum(const std::filesystem::path& file, const TensorFile& content);

/// Reads every tensor. If any tensor has a dtype that Kroton lacks, this throws before it reads anything.
std::map<std::string, Tensor> read_tensors(const SafetensorsHeader& header);

}  // namespace kroton::io
