#include "codegen/gpu/grid.h"

#include <algorithm>
#include <limits>
#include <ranges>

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

std::vector<Scalar> locate(const Kernel& kernel, AxisSet axes, Scalar number, std::vector<Scalar> positions) {
  positions.resize(kernel.rank());
  // A GPU has no instruction for 64-bit division, so use 32 bits where the count allows.
  constexpr std::int64_t max_int32 = std::numeric_limits<std::int32_t>::max();
  const DType dtype = kernel.count(axes).as_integer().value_or(max_int32) < max_int32 ? DType::UInt32 : DType::UInt64;
  const std::vector<int> list = axes_in(axes);
  Scalar rest = cast(number, dtype);
  for (const int axis : std::views::reverse(list)) {
    const Scalar extent = cast(max(kernel.extents[axis], 1), dtype);
    positions[axis] =
        list.size() == 1 ? number : cast(axis == list.front() ? rest : rest - rest / extent * extent, DType::Int64);
    rest = rest / extent;
  }
  return positions;
}

void add_assignments(std::span<const Store> stores, const std::vector<Scalar>& positions,
                     std::vector<Assignment>& list) {
  ScalarRewriter there = index_replacer(positions);
  for (const Store& store : stores)
    list.push_back({store.buffer, there(store.offset), there(store.value), store.combine == Combine::Add});
}

void give(DeviceCommand command, Command step, Program& program) {
  step.number = static_cast<int>(program.commands.size());
  program.commands.push_back(std::move(command));
  program.steps.emplace_back(std::move(step));
}

}  // namespace kroton::codegen::gpu
