#pragma once

// A launch: a GPU's kernel together with its number of blocks. Schedules make launches, and later passes merge them.

#include "codegen/ir/analysis.h"
#include "codegen/ir/program.h"

namespace kroton::codegen::gpu {

/// The shared memory that a block can have on every GPU.
inline constexpr std::int64_t max_shared_bytes = std::int64_t{48} * 1024;

struct Launch {
  Scalar blocks;
  int threads;
  Block body;
  Effort effort;
};

/// Appends a command to the program, along with the program step that gives the command.
void give(DeviceCommand command, Command step, Program& program);
void give(Launch launch, Program& program);
/// The launch that a step gives, if it gives one. The body is moved out of the command.
std::optional<Launch> take_launch(const Step& step, std::vector<DeviceCommand>& commands);

/// How much shared memory the statements need. It is a multiple of 8.
std::int64_t shared_bytes(const Block& block, const Program& program);

/// The launch's body for blocks of more threads, of which the extra ones do nothing.
Block with_threads(Launch launch, int threads);
/// Statements with which a single block does the work of all the launch's blocks in turn, and then waits. They count
/// the turns along `axis`.
Block in_one_block(Launch launch, int threads, int axis);

/// Rewrites each expression of the statements. `move`, if given, then changes where each assignment stores.
void rewrite(Block& block, ScalarRewriter& rewriter, const std::function<void(Assignment&)>& move = {});
void replace_task(Block& block, Scalar task);

}  // namespace kroton::codegen::gpu
