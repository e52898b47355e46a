#include "lower/schedule/meters.h"

#include <map>

#include "codegen/gpu/launch.h"
#include "codegen/ir/arithmetic.h"

namespace kroton {
namespace {

Scalar flops_of(std::span<const Stage> stages, codegen::ScalarPool& pool) {
  Scalar flops = pool.integer(0);
  for (const Stage& stage : stages) {
    const Kernel* const kernel = stage.kernel();
    if (kernel != nullptr && kernel->kind == Kernel::Kind::Product)
      flops = flops + kernel->count(kernel->all_axes()) * 2;
  }
  return flops;
}

/// An access is taken to touch one element for each point along the axes that it varies with, up to its whole buffer.
Scalar bytes_of(std::span<const Stage> stages, StagedVariant& variant) {
  std::map<BufferId, Scalar> touched;
  for (const Stage& stage : stages) {
    const Kernel* const kernel = stage.kernel();
    const auto touch = [&](BufferId id, codegen::AxisSet axes) {
      const Scalar whole = variant.buffer(id).count;
      const Scalar count = kernel != nullptr ? min(kernel->count(axes & kernel->all_axes()), whole) : whole;
      Scalar& max_count = touched[id];
      max_count = max_count.defined() ? max(max_count, count) : count;
    };
    if (kernel == nullptr) {
      for (const BufferId array : stage.reads()) touch(array, 0);
      for (const BufferId array : stage.writes()) touch(array, 0);
    }
    for (const Scalar access : stage.accesses()) touch(access.buffer(), access.axes());
    for (const codegen::Store& store : stage.stores()) touch(store.buffer, store.offset.axes());
  }
  Scalar bytes = variant.pool().integer(0);
  for (const auto& [id, count] : touched) bytes = bytes + count * size_of(variant.buffer(id).dtype);
  return bytes;
}

}  // namespace

Meters add_meters(StagedVariant& variant, std::span<const Stage> stages, Scalar parts) {
  codegen::ScalarPool& pool = variant.pool();
  std::vector<codegen::Step>& steps = variant.lowered.program.steps;
  Scalar tasks = parts.defined() ? parts : pool.integer(0);
  for (const codegen::Step& step : steps) {
    const auto* nest = std::get_if<codegen::Nest>(&step);
    if (nest != nullptr && !parts.defined() && !stages.empty()) tasks = max(tasks, nest->tasks);
  }
  // In a fork only part 0 updates the meters, so it counts the work of all the parts.
  if (!parts.defined()) parts = pool.integer(1);
  const int start = variant.symbols.add_data_dependent();
  const int stop = variant.symbols.add_data_dependent();
  steps.emplace(steps.begin(), codegen::ReadClock{start});
  if (variant.options.target.has_gpu) codegen::gpu::give(codegen::Wait(), {}, variant.lowered.program);
  steps.emplace_back(codegen::ReadClock{stop});

  const auto meter = [&](Scalar amount) {
    const int total = variant.symbols.add_data_dependent();
    steps.emplace_back(codegen::Bind{total, pool.symbol(total) + amount});
    return total;
  };
  return {.cycles = meter(pool.symbol(stop) - pool.symbol(start)),
          .runs = meter(pool.integer(1)),
          .flops = meter(flops_of(stages, pool) * parts),
          .bytes = meter(bytes_of(stages, variant) * parts),
          .tasks = meter(tasks)};
}

}  // namespace kroton
