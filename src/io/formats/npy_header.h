#pragma once

// What comes before the elements in an .npy file: the magic number, a version, a length, and a Python dictionary.

#include <string>

#include "io/formats/stored_tensor.h"

namespace kroton::io {

/// The tensor that it describes fills the rest of the file.
StoredTensor read_npy_header(const Input& file);

/// The very bytes that NumPy writes.
std::string npy_header(DType dtype, const Shape& shape);

}  // namespace kroton::io
