#pragma once

// Reading and writing safetensors, for the formats that are built on it.

#include <kroton/tensor_files.h>

#include "io/formats/safetensors_header.h"

namespace kroton::io {

/// `save_safetensors`, with a checksum in the metadata.
void save_with_checksum(const std::filesystem::path& file, const TensorFile& content);

/// Every tensor. If one has a dtype that Kroton lacks, none is read.
std::map<std::string, Tensor> read_tensors(const SafetensorsHeader& header);

}  // namespace kroton::io
