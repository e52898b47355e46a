// The CPU's schedules for sorting, on the network of network.h.
//
// A line that fits in the cache is sorted by one task, in its local memory. A longer line is cut into *chunks* of that
// size, which are sorted apart and then merged by all the tasks together. If only a few places of the result are
// needed, each line is instead filtered for the items that can still reach those places.
//
// A network is not stable by itself. Where the order of equal elements matters, each item holds its position too.

#include <bit>

#include "codegen/cpu/schedules.h"
#include "codegen/cpu/sort/network.h"
#include "codegen/ir/analysis.h"
#include "codegen/schedule/cost.h"
#include "codegen/schedule/sort_keys.h"

namespace kroton::codegen {
namespace {

constexpr double cycles_per_item = 4;

class SortSchedule {
 public:
  SortSchedule(Kernel kernel, const ScheduleContext& context)
      : kernel_(std::move(kernel)),
        context_(context),
        pool_(kernel_.pool()),
        axis_(std::countr_zero(kernel_.inner)),
        line_axis_(kernel_.outer() != 0 ? flatten_axes(kernel_, kernel_.outer()) : -1),
        lines_(kernel_.count(kernel_.outer())),
        length_(kernel_.extents[axis_]),
        form_(form_for(kernel_, length_)),
        dtype_(form_ == Form::Key ? sort_key(kernel_.term).dtype() : DType::Int64) {
    const std::int64_t max_length = std::max<std::int64_t>(length_.as_integer().value_or(1 << 20), 2);
    block_ = static_cast<int>(std::min<std::uint64_t>(std::bit_ceil(static_cast<std::uint64_t>(max_length)),
                                                      std::int64_t{vectors_per_block} * context.target.lanes(dtype_)));
    lanes_ = std::min(block_, context.target.lanes(dtype_));
    const int item_bytes = size_of(dtype_) * (form_ == Form::Pair ? 2 : 1);
    chunk_ = static_cast<int>(std::bit_floor(static_cast<unsigned>(context.target.l2_bytes / 4 / item_bytes)));
  }

  void build() {
    if (kernel_.selection) {
      context_.choices.emplace_back("selection by a bitonic network");
      return select_in_lines(*kernel_.selection);
    }
    context_.choices.emplace_back(form_ == Form::Key ? "bitonic network" : "bitonic network, with positions");
    sort_lines();
    if (form_ == Form::Key && is_float(kernel_.term.dtype())) restore_zeros_and_nans();
  }

 private:
  /// What an item holds.
  enum class Form : std::uint8_t {
    Key,
    Packed,  ///< A key of 32 bits above a position of 32 bits.
    Pair,    ///< A key, with the position as its tie-breaker.
  };

  static Form form_for(const Kernel& kernel, Scalar length) {
    if (kernel.sorts_values() && !kernel.selection) return Form::Key;
    const bool is_short = !kernel.sorts_values() || (length <= max_narrow_sort_length).as_integer() == 1;
    return size_of(kernel.term.dtype()) <= 4 && is_short ? Form::Packed : Form::Pair;
  }

  const Store& result() const { return kernel_.stores.front(); }
  Scalar in_blocks(Scalar count) const { return ceil_div(count, block_) * block_; }
  SortingNetwork network_in(NestBuilder& nest) const { return {nest, dtype_, lanes_, block_}; }

  /// One of the kernel's expressions, at a place in a line.
  Scalar at(Scalar line, Scalar place, Scalar expression) const {
    std::vector<Scalar> positions(kernel_.rank());
    if (line_axis_ >= 0) positions[line_axis_] = line;
    positions[axis_] = place;
    return index_replacer(std::move(positions))(expression);
  }

  Item item_at(Scalar line, Scalar position) const {
    const Scalar element = at(line, position, kernel_.term);
    if (form_ == Form::Key) return {sort_key(element)};
    const Scalar key = cast(stable_sort_key(element), DType::Int64);
    return form_ == Form::Packed ? Item{(key << 32) | position} : Item{key, position};
  }

  Assignment result_at(Scalar line, Scalar place, const Item& item) const {
    const Scalar offset = at(line, place, result().offset);
    if (form_ == Form::Key) return {result().buffer, offset, element_with_key(item.key, kernel_.term.dtype())};
    const Scalar position = form_ == Form::Packed ? item.key & max_narrow_sort_length : item.tie_breaker;
    return {result().buffer, offset, kernel_.sorts_values() ? at(line, position, kernel_.term) : position};
  }

  Items add_items(Scalar count, Buffer::Storage storage) const {
    const auto add = [&] { return context_.program.add_buffer(dtype_, count, storage); };
    const Scalar zero = pool_.integer(0);
    return {add(), form_ == Form::Pair ? std::optional(add()) : std::nullopt, zero, zero, zero};
  }

  /// Covers some places of a line with vectors. The body gets the first lane's place.
  void sweep(NestBuilder& nest, Range places, const std::function<void(int lanes, Scalar place)>& body) const {
    nest.sweep(axis_, places, length_, std::array{lanes_}, [&](int lanes) { body(lanes, pool_.index(axis_)); }, false);
  }

  Scalar tasks_for(Scalar units, double cycles) const {
    return min(affordable_tasks(lines_ * length_, cycles), units) * cast(length_ > 0, DType::Int64);
  }

  /// A nest that runs the body for each chunk of each line, provided that `runs` holds.
  void for_each_chunk(Scalar runs, const std::function<void(NestBuilder&, Scalar line, const Part& chunk)>& body) {
    NestBuilder nest(pool_, context_);
    const Scalar chunks = max(ceil_div(length_, chunk_), 1);
    const Scalar tasks = tasks_for(lines_ * chunks, cycles_per_item);
    nest.loop(even_part(lines_ * chunks, tasks, nest.task()), 1,
              [&](Scalar unit) { body(nest, unit / chunks, {unit % chunks, chunks}); });
    nest.finish(tasks * cast(runs, DType::Int64), false);
  }

  Range places_of(const Part& chunk) const {
    return {chunk.number * chunk_, chunk.count.as_integer() == 1 ? length_ : min((chunk.number + 1) * chunk_, length_)};
  }

  /// The items are those of the places.
  void store_results(NestBuilder& nest, Scalar line, Range places, const Items& items) const {
    sweep(nest, places, [&](int lanes, Scalar place) {
      nest.write(lanes, {result_at(line, place + nest.lane(),
                                   network_in(nest).load(items, place - places.begin + nest.lane()))});
    });
  }

  /// The items of all the lines, and after them a spare vector for each task.
  Items whole_line(const NestBuilder& nest, Scalar line) const {
    Items items = merged_;
    items.count = in_blocks(length_);
    items.first = line * items.count;
    items.spare = lines_ * items.count + nest.task() * lanes_;
    return items;
  }

  Items chunk_of(Items line, const Part& chunk) const {
    line.first = line.first + chunk.number * chunk_;
    line.count = min(line.count - chunk.number * chunk_, chunk_);
    return line;
  }

  void sort_lines() {
    const Scalar is_long = length_ > chunk_;
    if (is_long.as_integer() != 0) {
      const Scalar spares = affordable_tasks(lines_ * length_, cycles_per_item) * lanes_;
      merged_ = add_items(select(is_long, lines_ * in_blocks(length_) + spares, 0), Buffer::Storage::Arena);
    }
    for_each_chunk(pool_.constant(DType::Bool, true),
                   [&](NestBuilder& nest, Scalar line, const Part& chunk) { sort_chunk(nest, line, chunk); });
    if (is_long.as_integer() == 0) return;
    merge_chunks();
    for_each_chunk(is_long, [&](NestBuilder& nest, Scalar line, const Part& chunk) {
      store_results(nest, line, places_of(chunk), chunk_of(whole_line(nest, line), chunk));
    });
  }

  void sort_chunk(NestBuilder& nest, Scalar line, const Part& chunk) const {
    SortingNetwork network = network_in(nest);
    const Range places = places_of(chunk);
    const std::int64_t capacity = min(in_blocks(length_), chunk_).as_integer().value_or(chunk_);
    Items items = add_items(pool_.integer(capacity + lanes_), Buffer::Storage::Local);
    items.count = in_blocks(places.end - places.begin);
    items.spare = pool_.integer(capacity);

    network.pad(items, items.count - block_);
    sweep(nest, places, [&](int lanes, Scalar place) {
      nest.write(lanes, network.assignments(items, place - places.begin, item_at(line, place + nest.lane())));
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
        network_in(nest).flip(whole_line(nest, line), level, chunk);
      });
      repeat((round + 1) / 2, [&](Scalar turn, Scalar runs) {
        for_each_chunk(runs, [&](NestBuilder& nest, Scalar line, const Part& chunk) {
          network_in(nest).halve_twice(whole_line(nest, line), level - 1 - 2 * turn, chunk);
        });
      });
      for_each_chunk(is_long, [&](NestBuilder& nest, Scalar line, const Part& chunk) {
        network_in(nest).halve_down(chunk_of(whole_line(nest, line), chunk), pool_.integer(chunk_level - 1));
      });
    });
  }

  /// Equal floats differ only if they are zeros or NaNs. In the rare line that has a -0 or a NaN, this puts those
  /// elements back in their original order.
  void restore_zeros_and_nans() {
    NestBuilder nest(pool_, context_);
    const Scalar zero = pool_.integer(0);
    const Scalar one = pool_.integer(1);
    const Scalar tasks = tasks_for(lines_, 1.0 / lanes_);
    const BufferId is_needed = nest.local(DType::Bool, 1);
    // The places of the next zero and of the next NaN.
    const BufferId next = nest.local(DType::Int64, 2);
    nest.loop(even_part(lines_, tasks, nest.task()), 1, [&](Scalar line) {
      const auto sorted_at = [&](Scalar place) {
        return nest.reload(result().buffer, at(line, place, result().offset));
      };
      nest.write(1, {{is_needed, zero, is_nan(sorted_at(length_ - 1))}});
      sweep(nest, {zero, length_}, [&](int lanes, Scalar place) {
        nest.when_any(lanes, is_absent(sorted_at(place + nest.lane())),
                      [&] { nest.write(1, {{is_needed, zero, one}}); });
      });
      nest.when(nest.reload(is_needed, zero), [&] {
        nest.write(1, {{next, zero, zero}, {next, one, zero}});
        nest.loop({zero, length_}, 1, [&](Scalar place) {
          nest.write(1, {{next, zero, sorted_at(place) < 0, true}, {next, one, ~is_nan(sorted_at(place)), true}});
        });
        nest.loop({zero, length_}, 1, [&](Scalar position) {
          const Scalar element = at(line, position, kernel_.term);
          const Scalar which = cast(is_nan(element), DType::Int64);
          nest.when((element == 0) | is_nan(element), [&] {
            nest.write(1, {{result().buffer, at(line, nest.reload(next, which), result().offset), element},
                           {next, which, one, true}});
          });
        });
      });
    });
    nest.finish(tasks, false);
  }

  /// Each task keeps the best items so far in sorted order. It goes through its line in segments, and appends each
  /// vector that holds a better item than the worst of those. Once enough have gathered, it sorts them in.
  void select_in_lines(const Kernel::Selection& wanted) {
    NestBuilder nest(pool_, context_);
    SortingNetwork network = network_in(nest);
    const Scalar zero = pool_.integer(0);
    const Scalar tasks = tasks_for(lines_, 1) * cast(wanted.count > 0, DType::Int64);
    const Scalar kept = ceil_div(wanted.count, lanes_) * lanes_;
    const Scalar segment = in_blocks(kept);
    const Scalar capacity = kept + 2 * segment + block_;
    Items items = add_items(tasks * (capacity + lanes_), Buffer::Storage::Arena);
    items.first = nest.task() * (capacity + lanes_);
    items.spare = items.first + capacity;
    const BufferId counter = nest.local(DType::Int64, 1);
    const Scalar filled = nest.reload(counter, zero);

    // The last places are the first places of the reversed order.
    const auto directed = [&](const Item& item) {
      return wanted.is_at_end ? Item{~item.key, item.tie_breaker.defined() ? ~item.tie_breaker : Scalar()} : item;
    };
    nest.loop(even_part(lines_, tasks, nest.task()), 1, [&](Scalar line) {
      const Item worst = network.load(items, wanted.count - 1);
      nest.write(1, {{counter, zero, zero}});
      nest.loop({zero, ceil_div(length_, max(segment, 1))}, 1, [&](Scalar number) {
        const Range places{number * segment, min((number + 1) * segment, length_)};
        sweep(nest, places, [&](int lanes, Scalar place) {
          const Item item = directed(item_at(line, place + nest.lane()));
          nest.when_any(lanes, (number == 0) | comes_before(item, worst), [&] {
            nest.write(lanes, network.assignments(items, filled, item));
            nest.write(1, {{counter, zero, filled + lanes}});
          });
        });
        nest.when((number == 0) | (filled >= kept + segment / 2) | (places.end == length_), [&] {
          network.pad(items, filled);
          items.count = in_blocks(filled);
          network.sort(items);
          nest.write(1, {{counter, zero, kept}});
        });
      });
      nest.loop({zero, wanted.count}, 1, [&](Scalar rank) {
        const Scalar place = wanted.is_at_end ? length_ - 1 - rank : rank;
        nest.write(1, {result_at(line, place, directed(network.load(items, rank)))});
      });
    });
    nest.finish(tasks, false);
  }

  Kernel kernel_;
  const ScheduleContext& context_;
  ScalarPool& pool_;
  int axis_;
  /// -1 if there is only one line.
  int line_axis_;
  Scalar lines_;
  Scalar length_;
  Form form_;
  /// Of the items' words.
  DType dtype_;
  int lanes_ = 1;
  int block_ = 1;
  int chunk_ = 1;
  /// Where the chunks of long lines are merged.
  Items merged_{};
};

}  // namespace

void schedule_sort(const Kernel& kernel, const ScheduleContext& context) { SortSchedule(kernel, context).build(); }

}  // namespace kroton::codegen
