#pragma once

// Assigns a file's tensors to shared variables, all or nothing, after checking their names, dtypes and shapes.

#include <kroton/checkpoint.h>

#include <string>
#include <vector>

#include "io/formats/stored_tensor.h"

namespace kroton::io {

/// A tensor in a file, under the name of the variable that it is meant for.
struct SourceTensor {
  std::string name;
  const StoredTensor* tensor;
};

/// Gives each variable the tensor that has its name, or throws a FormatError and changes no variable. The result has no
/// metadata.
///
/// If a variable is listed under several names, the file needs only one of those names. If the file has several of
/// them, their tensors must be equal.
LoadedState restore(const Input& file, const std::vector<SourceTensor>& sources, const NamedList& variables,
                    const LoadStateOptions& options);

}  // namespace kroton::io
