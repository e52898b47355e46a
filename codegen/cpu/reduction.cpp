#include "codegen/cpu/reduction.h"

#include <algorithm>
#include <bit>

#include "codegen/cpu/schedules.h"

namespace kroton::codegen {
namespace {

/// Narrows each inner axis to its part of block number `block`, and returns the number of blocks.
Scalar restrict_to_block(const Kernel& kernel, const ScheduleContext& context, Walk& walk, Scalar block) {
  std::vector<int> axes = axes_in(kernel.inner);
  // The axes that run through memory get their terms first: the vector axis, and then the others from the innermost
  // outwards.
  std::ranges::reverse(axes);
  std::ranges::stable_partition(axes, [&](int axis) { return walk.vectorizes(axis_bit(axis)); });
  std::int64_t terms_left = max_terms_per_total / (walk.vectorizes(kernel.inner) ? 2 : 4);
  // Each row of a block is a separate stream from memory, and a core can prefetch only a few streams.
  constexpr std::int64_t max_streams = 8;
  if (!walk.vectorizes(kernel.inner) && !walk.far_loads().empty() &&
      context.estimate(kernel.count(kernel.outer())) >= 256)
    terms_left = max_streams;
  Scalar blocks = block.like(1);
  for (const int axis : axes) {
    const Scalar extent = kernel.extents[axis];
    const std::int64_t units = std::min(context.estimate(ceil_div(extent, walk.granule(axis))), terms_left);
    const std::int64_t length = units * walk.granule(axis);
    terms_left /= units;
    const Scalar parts = ceil_div(extent, length);
    if (parts.as_integer() == 1) continue;
    const Scalar begin = (axis == axes.back() ? block / blocks : block / blocks % parts) * length;
    walk.restrict(axis, {begin, min(begin + length, extent)});
    blocks = blocks * parts;
  }
  return blocks;
}

/// Whether tasks take different blocks, and not different results.
bool divides_by_blocks(std::int64_t results, std::int64_t blocks, bool goes_down_columns) {
  // When summing down columns, blocks of rows keep each thread in its own part of memory.
  return goes_down_columns ? blocks >= 4 && results <= 16'384 : results < std::min<std::int64_t>(blocks, 16);
}

/// Accumulates each result in registers, however long the inner axes are. With no inner axis it is a map.
void schedule_in_registers(const Kernel& kernel, const ScheduleContext& context) {
  NestBuilder nest(kernel.pool(), context);
  Walk walk(kernel, context, nest, kernel.all_axes());
  const Scalar tasks = walk.divide(kernel.outer());
  if (kernel.inner == 0) {
    walk.store_everywhere();
  } else {
    Reduction(kernel, context, nest, walk).store_results();
  }
  nest.finish(tasks, walk.is_tiny());
}

}  // namespace

Reduction::Reduction(const Kernel& kernel, const ScheduleContext& context, NestBuilder& nest, Walk& walk)
    : kernel_(kernel), context_(context), nest_(nest), walk_(walk) {
  std::ranges::partition_copy(kernel.stores, std::back_inserter(maps_), std::back_inserter(reductions_),
                              [](const Store& store) { return store.combine == Combine::Assign; });
}

/// The accumulator's width when vectors run along an inner axis. It is the widest vector, or a smaller power of two if
/// that holds all the terms.
int Reduction::accumulator_width() const {
  const auto terms = kernel_.count(kernel_.inner).as_integer().value_or(walk_.widest());
  return static_cast<int>(std::bit_ceil(static_cast<std::uint64_t>(std::min<std::int64_t>(terms, walk_.widest()))));
}

/// A search, such as for the first position that holds a maximum, finds nothing in most vectors. Returns the condition
/// for a find, or an undefined scalar if the reduction is no long search.
Scalar Reduction::condition_of_rare_terms() const {
  constexpr std::int64_t min_vectors = 8;
  if (kernel_.stores.size() != 1 || reductions_.empty()) return {};
  const auto& [buffer, offset, value, how] = reductions_.front();
  const bool is_search = (how == Combine::Min || how == Combine::Max) && value.dtype() == DType::Int64 &&
                         value.opcode() == Opcode::Select &&
                         value.operand(2).is(identity_of(how, kernel_.pool(), value.dtype()));
  const bool is_long = context_.estimate(kernel_.count(kernel_.inner)) >= min_vectors * walk_.widest();
  return is_search && is_long ? value.operand(0) : Scalar();
}

void Reduction::accumulate(const Finish& finish) {
  const Scalar lane = nest_.lane();
  walk_.loops(kernel_.outer(), 1, [&](int lanes) {
    const int width = walk_.vectorizes(kernel_.inner) ? accumulator_width() : lanes;
    std::vector<BufferId> accumulators;
    for (const Store& store : reductions_) {
      accumulators.push_back(nest_.local(store.value.dtype(), width));
      nest_.write(width,
                  {{accumulators.back(), lane, identity_of(store.combine, kernel_.pool(), store.value.dtype())}});
    }
    const auto for_each_reduction = [&](const Finish& assign) {
      std::vector<Assignment> assignments;
      for (std::size_t i = 0; i < reductions_.size(); ++i)
        assignments.push_back(assign(i, nest_.reload(accumulators[i], lane)));
      return assignments;
    };
    const auto take_in = [&](const std::function<Scalar(std::size_t)>& value) {
      return for_each_reduction([&](std::size_t i, Scalar total) {
        return Assignment{accumulators[i], lane, combine(reductions_[i].combine, total, value(i))};
      });
    };

    walk_.loops(kernel_.inner, lanes, [&](int inner_lanes) {
      auto assignments = take_in([&](std::size_t i) { return walk_.for_lanes(reductions_[i].value); });
      for (const Store& store : maps_) assignments.push_back(walk_.assignment(store));
      walk_.prefetch(inner_lanes);
      const Scalar matters = inner_lanes == walk_.widest() ? condition_of_rare_terms() : Scalar();
      nest_.when_any(inner_lanes, matters.defined() ? walk_.for_lanes(matters) : lane.like(0) == 0,
                     [&] { nest_.write(inner_lanes, std::move(assignments)); });
    });
    for (int half = width / 2; half >= lanes; half /= 2) {
      nest_.write(half, take_in([&](std::size_t i) { return nest_.reload(accumulators[i], lane + half); }));
    }
    nest_.write(lanes, for_each_reduction(finish));
  });
}

void Reduction::store_results() {
  accumulate([&](std::size_t i, Scalar total) {
    return Assignment{reductions_[i].buffer, walk_.for_lanes(reductions_[i].offset), total};
  });
}

Kernel Reduction::add_to_totals(const Part& part) {
  std::vector<PartialSums> sums;
  for (const Store& store : reductions_) {
    sums.emplace_back(context_.program, store.combine, total_dtype(store.combine, store.value.dtype()),
                      kernel_.count(kernel_.outer()), part.count);
  }
  const Scalar position = walk_.for_lanes(kernel_.position(kernel_.outer()));
  accumulate([&](std::size_t i, Scalar block_total) {
    const Scalar offset = sums[i].offset(part.number, position);
    const Scalar before = nest_.reload(sums[i].buffer(), offset);
    return Assignment{sums[i].buffer(), offset, sums[i].accumulated(before, block_total, part.is_first_block)};
  });
  return combining_kernel(kernel_, sums);
}

void schedule_combining(Kernel kernel, const ScheduleContext& context) {
  simplify_axes(kernel);
  schedule_in_registers(kernel, context);
}

PartialSums with_few_parts(const PartialSums& sums, const ScheduleContext& context) {
  if (sums.has_few_parts()) return sums;
  ScalarPool& pool = sums.parts().pool();
  const PartialSums combined(context.program, sums.combine(), sums.dtype(), sums.results(), pool.integer(1));
  const Store store{combined.buffer(), pool.index(0), sums.load(pool.integer(0), pool.index(0)), sums.combine()};
  schedule_combining(combining_kernel({.extents = {sums.results()}, .stores = {store}}, {&sums, 1}), context);
  return combined;
}

void schedule_reduction(const Kernel& kernel, const ScheduleContext& context) {
  ScalarPool& pool = kernel.pool();
  NestBuilder nest(pool, context);
  Walk walk(kernel, context, nest, kernel.all_axes());
  const std::int64_t max_terms = max_terms_per_total * (walk.vectorizes(kernel.inner) ? walk.widest() : 1);
  if (kernel.count(kernel.inner).as_integer().value_or(max_terms + 1) <= max_terms) {
    context.choices.push_back(walk.description());
    return schedule_in_registers(kernel, context);
  }
  context.choices.push_back(walk.description() + ", in blocks with partial sums");

  const int block_axis = nest.new_axis();
  const Scalar block = pool.index(block_axis);
  const Scalar blocks = restrict_to_block(kernel, context, walk, block);
  const Scalar results = kernel.count(kernel.outer());
  const bool by_blocks =
      divides_by_blocks(context.estimate(results), context.estimate(blocks), walk.vectorizes(kernel.outer()));
  // Each part leaves a partial sum for every result, so a part is worthwhile only if it has many terms for each result.
  const Scalar max_parts = min(2 * max(kernel.count(kernel.inner) / max_terms_per_total, 1), blocks);
  const Scalar parts = min(by_blocks ? walk.affordable_tasks() : pool.integer(1), max_parts);
  const Scalar part = by_blocks ? nest.task() : pool.integer(0);
  const Range own_blocks = by_blocks ? even_part(blocks, parts, part) : Range{part, blocks};
  const Scalar tasks = parts * (by_blocks ? cast(results > 0, DType::Int64) : walk.divide(kernel.outer()));

  Kernel combining;
  nest.loop(block_axis, own_blocks, 1, [&] {
    combining = Reduction(kernel, context, nest, walk).add_to_totals({parts, part, block == own_blocks.begin});
  });
  nest.finish(tasks, false);
  if (!combining.stores.empty()) schedule_combining(combining, context);
}

}  // namespace kroton::codegen
