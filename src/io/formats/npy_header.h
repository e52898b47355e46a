#pragma once

// Reads and writes the header of an .npy file: the magic number, a version, a length, and a Python dictionary.

#include <string>

#include "io/formats/stored_tensor.h"

namespace kroton::io {

/// Reads the header, and checks that the tensor which it describes exactly fills the rest of the file.
StoredTensor read_npy_header(const Input& file);

/// The header, byte for byte as NumPy writes it.
std::string npy_header(DType dtype, const Shape& shape);

}  // namespace kroton::io
