// `argsort` of 8-byte elements. A key and its position take two words, which makes the network three times as slow. So
// this sorts single words, each of which holds a position and as many of the key's leading bits as fit above it. The
// few elements that have the same *prefix*, and are not in order already, are then sorted by their whole keys.

#include <bit>

#include "codegen/cpu/schedules.h"
#include "codegen/cpu/sort/network.h"
#include "codegen/ir/analysis.h"
#include "codegen/schedule/cost.h"
#include "codegen/schedule/sort_keys.h"

namespace kroton::codegen {
namespace {

class PrefixSort {
 public:
  PrefixSort(const Kernel& kernel, const ScheduleContext& context)
      : kernel_(kernel),
        context_(context),
        pool_(kernel.pool()),
        axis_(std::countr_zero(kernel.inner)),
        lines_(kernel.count(kernel.outer())),
        length_(kernel.extents[axis_]),
        position_bits_(doublings_to_reach(length_)),
        key_(stable_sort_key(kernel.term)),
        result_(kernel.stores.front()),
        lows_(context.program.add_buffer(DType::Int64, lines_)),
        shifts_(context.program.add_buffer(DType::Int64, lines_)) {}

  void build() {
    context_.choices.emplace_back("prefixes with positions");
    find_shifts();
    const Scalar line = kernel_.position(kernel_.outer());
    const Scalar above_low = cast(key_ - pool_.load(DType::Int64, lows_, line), DType::UInt64);
    const Scalar prefix = cast(above_low >> cast(pool_.load(DType::Int64, shifts_, line), DType::UInt64), DType::Int64);
    Kernel words = kernel_;
    words.term = (prefix << position_bits_) | pool_.index(axis_);
    words.stores.front().value = pool_.carried(DType::Int64);
    schedule_sort(words, context_);
    order_ties();
    const Scalar position = position_in(pool_.load(DType::Int64, result_.buffer, result_.offset));
    schedule({.extents = kernel_.extents, .stores = {{result_.buffer, result_.offset, position}}}, context_);
  }

 private:
  Scalar position_in(Scalar word) const { return word & ((1 << position_bits_) - 1); }

  /// A prefix counts from its line's lowest key, and drops only as many bits as the line's range needs.
  void find_shifts() const {
    const BufferId highs = context_.program.add_buffer(DType::Int64, lines_);
    const Scalar line = kernel_.position(kernel_.outer());
    schedule({.extents = kernel_.extents,
              .inner = kernel_.inner,
              .stores = {{lows_, line, key_, Combine::Min}, {highs, line, key_, Combine::Max}}},
             context_);
    const Scalar own = pool_.index(0);
    const Scalar range =
        cast(pool_.load(DType::Int64, highs, own) - pool_.load(DType::Int64, lows_, own), DType::UInt64);
    const Scalar range_bits = doublings_to_reach(cast(range >> 2, DType::Int64) + 1) + 2;
    schedule({.extents = {lines_}, .stores = {{shifts_, own, max(range_bits + position_bits_ - 63, 0)}}}, context_);
  }

  void order_ties() const {
    NestBuilder nest(pool_, context_);
    const int lanes = context_.target.lanes(DType::Int64);
    const int block = vectors_per_block * lanes;
    SortingNetwork network(nest, DType::Int64, lanes, block);
    const Scalar zero = pool_.integer(0);
    const Scalar tasks = min(affordable_tasks(lines_ * length_, 2), lines_) * cast(length_ > 0, DType::Int64);
    const Scalar capacity = length_ + block;
    const auto add_room = [&] { return context_.program.add_buffer(DType::Int64, tasks * (capacity + lanes)); };
    const Scalar own_room = nest.task() * (capacity + lanes);
    const Scalar start = nest.reload(nest.local(DType::Int64, 1), zero);
    const Scalar is_mixed_up = nest.reload(nest.local(DType::Bool, 1), zero);
    const Items items{add_room(), add_room(), own_room, zero, own_room + capacity};

    nest.loop(even_part(lines_, tasks, nest.task()), 1, [&](Scalar line) {
      const auto at = [&](Scalar place, Scalar x) {
        return index_replacer(locate(kernel_, kernel_.inner, place, locate(kernel_, kernel_.outer(), line)))(x);
      };
      const auto word_at = [&](Scalar place) { return nest.reload(result_.buffer, at(place, result_.offset)); };
      const auto key_at = [&](Scalar place) { return at(position_in(word_at(place)), key_); };
      const auto sort_run = [&](Scalar end) {
        Items run = items;
        run.count = round_up(end - start, block);
        network.pad(run, run.count - block);
        nest.loop({start, end}, 1, [&](Scalar place) {
          nest.write(1, network.assignments(run, place - start, {key_at(place), word_at(place)}));
        });
        network.sort(run);
        nest.loop({start, end}, 1, [&](Scalar place) {
          nest.write(1, {{result_.buffer, at(place, result_.offset), network.load(run, place - start).tie_breaker}});
        });
      };
      nest.write(1, {{start.buffer(), zero, zero}, {is_mixed_up.buffer(), zero, is_mixed_up.like(false)}});
      const auto shares_prefix = [&](Scalar place, Scalar other) {
        return ((word_at(place) ^ word_at(other)) >> position_bits_) == 0;
      };
      const auto step = [&](Scalar place) {
        const Scalar next = min(place + 1, length_ - 1);
        const Scalar goes_on = shares_prefix(place, next) & (next != place);
        nest.when(goes_on, [&] { nest.write(1, {{is_mixed_up.buffer(), zero, key_at(next) < key_at(place), true}}); });
        nest.when(~goes_on, [&] {
          nest.when(is_mixed_up, [&] { sort_run(place + 1); });
          nest.write(1, {{start.buffer(), zero, place + 1}, {is_mixed_up.buffer(), zero, is_mixed_up.like(false)}});
        });
      };
      // With no bits dropped, equal prefixes are equal keys.
      nest.loop({zero, select(pool_.load(DType::Int64, shifts_, line) > 0, length_, 0)}, block, [&](Scalar first) {
        // Most blocks are in no run, which one test in vectors shows.
        const Scalar needs_steps = nest.reload(nest.local(DType::Bool, 1), zero);
        nest.write(1, {{needs_steps.buffer(), zero, (start < first) | (first + block >= length_)}});
        nest.when(~needs_steps, [&] {
          nest.when_any(block, shares_prefix(first + nest.lane(), first + nest.lane() + 1),
                        [&] { nest.write(1, {{needs_steps.buffer(), zero, needs_steps.like(true)}}); });
        });
        nest.when(needs_steps, [&] { nest.loop({first, min(first + block, length_)}, 1, step); });
        nest.when(~needs_steps, [&] { nest.write(1, {{start.buffer(), zero, first + block}}); });
      });
    });
    nest.finish(tasks, false);
  }

  const Kernel& kernel_;
  const ScheduleContext& context_;
  ScalarPool& pool_;
  int axis_;
  Scalar lines_;
  Scalar length_;
  Scalar position_bits_;
  Scalar key_;
  /// It holds the words until the last step.
  Store result_;
  /// For each line: its lowest key, and how many low bits its prefixes drop.
  BufferId lows_;
  BufferId shifts_;
};

/// The schedule reads each key at least twice, so a key that takes long to compute, such as a random one, is stored.
Kernel with_cheap_keys(Kernel sort, const ScheduleContext& context) {
  constexpr int max_instructions = 12;
  if (PointCost(sort, context.target).instructions <= max_instructions) return sort;
  const BufferId keys = context.program.add_buffer(sort.term.dtype(), sort.count(sort.all_axes()));
  const Scalar position = sort.position(sort.all_axes());
  schedule({.extents = sort.extents, .stores = {{keys, position, sort.term}}}, context);
  sort.term = sort.pool().load(sort.term.dtype(), keys, position);
  return sort;
}

}  // namespace

bool try_schedule_sort_by_prefixes(const Kernel& kernel, const ScheduleContext& context) {
  // For fewer elements, the further code would take longer to compile than it saves in thousands of calls.
  constexpr std::int64_t min_length = 512;
  constexpr std::int64_t min_elements = 16'384;
  const bool suits = !kernel.selection && !kernel.sorts_values() && size_of(kernel.term.dtype()) == 8 &&
                     context.estimate(kernel.count(kernel.inner)) >= min_length &&
                     context.estimate(kernel.count(kernel.all_axes())) >= min_elements;
  if (suits) PrefixSort(with_cheap_keys(kernel, context), context).build();
  return suits;
}

}  // namespace kroton::codegen
