#pragma once

// The passes that rewrite stages, in the order in which `lower` runs them. Each has a source file of its own.

#include "lower/ir/staged_variant.h"

namespace kroton {

/// Makes a sort select only some places, if its readers take no others.
void narrow_sorts(StagedVariant& variant);

/// Drops the stages that nothing needs, and moves each elementwise stage into its readers unless storing its result is
/// cheaper. Afterwards every access is a load.
void inline_stages(StagedVariant& variant);

/// Moves the stages that are the same in every step of a loop before that loop.
void hoist_stages(StagedVariant& variant);

/// Finds the arrays that can be cached between calls, and moves the stages that compute them to `precompute`.
void cache_stages(StagedVariant& variant);

/// Joins stages over one domain into one kernel, and elementwise stages to the products that they follow.
void fuse_stages(StagedVariant& variant);

/// Puts stages back in the graph's own order, which keeps few arrays alive, but with updates as late as possible.
void order_stages(StagedVariant& variant);

/// Spells out groups of kernels over small axes in scalars, each group as one kernel.
void unroll_small_axes(StagedVariant& variant);

/// Has the maps that fill an array write straight into the larger array that it would be copied to.
void forward_pieces(StagedVariant& variant);

/// Makes tiling regions in which a large intermediate array needs memory for only one block of its rows.
void tile_for_memory(StagedVariant& variant);

/// Makes tiling regions of plain kernels over short rows, such as a softmax's, so that a block stays in the cache.
void tile_for_cache(StagedVariant& variant);

/// Makes the two sides of a copy in a loop one memory, where no value is lost by that.
void merge_copies(StagedVariant& variant);

/// Lets an array take over the memory of an array that it is the last to read, and an update that of its variable.
void reuse_memory(StagedVariant& variant);

/// Divides tiling regions into parts for threads, and makes such regions of sequences or loops of small kernels.
void tile_for_threads(StagedVariant& variant);

/// On a GPU, makes tiling regions whose parts are blocks of threads.
void tile_for_gpu(StagedVariant& variant);

/// Spells out each tiling region as plain loops over narrower kernels, unless it is to become one nest.
void expand_regions(StagedVariant& variant);

/// On a GPU, makes each loop of small kernels a parallel block of one part, so that it takes a single launch.
void fork_small_loops(StagedVariant& variant);

/// Has a state and its next value swap their memory after each step, where they could not share it.
void double_buffer_states(StagedVariant& variant);

}  // namespace kroton
