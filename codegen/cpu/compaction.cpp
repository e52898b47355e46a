// The schedule for a compaction. It tests eight points at once, and finds the positions of the kept points in a table.
// A line's positions gather in a local, so that no store needs a mask or a branch.

#include <array>
#include <bit>

#include "codegen/cpu/schedules.h"
#include "codegen/ir/analysis.h"
#include "codegen/schedule/cost.h"
#include "codegen/schedule/nest_builder.h"

namespace kroton::codegen {
namespace {

constexpr int group = 8;
constexpr int bits_per_position = 4;
constexpr int count_shift = group * bits_per_position;
constexpr std::int64_t max_length = 4096;

/// For each byte: the positions of its set bits, and above them their number.
constexpr auto set_bits = [] {
  std::array<std::uint64_t, 1 << group> entries{};
  for (unsigned byte = 0; byte < entries.size(); ++byte) {
    std::uint64_t count = 0;
    for (unsigned rest = byte; rest != 0; rest &= rest - 1)
      entries[byte] |= static_cast<std::uint64_t>(std::countr_zero(rest)) << (bits_per_position * count++);
    entries[byte] |= count << count_shift;
  }
  return entries;
}();
constexpr Table set_bits_table{"set_bits", set_bits};

}  // namespace

bool try_schedule_compaction(const Kernel& kernel, const ScheduleContext& context) {
  const Store& store = kernel.stores.front();
  const Scalar counted = summand_of(kernel.term);
  const int axis = std::countr_zero(kernel.inner);
  const Scalar length = kernel.extents[axis];
  if (!counted.defined() || store.offset.opcode() != Opcode::Select ||
      !counted.is(cast(store.offset.operand(0), DType::Int64)) ||
      length.as_integer().value_or(max_length + 1) > max_length || context.effort == Effort::Minimal)
    return false;

  context.choices.emplace_back("positions from a table");
  ScalarPool& pool = kernel.pool();
  NestBuilder nest(pool, context);
  const Scalar zero = pool.integer(0);
  const Scalar lane = nest.lane();
  const Scalar lines = kernel.count(kernel.outer());
  const Scalar tasks = min(affordable_tasks(lines * length, 0.5), lines);
  const BufferId positions = nest.local(DType::Int32, length.as_integer().value() + group);
  const Scalar found = nest.reload(nest.local(DType::Int64, 1), zero);
  nest.loop(even_part(lines, tasks, nest.task()), 1, [&](Scalar line) {
    const auto at = [&](Scalar position, Scalar x) {
      return index_replacer(locate(kernel, kernel.inner, position, locate(kernel, kernel.outer(), line)))(x);
    };
    nest.write(1, {{found.buffer(), zero, zero}});
    nest.sweep(axis, {zero, length}, length, std::array{group}, [&](int lanes) {
      const Scalar first = pool.index(axis);
      const Scalar entry = lookup(set_bits_table, lane_bits(at(first + lane, store.offset.operand(0)), lanes));
      const Scalar own = (cast(entry, DType::UInt32) >> cast(lane * bits_per_position, DType::UInt32)) & (group - 1);
      nest.write(group, {{positions, found + lane, own + cast(first, DType::UInt32)}});
      nest.write(1, {{found.buffer(), zero, entry >> count_shift, true}});
    });
    nest.sweep(axis, {zero, found}, found, std::array{context.target.lanes(store.value.dtype())}, [&](int lanes) {
      const Scalar number = pool.index(axis) + lane;
      const Scalar position = cast(nest.reload(positions, number), DType::Int64);
      const auto for_kept = [&](Scalar x) { return carried_replacer(number + 1)(at(position, x)); };
      nest.write(lanes, {{store.buffer, for_kept(store.offset.operand(1)), for_kept(store.value)}});
    });
  });
  nest.finish(tasks, false);
  return true;
}

}  // namespace kroton::codegen
