// The CPU's schedule for sorting, on the network of network.h.
//
// A line that fits in the cache is sorted by one task, in its local memory. A longer line is cut into *chunks* of that
// size, which are sorted apart and then merged by all the tasks together.

#include <bit>

#include "codegen/cpu/schedules.h"
#include "codegen/cpu/sort/lines.h"
#include "codegen/schedule/cost.h"

namespace kroton::codegen {
namespace {

constexpr double cycles_per_item = 4;

class SortSchedule {
 public:
  SortSchedule(const SortLines& lines, const ScheduleContext& context)
      : lines_(lines),
        context_(context),
        pool_(lines.kernel().pool()),
        length_(lines.length()),
        lanes_(lines.lanes()),
        chunk_(
            static_cast<int>(std::bit_floor(static_cast<unsigned>(context.target.l2_bytes / 4 / lines.item_bytes())))) {
  }

  void build() {
    const Scalar is_long = length_ > chunk_;
    if (is_long.as_integer() != 0) {
      const Scalar spares = affordable_tasks(lines_.count() * length_, cycles_per_item) * lanes_;
      merged_ = lines_.add_items(select(is_long, lines_.count() * lines_.in_blocks(length_) + spares, 0),
                                 Buffer::Storage::Arena);
    }
    for_each_chunk(pool_.constant(DType::Bool, true),
                   [&](NestBuilder& nest, Scalar line, const Part& chunk) { sort_chunk(nest, line, chunk); });
    if (is_long.as_integer() == 0) return;
    merge_chunks();
    for_each_chunk(is_long, [&](NestBuilder& nest, Scalar line, const Part& chunk) {
      store_results(nest, line, places_of(chunk), chunk_of(whole_line(nest, line), chunk));
    });
  }

 private:
  /// A nest that runs the body for each chunk of each line, provided that `runs` holds.
  void for_each_chunk(Scalar runs, const std::function<void(NestBuilder&, Scalar line, const Part& chunk)>& body) {
    NestBuilder nest(pool_, context_);
    const Scalar chunks = max(ceil_div(length_, chunk_), 1);
    const Scalar tasks = lines_.tasks_for(lines_.count() * chunks, cycles_per_item);
    nest.loop(even_part(lines_.count() * chunks, tasks, nest.task()), 1,
              [&](Scalar unit) { body(nest, unit / chunks, {unit % chunks, chunks}); });
    nest.finish(tasks * cast(runs, DType::Int64), false);
  }

  Range places_of(const Part& chunk) const {
    return {chunk.number * chunk_, chunk.count.as_integer() == 1 ? length_ : min((chunk.number + 1) * chunk_, length_)};
  }

  /// The items are those of the places.
  void store_results(NestBuilder& nest, Scalar line, Range places, const Items& items) const {
    lines_.sweep(nest, places, [&](int lanes, Scalar place) {
      nest.write(lanes, {lines_.result_at(line, place + nest.lane(),
                                          lines_.network_in(nest).load(items, place - places.begin + nest.lane()))});
    });
  }

  /// The items of all the lines, and after them a spare vector for each task.
  Items whole_line(const NestBuilder& nest, Scalar line) const {
    Items items = merged_;
    items.count = lines_.in_blocks(length_);
    items.first = line * items.count;
    items.spare = lines_.count() * items.count + nest.task() * lanes_;
    return items;
  }

  Items chunk_of(Items line, const Part& chunk) const {
    line.first = line.first + chunk.number * chunk_;
    line.count = min(line.count - chunk.number * chunk_, chunk_);
    return line;
  }

  void sort_chunk(NestBuilder& nest, Scalar line, const Part& chunk) const {
    SortingNetwork network = lines_.network_in(nest);
    const Range places = places_of(chunk);
    const std::int64_t capacity = min(lines_.in_blocks(length_), chunk_).as_integer().value_or(chunk_);
    Items items = lines_.add_items(pool_.integer(capacity + lanes_), Buffer::Storage::Local);
    items.count = lines_.in_blocks(places.end - places.begin);
    items.spare = pool_.integer(capacity);

    network.pad(items, items.count - lines_.block());
    lines_.sweep(nest, places, [&](int lanes, Scalar place) {
      nest.write(lanes, network.assignments(items, place - places.begin, lines_.item_at(line, place + nest.lane())));
    });
    network.sort(items);
    nest.when(length_ <= chunk_, [&] { store_results(nest, line, places, items); });
    nest.when(length_ > chunk_, [&] {
      nest.loop({pool_.integer(0), items.count}, lanes_, [&](Scalar place) {
        nest.write(lanes_, network.assignments(whole_line(nest, line), places.begin + place,
                                               network.load(items, place + nest.lane())));
      });
    });
  }

  /// Repeats some nests. A program's loop must run at least once, so the body is told whether it has anything to do.
  void repeat(Scalar count, const std::function<void(Scalar turn, Scalar runs)>& body) {
    const int symbol = context_.new_symbol();
    context_.program.steps.emplace_back(Repeat{symbol, max(count, 1), false});
    body(pool_.symbol(symbol), count > 0);
    context_.program.steps.emplace_back(End());
  }

  /// The levels that reach across chunks each need a nest. The lower levels then finish a chunk while it is cached.
  void merge_chunks() {
    const int chunk_level = std::countr_zero(static_cast<unsigned>(chunk_));
    repeat(doublings_to_reach(length_) - chunk_level, [&](Scalar round, Scalar is_long) {
      const Scalar level = round + chunk_level;
      for_each_chunk(is_long, [&](NestBuilder& nest, Scalar line, const Part& chunk) {
        lines_.network_in(nest).flip(whole_line(nest, line), level, chunk);
      });
      repeat((round + 1) / 2, [&](Scalar turn, Scalar runs) {
        for_each_chunk(runs, [&](NestBuilder& nest, Scalar line, const Part& chunk) {
          lines_.network_in(nest).halve_twice(whole_line(nest, line), level - 1 - 2 * turn, chunk);
        });
      });
      for_each_chunk(is_long, [&](NestBuilder& nest, Scalar line, const Part& chunk) {
        lines_.network_in(nest).halve_down(chunk_of(whole_line(nest, line), chunk), pool_.integer(chunk_level - 1));
      });
    });
  }

  const SortLines& lines_;
  const ScheduleContext& context_;
  ScalarPool& pool_;
  Scalar length_;
  int lanes_;
  int chunk_;
  /// Where the chunks of long lines are merged.
  Items merged_{};
};

}  // namespace

void schedule_sort(const Kernel& kernel, const ScheduleContext& context) {
  const SortLines lines(kernel, context);
  if (!kernel.selection) {
    context.choices.emplace_back(lines.has_positions() ? "bitonic network, with positions" : "bitonic network");
    SortSchedule(lines, context).build();
  } else if (kernel.selection->skipped.defined()) {
    context.choices.emplace_back("selection between the bounds of a sample");
    select_in_middle(lines, context);
  } else {
    context.choices.emplace_back("selection by a bitonic network");
    select_at_end(lines, context);
  }
  lines.restore_zeros_and_nans();
}

}  // namespace kroton::codegen
