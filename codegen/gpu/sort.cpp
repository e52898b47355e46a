#include "codegen/gpu/sort.h"

#include <bit>
#include <limits>

#include "codegen/gpu/schedules.h"
#include "codegen/schedule/sort_keys.h"

namespace kroton::codegen::gpu {
namespace {

constexpr int max_tile = 2048;
constexpr int places_per_thread = 4;

/// Whether an element of the other run of a pair goes before this element. On a tie, the left run's goes first.
Scalar goes_before(Scalar other_key, Scalar key, Scalar is_right) {
  return select(is_right, other_key <= key, other_key < key);
}

}  // namespace

Scalar bisect(Grid& grid, Range range, Scalar halvings, const std::function<Scalar(Scalar place)>& holds) {
  const Scalar zero = halvings.like(0);
  const BufferId found = grid.local(DType::Int64, 1);
  const Scalar so_far = grid.reload(found, zero);
  grid.write(1, {{found, zero, range.begin}});
  grid.loop({zero, halvings}, 1, [&](Scalar turn) {
    const Scalar tried = so_far + (1 << (halvings - 1 - turn));
    grid.write(1, {{found, zero, select((tried <= range.end) & holds(min(tried, range.end) - 1), tried, so_far)}});
  });
  return so_far;
}

SortedLines::SortedLines(const Kernel& kernel, Scalar key, const ScheduleContext& context)
    : length(kernel.count(kernel.inner)),
      count_(kernel.count(kernel.all_axes())),
      first_run_(power_of_two(context.estimate(length), max_tile)),
      rounds_(doublings_to_reach(ceil_div(length, first_run_))),
      key_dtype_(key.dtype()),
      position_dtype_((length <= std::numeric_limits<std::int32_t>::max()).as_integer() == 1 ? DType::Int32
                                                                                             : DType::Int64),
      keys_(context.program.add_buffer(key_dtype_, (min(rounds_, 1) + 1) * count_)),
      positions_(context.program.add_buffer(position_dtype_, (min(rounds_, 1) + 1) * count_)) {
  sort_tiles(kernel, key, context);
  if (rounds_.as_integer() == 0) return;
  const int round = context.new_symbol();
  std::vector<Step>& steps = context.program.steps;
  steps.insert(steps.end(), {If{rounds_ > 0}, Repeat{round, rounds_, false}});
  for_each_number(count_, context,
                  [&](Grid& grid, Scalar number) { merge(grid, number, length.pool().symbol(round)); });
  steps.insert(steps.end(), {End(), End()});
}

std::vector<Scalar> SortedLines::point_of(const Kernel& kernel, Scalar number) const {
  return locate(kernel, kernel.inner, number % max(length, 1), locate(kernel, kernel.outer(), number / max(length, 1)));
}

/// Each line is padded to whole runs with the largest key, which a stable sort leaves at the end. A tile holds one run,
/// or the runs of several short lines.
void SortedLines::sort_tiles(const Kernel& kernel, Scalar key, const ScheduleContext& context) const {
  ScalarPool& pool = kernel.pool();
  const Scalar padded_length = round_up(length, first_run_);
  const Scalar lines = kernel.count(kernel.outer());
  const int tile =
      std::max(power_of_two(context.estimate(lines * padded_length), 1024), std::max(first_run_, places_per_thread));
  const int threads = tile / places_per_thread;
  Grid grid(pool, context, threads);
  const BufferId keys = grid.shared(key_dtype_, std::int64_t{2} * tile);
  const BufferId sources = grid.shared(DType::Int16, std::int64_t{2} * tile);

  struct Place {
    Scalar in_tile, line, in_line, exists;
  };
  std::vector<Place> places;
  std::vector<Assignment> loads;
  for (int turn = 0; turn < places_per_thread; ++turn) {
    const Scalar in_tile = grid.thread() + turn * threads;
    const Scalar line = (grid.task() * tile + in_tile) / max(padded_length, 1);
    const Scalar in_line = grid.task() * tile + in_tile - line * padded_length;
    const Scalar exists =
        places.emplace_back(Place{in_tile, line, in_line, (line < lines) & (in_line < length)}).exists;
    const Scalar own = index_replacer(locate(kernel, kernel.inner, select(exists, in_line, 0),
                                             locate(kernel, kernel.outer(), select(exists, line, 0))))(key);
    const Scalar largest = key.like(std::numeric_limits<std::int64_t>::max() >> (64 - 8 * size_of(key_dtype_)));
    loads.insert(loads.end(), {{keys, in_tile, select(exists, own, largest)}, {sources, in_tile, in_tile}});
  }
  grid.write(1, std::move(loads));

  const int rounds = std::countr_zero(static_cast<unsigned>(first_run_));
  const auto narrow = [](Scalar x) { return cast(x, DType::Int32); };
  const Scalar zero = pool.integer(0);
  grid.barrier();
  grid.loop({zero, pool.integer(rounds)}, 1, [&](Scalar round) {
    const Scalar run = 1 << narrow(round);
    const Scalar from = (round & 1) * tile;
    const auto key_at = [&](Scalar place) { return grid.reload(keys, from + cast(place, DType::Int64)); };
    // The searches of a thread's places advance together. Each counts the other run's elements that go first.
    std::vector<Scalar> own_keys;
    std::vector<Scalar> counts;
    for (const Place& place : places) {
      own_keys.push_back(grid.reload(grid.local(key_dtype_, 1), zero));
      counts.push_back(grid.reload(grid.local(DType::Int32, 1), zero));
      grid.write(1, {{own_keys.back().buffer(), zero, key_at(place.in_tile)}, {counts.back().buffer(), zero, zero}});
    }
    const auto advanced = [&](std::size_t i, Scalar step) {
      const Scalar place = narrow(places[i].in_tile);
      const Scalar other_key = key_at(((place & -run) ^ run) + counts[i] + step - 1);
      return select(goes_before(other_key, own_keys[i], (place & run) != 0), counts[i] + step, counts[i]);
    };
    grid.loop({zero, round}, 1, [&](Scalar turn) {
      std::vector<Assignment> steps;
      for (std::size_t i = 0; i < places.size(); ++i)
        steps.push_back({counts[i].buffer(), zero, advanced(i, run >> (narrow(turn) + 1))});
      grid.write(1, std::move(steps));
    });
    std::vector<Assignment> moves;
    for (std::size_t i = 0; i < places.size(); ++i) {
      const Scalar to = tile - from + cast((narrow(places[i].in_tile) & ~run) + advanced(i, run.like(1)), DType::Int64);
      moves.insert(moves.end(),
                   {{keys, to, own_keys[i]}, {sources, to, grid.reload(sources, from + places[i].in_tile)}});
    }
    grid.write(1, std::move(moves));
    grid.barrier();
  });

  for (const Place& place : places) {
    const Scalar sorted = place.in_tile + (rounds & 1) * tile;
    const Scalar position = place.in_line - place.in_tile + cast(grid.reload(sources, sorted), DType::Int64);
    const Scalar number = place.line * length + place.in_line;
    grid.when(place.exists,
              [&] { grid.write(1, {{keys_, number, grid.reload(keys, sorted)}, {positions_, number, position}}); });
  }
  grid.launch(ceil_div(lines * padded_length, tile));
}

void SortedLines::merge(Grid& grid, Scalar number, Scalar round) const {
  const Scalar place = number % max(length, 1);
  const Scalar line = number - place;
  const Scalar run = first_run_ << round;
  const Scalar other_run = min((place & -run) ^ run, length);
  const Scalar key = read(keys_, key_dtype_, round, number);
  const Scalar halvings = round + std::bit_width(static_cast<unsigned>(first_run_));
  const Scalar end = bisect(grid, {other_run, min(other_run + run, length)}, halvings, [&](Scalar other) {
    return goes_before(read(keys_, key_dtype_, round, line + other), key, (place & run) != 0);
  });
  const Scalar to = offset_before(round + 1, line + (place & ~run) + (end - other_run));
  grid.write(1, {{keys_, to, key}, {positions_, to, read(positions_, position_dtype_, round, number)}});
}

void schedule_sort(const Kernel& kernel, const ScheduleContext& context) {
  const SortedLines sorted(kernel, stable_sort_key(kernel.term), context);
  const Store& result = kernel.stores.front();
  for_each_number(kernel.count(kernel.all_axes()), context, [&](Grid& grid, Scalar number) {
    std::vector<Scalar> point = sorted.point_of(kernel, number);
    const Scalar offset = index_replacer(point)(result.offset);
    const Scalar position = sorted.position_at(number);
    point[axes_in(kernel.inner).front()] = position;
    grid.write(1, {{result.buffer, offset, kernel.sorts_values() ? index_replacer(point)(kernel.term) : position}});
  });
}

}  // namespace kroton::codegen::gpu
