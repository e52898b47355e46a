// The schedules for a sort of which only a few places are needed. Each filters a line for the items that can reach
// those places, and sorts only those items.

#include "codegen/cpu/sort/lines.h"

namespace kroton::codegen {

/// Each task keeps the best items so far in sorted order. It goes through its line in segments, and appends each vector
/// that holds a better item than the worst of those. Once enough have gathered, it sorts them in.
void select_at_end(const SortLines& lines, const ScheduleContext& context) {
  const Kernel::Selection& wanted = lines.kernel().selection.value();
  NestBuilder nest(lines.kernel().pool(), context);
  SortingNetwork network = lines.network_in(nest);
  const Scalar length = lines.length();
  const Scalar zero = length.like(0);
  const Scalar tasks = lines.tasks_for(lines.count(), 1) * cast(wanted.count > 0, DType::Int64);
  const Scalar kept = ceil_div(wanted.count, lines.lanes()) * lines.lanes();
  const Scalar segment = lines.in_blocks(kept);
  Items items = lines.add_items_per_task(nest, tasks, kept + 2 * segment + lines.block());
  const BufferId counter = nest.local(DType::Int64, 1);
  const Scalar filled = nest.reload(counter, zero);

  // The last places are the first places of the reversed order.
  const auto directed = [&](const Item& item) {
    return wanted.is_at_end ? Item{~item.key, item.tie_breaker.defined() ? ~item.tie_breaker : Scalar()} : item;
  };
  nest.loop(even_part(lines.count(), tasks, nest.task()), 1, [&](Scalar line) {
    const Item worst = network.load(items, wanted.count - 1);
    nest.write(1, {{counter, zero, zero}});
    nest.loop({zero, ceil_div(length, max(segment, 1))}, 1, [&](Scalar number) {
      const Range places{number * segment, min((number + 1) * segment, length)};
      lines.sweep(nest, places, [&](int lanes, Scalar place) {
        const Item item = directed(lines.item_at(line, place + nest.lane()));
        nest.when_any(lanes, (number == 0) | comes_before(item, worst), [&] {
          nest.write(lanes, network.assignments(items, filled, item));
          nest.write(1, {{counter, zero, filled + lanes}});
        });
      });
      nest.when((number == 0) | (filled >= kept + segment / 2) | (places.end == length), [&] {
        network.pad(items, filled);
        items.count = lines.in_blocks(filled);
        network.sort(items);
        nest.write(1, {{counter, zero, kept}});
      });
    });
    nest.loop({zero, wanted.count}, 1, [&](Scalar rank) {
      const Scalar place = wanted.is_at_end ? length - 1 - rank : rank;
      nest.write(1, {lines.result_at(line, place, directed(network.load(items, rank)))});
    });
  });
  nest.finish(tasks, false);
}

/// As Floyd and Rivest do, each task sorts a sample, and takes from it two keys between which the wanted items almost
/// surely lie. It then counts the items below those keys, and sorts the items between them. If that misses a wanted
/// place, it sorts the whole line.
void select_in_middle(const SortLines& lines, const ScheduleContext& context) {
  const Kernel::Selection& selection = lines.kernel().selection.value();
  const Range wanted{selection.skipped, selection.skipped + selection.count};
  NestBuilder nest(lines.kernel().pool(), context);
  SortingNetwork network = lines.network_in(nest);
  const Scalar length = lines.length();
  const Scalar zero = length.like(0);
  const Scalar tasks = lines.tasks_for(lines.count(), 4) * cast(selection.count > 0, DType::Int64);
  Items items = lines.add_items_per_task(nest, tasks, length + lines.block());

  // A sample of length^(2/3) items is about as large as what lies between its bounds. The margin is at least three
  // standard deviations of a rank in the sample.
  const Scalar level = doublings_to_reach(length) * 2 / 3;
  const Scalar spacing = max(length >> level, 1);
  const Scalar samples = length / spacing;
  const Scalar margin = (3 << ((level + 1) / 2)) / 2;
  const Range ranks{wanted.begin / spacing - margin, wanted.end / spacing + margin};

  const auto variable = [&](DType dtype) { return nest.reload(nest.local(dtype, 1), zero); };
  const auto set = [&](Scalar local, Scalar value) { return Assignment{local.buffer(), zero, value}; };
  const DType key_dtype = network.load(items, zero).key.dtype();
  const Scalar lowest = identity_of(Combine::Max, length.pool(), key_dtype);
  const Scalar highest = identity_of(Combine::Min, length.pool(), key_dtype);
  const auto [low, high] = std::array{variable(key_dtype), variable(key_dtype)};
  const auto [below, filled] = std::array{variable(DType::Int64), variable(DType::Int64)};
  const Scalar is_done = variable(DType::Bool);

  nest.loop(even_part(lines.count(), tasks, nest.task()), 1, [&](Scalar line) {
    nest.write(1, {set(low, lowest), set(high, highest)});
    // The three rounds take the sample, the items between its bounds, and the whole line.
    nest.loop_until({zero, length.like(3)}, is_done, [&](Scalar round) {
      nest.write(1, {set(below, zero), set(filled, zero)});
      const Scalar step = select(round == 0, spacing, 1);
      nest.loop({zero, select(round == 0, samples, length)}, 1, [&](Scalar number) {
        const Item item = lines.item_at(line, number * step);
        std::vector<Assignment> assignments = network.assignments(items, filled, item);
        assignments.push_back(set(filled, filled + cast((low <= item.key) & (item.key <= high), DType::Int64)));
        assignments.push_back(set(below, below + cast(item.key < low, DType::Int64)));
        nest.write(1, std::move(assignments));
      });
      network.pad(items, filled);
      items.count = lines.in_blocks(filled);
      network.sort(items);
      const auto bound = [&](Scalar rank, Scalar otherwise) {
        const Scalar exists = (round == 0) & (rank >= 0) & (rank < samples);
        return select(exists, network.load(items, select(exists, rank, 0)).key, otherwise);
      };
      nest.write(1, {set(low, bound(ranks.begin, lowest)), set(high, bound(ranks.end, highest)),
                     set(is_done, (round > 0) & (below <= wanted.begin) & (wanted.end <= below + filled))});
    });
    nest.loop(wanted, 1,
              [&](Scalar place) { nest.write(1, {lines.result_at(line, place, network.load(items, place - below))}); });
  });
  nest.finish(tasks, false);
}

}  // namespace kroton::codegen
