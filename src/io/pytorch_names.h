#pragma once

// Adapts the names in a PyTorch state_dict where they differ from the state of the same model in Kroton.

#include <kroton/shared.h>

#include <vector>

#include "io/restore.h"

namespace kroton::io {

/// Whether the variable is a random stream's state. A state_dict has no such tensor, because PyTorch's layers draw from
/// one global generator.
bool is_random_state(const Shared& variable);

/// Drops batch norm's count of batches, and removes the suffix "_l0" from a recurrent layer's names. A name that
/// `variables` has is left alone.
void adapt_pytorch_names(std::vector<SourceTensor>& sources, const NamedList& variables);

/// A tied tensor is stored once, and `aliases` has each of its other names. If a variable is named like an alias and
/// the file has no tensor of that name, the variable gets the tied tensor.
void adapt_tied_names(std::vector<SourceTensor>& sources, const std::vector<SourceTensor>& aliases,
                      const NamedList& variables);

}  // namespace kroton::io
