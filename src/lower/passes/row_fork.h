#pragma once

#include <functional>

#include "lower/passes/row_split.h"

namespace kroton {

/// Fewer would not fill a register tile, and a product with one row would no longer be a product.
inline constexpr std::int64_t min_rows_per_part = 8;

/// The homes of which each part needs its own copy.
std::set<BufferId> private_roots(StagedVariant& variant, const RowSplit& split, std::span<const Stage> stages);

/// The stages, which `split` has taken, inside a fork whose parts each do some rows. Around it are those that hand out
/// the private copies, and gather the ones that are needed afterwards.
std::vector<Stage> fork_by_rows(StagedVariant& variant, const RowSplit& split, std::vector<Stage> stages, Scalar parts,
                                const std::function<bool(BufferId root)>& is_needed);

}  // namespace kroton
