#pragma once

// Where a state_dict differs from the state of the same model here.

#include <kroton/shared.h>

#include <vector>

#include "io/restore.h"

namespace kroton::io {

/// PyTorch's layers draw from one global generator, so they have nothing like it.
bool is_random_state(const Shared& variable);

/// Drops batch norm's count of batches, and the "_l0" of a recurrent layer, where `variables` have no such names.
void adapt_pytorch_names(std::vector<Offer>& offers, const NamedList& variables);

/// A tied tensor is stored once, and each of its other names is an `alias` of it. If a variable has the alias and no
/// tensor, it gets this one.
void adapt_tied_names(std::vector<Offer>& offers, const std::vector<Offer>& aliases, const NamedList& variables);

}  // namespace kroton::io
