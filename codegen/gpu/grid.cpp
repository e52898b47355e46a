#include "codegen/gpu/grid.h"

#include <algorithm>
#include <bit>

namespace kroton::codegen::gpu {

BufferId Grid::shared(DType dtype, std::int64_t count) {
  const BufferId id = context_.program.add_buffer(dtype, pool_.integer(count), Buffer::Storage::Shared);
  context_.program.buffers[id].offset = pool_.integer(shared_bytes_);
  shared_bytes_ += (count * size_of(dtype) + 7) / 8 * 8;
  return id;
}

void Grid::write_guarded(std::vector<Guarded> writes) {
  const Scalar zero = pool_.integer(0);
  std::vector<Assignment> at_once;
  for (auto& [condition, assignments] : writes) {
    if (condition.as_integer() == 1) std::ranges::move(std::exchange(assignments, {}), std::back_inserter(at_once));
    for (Assignment& one : assignments) {
      for (Scalar* part : {&one.offset, &one.value}) {
        if (!part->reads_memory()) continue;
        at_once.push_back({local(part->dtype(), 1), zero, *part});
        *part = reload(at_once.back().buffer, zero);
      }
    }
  }
  write(1, std::move(at_once));
  for (Guarded& one : writes) {
    if (!one.assignments.empty()) when(one.condition, [&] { write(1, std::move(one.assignments)); });
  }
}

void Grid::launch(Scalar blocks) {
  if (blocks.as_integer() == 0) return;
  Program& program = context_.program;
  Block body = take_statements();
  // On a GPU, a run continues after a failed check. So a kernel that writes a shared variable tests the status first.
  if (program.status && std::ranges::any_of(contents_of(body).written, context_.is_in_leaf)) {
    const Scalar is_sound = pool_.load(DType::Int64, *program.status, pool_.integer(0)) == 0;
    body = wrap_phases(std::move(body), [&](Block phase) { return When{is_sound, std::move(phase)}; });
  }
  give({blocks, threads_, std::move(body), std::min(context_.effort, Effort::Compact)}, program);
}

int power_of_two(std::int64_t count, int limit) {
  return static_cast<int>(std::bit_ceil(static_cast<std::uint64_t>(std::clamp<std::int64_t>(count, 1, limit))));
}

void for_each_number(Scalar count, const ScheduleContext& context, const std::function<void(Grid&, Scalar)>& body) {
  const int most = context.block_threads;
  const auto threads = static_cast<int>(std::clamp<std::int64_t>(count.as_integer().value_or(most), 1, most));
  Grid grid(count.pool(), context, threads);
  const Scalar number = count.as_integer() == 1 ? count.like(0) : grid.task() * threads + grid.thread();
  grid.when(number < count, [&] { body(grid, number); });
  grid.launch(ceil_div(count, threads));
}

std::vector<Assignment> assignments_at(std::span<const Store> stores, const std::vector<Scalar>& positions) {
  ScalarRewriter there = index_replacer(positions);
  std::vector<Assignment> assignments;
  for (const Store& store : stores) assignments.push_back(assignment_for(store, std::ref(there)));
  return assignments;
}

}  // namespace kroton::codegen::gpu
