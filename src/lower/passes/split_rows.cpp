// A run of small kernels over the same rows, or a loop of them, is divided among threads once and not kernel by kernel.
// That saves a fork and a join for each, shares out those that alone are too small for it, and keeps each thread's rows
// in its own cache.

#include <algorithm>
#include <bit>
#include <set>
#include <utility>

#include "codegen/ir/arithmetic.h"
#include "lower/passes/passes.h"
#include "lower/passes/row_fork.h"

namespace kroton {
namespace {

using codegen::Combine;
using codegen::Store;
using Role = RowSplit::Role;

constexpr std::int64_t max_parts = 8;
constexpr std::size_t max_stages = 96;
/// A kernel that takes longer than this in each part would do better with all the threads to itself.
constexpr double max_cycles_per_kernel = 64'000;
constexpr double cycles_per_fork = 4000;
/// Taking an element of a share to another core, and adding it.
constexpr double cycles_per_share = 2;

/// Where the rows are really an array's columns, a narrower part would waste most of each cache line and vector.
constexpr std::int64_t min_columns_per_part = 64;

bool runs_across_memory(const Kernel& kernel, int axis) {
  if (kernel.kind != Kernel::Kind::Loops) return false;
  return std::ranges::any_of(codegen::accesses_of(kernel.expressions()), [&](Scalar load) {
    const std::optional<Scalar> stride = codegen::stride_along(load.operand(0), axis);
    return load.axes() != codegen::axis_bit(axis) && stride && stride->as_integer() == 1;
  });
}

/// The stages that go into the parts, and those among them that must move before or after.
class RowRun {
 public:
  RowRun(StagedVariant& variant, Scalar rows) : variant_(variant), split_(variant, rows) {}

  /// Takes the kernel or the whole loop at the front, and gives its number of stages; 0 if it cannot.
  std::size_t take(std::span<const Stage> next) {
    if (std::holds_alternative<codegen::Repeat>(next.front().work)) return take_loop(next);
    if (next.front().kernel() == nullptr || next.front().epoch == preparation_epoch) return 0;
    const auto passes = next.first(1 + next.front().passes_after);
    if (!std::ranges::all_of(passes, [&](const Stage& pass) { return is_movable(pass); })) return 0;
    if (inside_.size() + before_.size() + after_.size() + passes.size() > max_stages) return 0;
    return take_inside(passes) || take_sum_of_products(passes.front()) || take_outside(passes) ? passes.size() : 0;
  }

  /// An early expression, or undefined if dividing does not pay.
  Scalar parts() const {
    const Scalar rows = split_.rows();
    double shares = 0;
    for (const BufferId root : private_roots(variant_, split_, inside_))
      shares += static_cast<double>(variant_.symbols.estimate(variant_.buffer(root).count));
    const double cycles_per_row = cycles_ / static_cast<double>(variant_.symbols.estimate(rows));
    if (kernel_runs_ < 2 || cycles_per_row == 0) return {};
    const auto pairs_of_parts = [&](double times_overhead) {
      const double cycles_per_part =
          std::max(times_overhead * cycles_per_fork + repeated_cycles_, times_overhead * cycles_per_share * shares);
      return rows / (2 * std::max(min_rows_, static_cast<std::int64_t>(cycles_per_part / cycles_per_row)));
    };
    // Two parts pay at once. More help only where there are more cores, so they must cost next to nothing.
    const Scalar parts = max(min(2 * max(min(pairs_of_parts(3), 1), pairs_of_parts(8)), max_parts), 1);
    const auto likely = static_cast<double>(variant_.symbols.estimate(parts));
    return likely >= 2 && longest_kernel_ <= likely * max_cycles_per_kernel ? parts : Scalar();
  }

  /// `last_reads` has, by home, the number of the last stage that needs it, and `end` is that of the next stage.
  void append_to(std::vector<Stage>& stages, Scalar parts, std::span<const std::size_t> last_reads, std::size_t end) {
    const auto is_needed = [&](BufferId root) {
      return root >= std::ssize(last_reads) || last_reads[root] >= end || read_after_.contains(root);
    };
    std::ranges::move(before_, std::back_inserter(stages));
    std::ranges::move(fork_by_rows(variant_, split_, std::move(inside_), parts, is_needed), std::back_inserter(stages));
    std::ranges::move(after_, std::back_inserter(stages));
  }

 private:
  double cycles_of(const Stage& stage) const {
    return codegen::likely_cycles(*stage.kernel(), variant_.request.target, variant_.estimator());
  }

  /// One that can fail keeps its place among the updates.
  bool is_movable(const Stage& stage) const {
    return !variant_.may_fail(stage) && cycles_of(stage) <= max_parts * max_cycles_per_kernel;
  }

  /// Whether they can go ahead of all that has been put after the parts.
  bool can_overtake(std::span<const Stage> stages) const {
    return std::ranges::none_of(stages, [&](const Stage& stage) {
      return std::ranges::any_of(variant_.roots_read(stage),
                                 [&](BufferId root) { return written_after_.contains(root); }) ||
             std::ranges::any_of(variant_.roots_written(stage), [&](BufferId root) {
               return written_after_.contains(root) || read_after_.contains(root);
             });
    });
  }

  void put_inside(std::span<const Stage> stages, double times) {
    const auto kernels = std::ranges::count_if(stages, [](const Stage& stage) { return stage.kernel() != nullptr; });
    auto axis = split_.axes().end() - kernels;
    for (const Stage& stage : stages) {
      inside_.push_back(stage);
      if (stage.kernel() == nullptr) continue;
      if (*axis && runs_across_memory(*stage.kernel(), **axis)) min_rows_ = min_columns_per_part;
      (*axis++ ? cycles_ : repeated_cycles_) += times * cycles_of(stage);
      longest_kernel_ = std::max(longest_kernel_, cycles_of(stage));
      kernel_runs_ += stage.passes_after == 0 ? times : 0;
    }
  }

  bool take_inside(std::span<const Stage> passes) {
    RowSplit tried = split_;
    // Passes take turns along their first axis.
    const auto fits = [&](const Stage& pass) {
      return tried.add_kernel(pass) && (passes.size() == 1 || tried.axes().back() == 0);
    };
    if (!can_overtake(passes) || !std::ranges::all_of(passes, fits)) return false;
    split_ = std::move(tried);
    put_inside(passes, 1);
    return true;
  }

  std::size_t take_loop(std::span<const Stage> next) {
    const auto limit = next.first(std::min(next.size(), max_stages));
    const auto end =
        std::find_if(limit.begin() + 1, limit.end(), [](const Stage& stage) { return stage.kernel() == nullptr; });
    const auto* closing = end == limit.end() ? nullptr : std::get_if<Closing>(&end->work);
    if (closing == nullptr || closing->end.stop.defined()) return 0;
    std::vector<Stage> loop(limit.begin(), end + 1);
    for (Stage& stage : loop) stage.passes_after = 0;
    if (!can_overtake(loop) || !split_.add_loop(std::span(loop).subspan(1, loop.size() - 2))) return 0;
    put_inside(loop,
               static_cast<double>(variant_.symbols.estimate(std::get<codegen::Repeat>(loop.front().work).count)));
    return loop.size();
  }

  /// A product that sums over the rows leaves shares, and its stores wait for their total.
  bool take_sum_of_products(const Stage& stage) {
    const Kernel& product = *stage.kernel();
    if (product.kind != Kernel::Kind::Product) return false;
    const DType dtype = product.term.dtype();
    const Store share{variant_.add_temporary(dtype, product.count(product.outer())), product.position(product.outer()),
                      product.term, Combine::Add};
    // The split judges it as the plain reduction that it amounts to, and what runs is the product.
    Stage sum = stage;
    *sum.kernel() = {.extents = product.extents, .inner = product.inner, .stores = {share}};
    RowSplit tried = split_;
    if (!can_overtake({&sum, 1}) || !tried.add_kernel(sum) || tried.role_of(share.buffer) != Role::Shares) return false;
    split_ = std::move(tried);
    *sum.kernel() = product;
    sum.kernel()->stores = {{share.buffer, share.offset, variant_.pool().carried(dtype)}};
    put_inside({&sum, 1}, 1);

    Stage rest = stage;
    *rest.kernel() = {.extents = {product.extents.begin(), product.extents.begin() + std::popcount(product.outer())},
                      .stores = product.stores};
    rest.kernel()->transform_expressions(
        codegen::carried_replacer(variant_.pool().load(dtype, share.buffer, share.offset)));
    put_after(rest);
    return true;
  }

  bool take_outside(std::span<const Stage> passes) {
    if (inside_.empty()) return false;
    const auto is_independent = [&](const Stage& stage) {
      return std::ranges::none_of(variant_.roots_read(stage), [&](BufferId root) { return split_.writes(root); }) &&
             std::ranges::none_of(variant_.roots_written(stage), [&](BufferId root) { return split_.touches(root); });
    };
    if (can_overtake(passes) && std::ranges::all_of(passes, is_independent)) {
      before_.insert(before_.end(), passes.begin(), passes.end());
    } else {
      for (const Stage& pass : passes) put_after(pass);
    }
    return true;
  }

  void put_after(const Stage& stage) {
    after_.push_back(stage);
    read_after_.merge(variant_.roots_read(stage));
    written_after_.merge(variant_.roots_written(stage));
  }

  StagedVariant& variant_;
  RowSplit split_;
  std::vector<Stage> before_;
  std::vector<Stage> inside_;
  std::vector<Stage> after_;
  /// The homes that `after_` uses.
  std::set<BufferId> read_after_;
  std::set<BufferId> written_after_;
  double cycles_ = 0;
  double repeated_cycles_ = 0;
  std::int64_t min_rows_ = min_rows_per_part;
  double longest_kernel_ = 0;
  double kernel_runs_ = 0;
};

/// The first extent of the largest kernel near the front: undefined unless there are rows enough for two parts.
Scalar likely_rows(StagedVariant& variant, std::span<const Stage> next) {
  const bool is_loop = std::holds_alternative<codegen::Repeat>(next.front().work);
  Scalar rows;
  std::int64_t max_points = 0;
  for (const Stage& stage : is_loop ? next.subspan(1, std::min(next.size() - 1, max_stages)) : next.first(1)) {
    const Kernel* kernel = stage.kernel();
    if (kernel == nullptr) break;
    const std::int64_t points = variant.symbols.estimate(kernel->count(kernel->all_axes()));
    if (kernel->rank() == 0 || points <= max_points) continue;
    max_points = points;
    rows = kernel->extents[0];
  }
  return rows.defined() && !variant.symbols.is_data_dependent(rows) &&
                 variant.symbols.estimate(rows) >= 2 * min_rows_per_part
             ? rows
             : Scalar();
}

}  // namespace

void split_rows(StagedVariant& variant) {
  if (!variant.request.target.has_threads) return;
  const std::vector<Stage> stages = std::exchange(variant.stages, {});
  std::vector<std::size_t> last_reads(variant.arrays.size());
  for (std::size_t i = 0; i < stages.size(); ++i) {
    for (const BufferId root : variant.roots_read(stages[i])) last_reads[root] = i;
  }
  for (const BufferId result : variant.results) last_reads[variant.buffer(result).root] = stages.size();

  for (std::size_t first = 0, end = 0; first < stages.size(); first = end) {
    end = first;
    // Within a loop, parts would keep a product's packing from being hoisted out of it.
    const Scalar rows = stages[first].loop < 0 ? likely_rows(variant, std::span(stages).subspan(first)) : Scalar();
    RowRun run(variant, rows);
    for (std::size_t taken = rows.defined() ? 1 : 0; taken > 0 && end < stages.size(); end += taken)
      taken = run.take(std::span(stages).subspan(end));
    if (const Scalar parts = end > first ? run.parts() : Scalar(); parts.defined()) {
      run.append_to(variant.stages, parts, last_reads, end);
    } else {
      end = std::max(end, first + 1 + stages[first].passes_after);
      std::ranges::copy(std::span(stages).subspan(first, end - first), std::back_inserter(variant.stages));
    }
  }
}

}  // namespace kroton
