#pragma once

#include <kroton/checkpoint.h>

#include <string>
#include <vector>

#include "io/formats/stored_tensor.h"

namespace kroton::io {

/// A tensor in a file, under the name of the variable that it is meant for.
struct Offer {
  std::string name;
  const StoredTensor* tensor;
};

/// Gives each variable the tensor of its name, or refuses the file and changes none. The result has no metadata.
///
/// A variable that is listed under several names needs only one of them, and the tensors that it gets must be equal.
LoadedState restore(const Input& file, const std::vector<Offer>& offers, const NamedList& variables,
                    const LoadStateOptions& options);

}  // namespace kroton::io
