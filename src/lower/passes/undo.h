#pragma once

// A call that fails must change no shared variable. Yet a few elements of a large variable, such as a cache of keys,
// can be changed in place before the call's last chance of failing: the call saves those elements, and puts them back
// if it fails.

#include "lower/ir/staged_variant.h"

namespace kroton {

/// Whether the alias set, once `copy` has filled it, is changed only by small scatters that are in no block.
bool can_undo_changes(StagedVariant& variant, BufferId root, const Stage& copy);

/// Has each scatter into these alias sets save what it overwrites, and undo its work if a later stage fails.
void undo_scatters_on_failure(StagedVariant& variant, const std::set<BufferId>& roots);

}  // namespace kroton
