#include "lower/schedule/precompute_blocks.h"

#include <map>
#include <numeric>
#include <set>
#include <unordered_map>

#include "codegen/ir/arithmetic.h"

namespace kroton {
namespace {

using codegen::Buffer;
using Steps = std::vector<codegen::Step>;

std::set<BufferId> buffers_in(const Steps& steps) {
  std::set<BufferId> buffers;
  for (const codegen::Step& step : steps) {
    for (const BufferId id : buffers_of(step)) buffers.insert(id);
  }
  return buffers;
}

/// Joins the kernels that use the same temporary into one block, by union-find. The kernels of a block keep their
/// order.
std::map<int, Steps> linked_blocks(StagedVariant& variant, std::vector<Steps> kernels) {
  std::vector<int> leaders(kernels.size());
  std::iota(leaders.begin(), leaders.end(), 0);
  const auto leader_of = [&](int kernel) {
    while (leaders[kernel] != kernel) {
      leaders[kernel] = leaders[leaders[kernel]];
      kernel = leaders[kernel];
    }
    return kernel;
  };
  std::unordered_map<BufferId, int> first_users;
  for (int kernel = 0; kernel < std::ssize(kernels); ++kernel) {
    for (const BufferId id : buffers_in(kernels[kernel])) {
      if (variant.buffer(id).storage == Buffer::Storage::Table) continue;
      const int other = leader_of(first_users.emplace(id, kernel).first->second);
      leaders[leader_of(kernel)] = other;
    }
  }
  std::map<int, Steps> blocks;
  for (int kernel = 0; kernel < std::ssize(kernels); ++kernel)
    std::ranges::move(kernels[kernel], std::back_inserter(blocks[leader_of(kernel)]));
  return blocks;
}

}  // namespace

void add_precompute_blocks(StagedVariant& variant, std::vector<Steps> kernels) {
  if (kernels.empty()) return;
  codegen::Program& program = variant.lowered.program;
  const std::set<BufferId> read_later = buffers_in(program.steps);
  Steps steps;
  for (auto& [leader, block] : linked_blocks(variant, std::move(kernels))) {
    PrecomputeBlock& precompute =
        variant.lowered.precompute_blocks.emplace_back(PrecomputeBlock{variant.symbols.add_data_dependent(), {}});
    for (const BufferId id : buffers_in(block)) {
      Buffer& buffer = variant.buffer(id);
      if (buffer.storage == Buffer::Storage::Table) {
        if (buffer.slot < std::ssize(variant.leaves)) precompute.leaves.push_back(buffer.slot);
      } else if (read_later.contains(id)) {
        variant.put_in_table(id);
        variant.lowered.cached.push_back({buffer.slot, buffer.count.as_integer().value() * size_of(buffer.dtype)});
      }
    }
    steps.emplace_back(codegen::If{variant.pool().symbol(precompute.stale_symbol) != 0});
    std::ranges::move(block, std::back_inserter(steps));
    steps.emplace_back(codegen::End());
  }
  program.steps.insert(program.steps.begin(), steps.begin(), steps.end());
}

}  // namespace kroton
