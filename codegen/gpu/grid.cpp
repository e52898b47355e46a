#include "codegen/gpu/grid.h"

#include <algorithm>

namespace kroton::codegen::gpu {

BufferId Grid::shared(DType dtype, std::int64_t count) {
  return context_.program.add_buffer(dtype, pool_.integer(count), Buffer::Storage::Shared);
}

void Grid::launch(Scalar blocks) {
  if (blocks.as_integer() == 0) return;
  barrier();
  Program& program = context_.program;
  // On a GPU, a run continues after a failed check. So a kernel that writes a shared variable tests the status first.
  if (program.status && std::ranges::any_of(written_buffers(), context_.is_in_leaf)) {
    const Scalar is_sound = pool_.load(DType::Int64, *program.status, pool_.integer(0)) == 0;
    for (Block& phase : phases_) phase = {When{is_sound, std::move(phase)}};
  }

  DeviceKernel kernel{threads_, std::move(phases_), written_buffers(), {}, std::min(context_.effort, Effort::Compact)};
  std::vector<Scalar> expressions;
  for (const Block& phase : kernel.phases)
    std::ranges::copy(contents_of(phase).expressions, std::back_inserter(expressions));
  std::vector<Scalar> values{blocks};
  for (const Scalar node : nodes_of(expressions)) {
    if (node.accesses_buffer()) kernel.buffers.push_back(node.buffer());
    if (node.opcode() != Opcode::Symbol) continue;
    kernel.symbols.push_back(static_cast<int>(node.payload()));
    values.push_back(node);
  }
  keep_distinct_outer(kernel.buffers);
  Command step{.buffers = kernel.buffers, .values = std::move(values)};
  give(std::move(kernel), std::move(step), program);
}

void for_each_number(Scalar count, const ScheduleContext& context, const std::function<void(Grid&, Scalar)>& body) {
  const auto threads =
      static_cast<int>(std::clamp<std::int64_t>(count.as_integer().value_or(block_threads), 1, block_threads));
  Grid grid(count.pool(), context, threads);
  const Scalar number = count.as_integer() == 1 ? count.like(0) : grid.task() * threads + grid.thread();
  grid.when(number < count, [&] { body(grid, number); });
  grid.launch(ceil_div(count, threads));
}

void add_assignments(std::span<const Store> stores, const std::vector<Scalar>& positions,
                     std::vector<Assignment>& list) {
  ScalarRewriter there = index_replacer(positions);
  for (const Store& store : stores) list.push_back(assignment_for(store, std::ref(there)));
}

void give(DeviceCommand command, Command step, Program& program) {
  step.number = static_cast<int>(program.commands.size());
  program.commands.push_back(std::move(command));
  program.steps.emplace_back(std::move(step));
}

}  // namespace kroton::codegen::gpu
