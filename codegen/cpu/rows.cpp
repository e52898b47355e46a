#include "codegen/cpu/rows.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <deque>
#include <utility>

#include "codegen/cpu/interleaved.h"
#include "codegen/cpu/reduction.h"
#include "codegen/cpu/schedules.h"
#include "codegen/cpu/short_rows.h"

namespace kroton::codegen {
namespace {

constexpr std::int64_t min_rows_per_block = 16;
constexpr std::int64_t longest_transposed_row = 64;
constexpr std::int64_t max_stack_bytes = std::int64_t{96} * 1024;

/// The points in one row, if their number is a constant.
std::optional<std::int64_t> row_points(const Kernel& kernel) {
  return kernel.count(kernel.all_axes() & ~axis_bit(0)).as_integer();
}

/// The rows in a block: as many as let two float64 arrays with rows of `points` elements fit in half the first-level
/// cache.
std::int64_t block_rows_for(std::int64_t points, const Target& target) {
  const std::int64_t fitting = target.l1_bytes / (4 * std::int64_t{size_of(DType::Float64)} * points);
  const std::int64_t rows = std::clamp(fitting, min_rows_per_block, max_terms_per_total / 2);
  return static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(rows)));
}

class RowSchedule {
 public:
  RowSchedule(std::vector<Kernel> kernels, const ScheduleContext& context)
      : kernels_(std::move(kernels)),
        context_(context),
        pool_(kernels_.front().pool()),
        nest_(pool_, context),
        rows_(kernels_.front().extents[0]) {
    for (const Kernel& kernel : kernels_)
      block_rows_ = std::min(block_rows_, block_rows_for(row_points(kernel).value(), context.target));
  }

  void build(std::vector<BufferId> locals) {
    std::erase_if(locals, [&](BufferId array) { return !is_stored_row_by_row(array); });
    context_.choices.push_back(fmt::format("one nest, in blocks of {} rows", block_rows_));
    keep_repeated_values(locals);
    const int block_axis = nest_.new_axis();
    const Scalar block = pool_.index(block_axis);
    const Scalar first_row = block * block_rows_;
    ShortRows short_rows(kernels_, locals, context_, nest_, {first_row, min(first_row + block_rows_, rows_)},
                         block_rows_);
    if (!short_rows.empty()) context_.choices.emplace_back("rows side by side");
    move_to_stack(locals, first_row, !short_rows.empty() || !runs_along_rows(locals));

    double cycles_per_row = 0;
    std::vector<std::pair<std::optional<InterleavedMap>, Range>> interleaved;
    for (Kernel& kernel : kernels_) {
      const std::int64_t points = row_points(kernel).value();
      simplify_axes(kernel);
      // `simplify_axes` may have merged the row axis with the axes after it.
      const std::int64_t scale = points / row_points(kernel).value();
      Walk& walk = walks_.emplace_back(kernel, context_, nest_, kernel.all_axes());
      const Range own{first_row * scale, min(first_row + block_rows_, rows_) * scale};
      walk.restrict_to_multiples(0, own, block_rows_ * scale);
      // With its rows side by side, a block has whole vectors already.
      std::optional<InterleavedMap> map = short_rows.empty() ? InterleavedMap::of(kernel, context_) : std::nullopt;
      if (map && (map->row_axis != 0 || block_rows_ * scale % map->lanes != 0)) map.reset();
      if (map) context_.choices.push_back(map->description());
      cycles_per_row += (map ? map->cycles_per_point : walk.cycles_per_point()) * static_cast<double>(points);
      interleaved.emplace_back(std::move(map), own);
    }

    const Scalar blocks = ceil_div(rows_, block_rows_);
    const Scalar tasks = min(affordable_tasks(rows_, cycles_per_row), blocks);
    const Range own_blocks = even_part(blocks, tasks, nest_.task());
    std::vector<Kernel> combining;
    nest_.loop(block_axis, own_blocks, 1, [&] {
      short_rows.load_block();
      for (std::size_t i = 0; i < kernels_.size(); ++i) {
        Reduction reduction(kernels_[i], context_, nest_, walks_[i]);
        if (contains(kernels_[i].inner, 0)) {
          combining.push_back(reduction.add_to_totals({tasks, nest_.task(), block == own_blocks.begin}));
        } else if (kernels_[i].inner != 0) {
          reduction.store_results();
        } else if (const auto& [map, own] = interleaved[i]; map) {
          map->store(nest_, own, pool_.integer(0));
        } else {
          walks_[i].store_everywhere();
        }
      }
      short_rows.store_block();
    });
    nest_.finish(tasks, false);
    for (const Kernel& kernel : combining) schedule_combining(kernel, context_);
  }

 private:
  /// Whether one store writes the array, with rows of a constant size that follow each other, and no other array lives
  /// in its memory.
  bool is_stored_row_by_row(BufferId array) const {
    int stores = 0;
    bool is_plain = true;
    const auto is_alias = [&](BufferId other) {
      return other != array && context_.program.buffers[other].root == array;
    };
    for (const Kernel& kernel : kernels_) {
      for (const Scalar load : accesses_of(kernel.expressions())) is_plain = is_plain && !is_alias(load.buffer());
      for (const Store& store : kernel.stores) {
        is_plain = is_plain && !is_alias(store.buffer);
        if (store.buffer != array) continue;
        const Scalar row_size = kernel.count(store.offset.axes() & kernel.all_axes() & ~axis_bit(0));
        is_plain = is_plain && stride_along(store.offset, 0).value().is(row_size);
        ++stores;
      }
    }
    return is_plain && stores == 1;
  }

  /// After inlining, several kernels may compute the same value, because storing the whole array would have been
  /// expensive. Storing it for one block of rows is cheap, so the first kernel stores the value and later kernels load
  /// it.
  void keep_repeated_values(std::vector<BufferId>& locals) {
    std::int64_t bytes = 0;
    for (const Kernel& kernel : kernels_) {
      for (const Store& store : kernel.stores)
        bytes += block_rows_ * row_points(kernel).value() * size_of(store.value.dtype());
    }
    for (auto first = kernels_.begin(); first != kernels_.end(); ++first) {
      for (Kernel& later : std::ranges::subrange(first + 1, kernels_.end())) {
        const Scalar value =
            same_scalars(first->extents, later.extents) ? costliest_in_common(*first, later) : Scalar();
        if (!value.defined()) continue;
        bytes += block_rows_ * row_points(later).value() * size_of(value.dtype());
        if (bytes > max_stack_bytes) return;
        const Store kept{context_.program.add_buffer(value.dtype(), later.count(later.all_axes())),
                         later.position(later.all_axes()), value};
        first->stores.push_back(kept);
        locals.push_back(kept.buffer);
        later.transform_expressions(
            ScalarRewriter([&](Scalar x) { return x.is(value) ? pool_.load(x.dtype(), kept.buffer, kept.offset) : x; },
                           [](Scalar) { return true; }));
      }
    }
  }

  /// The most expensive value that both kernels compute. It is undefined if no such value costs more than a store and a
  /// load.
  static Scalar costliest_in_common(const Kernel& first, const Kernel& later) {
    const auto is_at_every_point = [&](Scalar x) { return x.axes() == first.all_axes() && is_float(x.dtype()); };
    ScalarMap<int> costs;
    for (const Scalar x : nodes_of(first.expressions())) {
      if (!is_at_every_point(x)) continue;
      int cost = cost_of(x);
      for (const Scalar operand : x.operands())
        cost = std::max(cost, cost_of(x) + (costs.contains(operand.node()) ? costs.at(operand.node()) : 0));
      costs.emplace(x.node(), cost);
    }
    Scalar costliest;
    int max_cost = 3;
    for (const Scalar x : nodes_of(later.expressions())) {
      if (!costs.contains(x.node()) || costs.at(x.node()) <= max_cost) continue;
      max_cost = costs.at(x.node());
      costliest = x;
    }
    return costliest;
  }

  /// Whether some kernel walks along the rows of an array that is not one of the `locals`.
  bool runs_along_rows(std::span<const BufferId> locals) const {
    const auto does = [&](BufferId buffer, Scalar offset) {
      return contains(offset.axes(), 0) && offset.axes() != axis_bit(0) && std::ranges::count(locals, buffer) == 0;
    };
    return std::ranges::any_of(kernels_, [&](const Kernel& kernel) {
      return std::ranges::any_of(accesses_of(kernel.expressions()),
                                 [&](Scalar load) { return does(load.buffer(), load.operand(0)); }) ||
             std::ranges::any_of(kernel.stores, [&](const Store& store) { return does(store.buffer, store.offset); });
    });
  }

  /// If `may_transpose` is set, short rows are stored transposed, so that each lane of a vector takes a different row.
  void move_to_stack(std::span<const BufferId> locals, Scalar first_row, bool may_transpose) {
    struct Window {
      BufferId local;
      std::int64_t row_size;
    };
    const auto offset_in = [&](const Window& window, Scalar offset) {
      if (!may_transpose || window.row_size > longest_transposed_row) return offset - first_row * window.row_size;
      return index_replacer({pool_.integer(0)})(offset) * block_rows_ + (pool_.index(0) - first_row);
    };

    std::unordered_map<BufferId, Window> windows;
    std::int64_t bytes = 0;
    for (Kernel& kernel : kernels_) {
      for (Store& store : kernel.stores) {
        if (std::ranges::count(locals, store.buffer) == 0) continue;
        const std::int64_t row_size = stride_along(store.offset, 0).value().as_integer().value();
        const DType dtype = context_.program.buffers[store.buffer].dtype;
        bytes += block_rows_ * row_size * size_of(dtype);
        if (bytes > max_stack_bytes) break;
        const Window window{nest_.local(dtype, block_rows_ * row_size), row_size};
        windows.emplace(store.buffer, window);
        store.buffer = window.local;
        store.offset = offset_in(window, store.offset);
      }
    }
    ScalarRewriter redirect(
        [&](Scalar x) {
          const auto found = x.accesses_buffer() ? windows.find(x.buffer()) : windows.end();
          return found == windows.end()
                     ? x
                     : pool_.load(x.dtype(), found->second.local, offset_in(found->second, x.operand(0)));
        },
        [](Scalar x) { return x.reads_memory(); });
    for (Kernel& kernel : kernels_) kernel.transform_expressions(redirect);
  }

  std::vector<Kernel> kernels_;
  const ScheduleContext& context_;
  ScalarPool& pool_;
  NestBuilder nest_;
  Scalar rows_;
  std::int64_t block_rows_ = max_terms_per_total;
  std::deque<Walk> walks_;
};

}  // namespace

bool fits_one_nest(const Kernel& kernel, const Target& target, const Estimator& estimate) {
  if (kernel.kind != Kernel::Kind::Loops || kernel.rank() == 0) return false;
  // A block of longer rows would not stay in the second-level cache.
  const std::int64_t max_points = target.l2_bytes / (2 * min_rows_per_block * size_of(DType::Float64));
  const std::int64_t points = row_points(kernel).value_or(0);
  if (points == 0 || points > max_points) return false;
  const std::int64_t block_rows = block_rows_for(points, target);
  if (min_contiguous_rows(kernel, 0) > block_rows) return false;

  // A reduction over the rows takes a whole block in one accumulator.
  constexpr std::int64_t usual_lanes = 8;
  const std::int64_t terms = block_rows * kernel.count(kernel.inner & ~axis_bit(0)).as_integer().value();
  const auto rounds = [](const Store& store) { return store.combine == Combine::Add && is_float(store.value.dtype()); };
  if (contains(kernel.inner, 0) && terms > usual_lanes * max_terms_per_total &&
      std::ranges::any_of(kernel.stores, rounds))
    return false;
  return estimate(kernel.extents[0]) >= 2 * min_rows_per_block;
}

void schedule_in_one_nest(std::vector<Kernel> kernels, std::span<const BufferId> locals,
                          const ScheduleContext& context) {
  RowSchedule(std::move(kernels), context).build({locals.begin(), locals.end()});
}

}  // namespace kroton::codegen
