// Reductions on a GPU. A block takes a few results, and each result gets a team of threads that take turns at its
// terms. The team then combines its threads' totals in shared memory. If that would leave most of the GPU idle, several
// blocks each take a part of the terms, and a second kernel combines the partial sums.

#include <algorithm>
#include <bit>

#include "codegen/gpu/schedules.h"
#include "codegen/schedule/axes.h"
#include "codegen/schedule/partial_sums.h"

namespace kroton::codegen::gpu {
namespace {

constexpr int warp = 32;
constexpr int terms_at_once = 4;
constexpr std::int64_t blocks_wanted = 1024;
constexpr std::int64_t min_terms_per_part = 16;

int power_of_two(std::int64_t count, int limit) {
  return static_cast<int>(std::bit_ceil(static_cast<std::uint64_t>(std::clamp<std::int64_t>(count, 1, limit))));
}

class Reduction {
 public:
  Reduction(const Kernel& kernel, const ScheduleContext& context)
      : kernel_(kernel),
        context_(context),
        grid_(kernel.pool(), context),
        zero_(kernel.pool().integer(0)),
        results_(kernel.count(kernel.outer())),
        terms_(kernel.count(kernel.inner)),
        terms_are_neighbours_(contains(kernel.inner, kernel.rank() - 1)),
        team_(choose_team()),
        teams_(block_threads / team_),
        groups_(ceil_div(results_, teams_)),
        member_(terms_are_neighbours_ ? grid_.thread() & (team_ - 1) : grid_.thread() / teams_) {
    std::ranges::partition_copy(kernel.stores, std::back_inserter(maps_), std::back_inserter(reductions_),
                                [](const Store& store) { return store.combine == Combine::Assign; });
  }

  Scalar affordable_parts() const {
    return max(min(terms_ / (team_ * min_terms_per_part), blocks_wanted / max(groups_, 1)), 1);
  }

  /// Returns the kernel that combines the parts. That kernel has no stores if there is only one part.
  Kernel build(Scalar parts) {
    const bool has_parts = parts.as_integer() != 1;
    const Scalar part = has_parts ? grid_.task() / max(groups_, 1) : zero_;
    const Scalar result = (grid_.task() - part * groups_) * teams_ +
                          (terms_are_neighbours_ ? grid_.thread() / team_ : grid_.thread() & (teams_ - 1));
    const std::vector<Scalar> positions = locate(kernel_, kernel_.outer(), result);
    std::vector<PartialSums> sums;
    for (const Store& store : has_parts ? reductions_ : std::vector<Store>())
      sums.emplace_back(context_.program, store.combine, total_dtype(store), results_, parts);
    const auto finish = [&](std::size_t i, Scalar total) {
      if (has_parts) return Assignment{sums[i].buffer(), sums[i].offset(part, result), total};
      return Assignment{reductions_[i].buffer, index_replacer(positions)(reductions_[i].offset), total};
    };

    std::vector<BufferId> found;
    for (const Store& store : reductions_) found.push_back(grid_.shared(total_dtype(store), block_threads));
    const auto keep = [&](std::size_t i, Scalar total) { return Assignment{found[i], grid_.thread(), total}; };
    const auto hand_on = [&](int members_left, const std::function<Scalar(std::size_t)>& total) {
      std::vector<Assignment> assignments;
      for (std::size_t i = 0; i < reductions_.size(); ++i)
        assignments.push_back(members_left == 1 ? finish(i, total(i)) : keep(i, total(i)));
      grid_.write(1, std::move(assignments));
    };

    grid_.when(result < results_, [&] {
      const std::vector<BufferId> totals = take_terms(positions, even_part(terms_, parts, part));
      hand_on(team_, [&](std::size_t i) { return grid_.reload(totals[i], zero_); });
    });
    for (int members = team_; members > 1;) {
      const int before = members;
      members = std::max(before / 8, 1);
      grid_.barrier();
      grid_.when((result < results_) & (member_ < members), [&] {
        hand_on(members, [&](std::size_t i) {
          Scalar total = grid_.reload(found[i], grid_.thread());
          for (int other = members; other < before; other += members) {
            const Scalar thread = grid_.thread() + other * (terms_are_neighbours_ ? 1 : teams_);
            total = combine(reductions_[i].combine, total, grid_.reload(found[i], thread));
          }
          return total;
        });
      });
    }
    grid_.launch(groups_ * parts);
    return has_parts ? combining_kernel(kernel_, sums) : Kernel();
  }

 private:
  int choose_team() const {
    constexpr std::int64_t plenty = 1 << 16;
    const std::int64_t results = context_.estimate(results_);
    const std::int64_t terms = context_.estimate(terms_);
    if (terms_are_neighbours_)
      return power_of_two(terms / (results * terms >= 4 * plenty ? terms_at_once : 1), block_threads);
    return results >= plenty ? 1 : power_of_two(terms / terms_at_once, block_threads / power_of_two(results, warp));
  }

  /// A long float32 sum is accumulated in float64.
  DType total_dtype(const Store& store) const {
    constexpr std::int64_t short_sum = 64;
    const bool is_long = terms_.as_integer().value_or(short_sum + 1) > short_sum;
    return is_long ? codegen::total_dtype(store.combine, store.value.dtype()) : store.value.dtype();
  }

  /// Returns the locals that hold this thread's totals.
  std::vector<BufferId> take_terms(const std::vector<Scalar>& of_result, Range range) {
    std::vector<BufferId> totals;
    for (const Store& store : reductions_) {
      totals.push_back(grid_.local(total_dtype(store), 1));
      grid_.write(1, {{totals.back(), zero_, identity_of(store.combine, kernel_.pool(), total_dtype(store))}});
    }
    const auto take = [&](Scalar first, int count) {
      std::vector<Assignment> assignments;
      for (const BufferId total : totals) assignments.push_back({total, zero_, grid_.reload(total, zero_)});
      for (int turn = 0; turn < count; ++turn) {
        const std::vector<Scalar> positions = locate(kernel_, kernel_.inner, first + turn * team_, of_result);
        for (std::size_t i = 0; i < totals.size(); ++i) {
          Scalar& total = assignments[i].value;
          total = combine(reductions_[i].combine, total,
                          cast(index_replacer(positions)(reductions_[i].value), total.dtype()));
        }
        add_assignments(maps_, positions, assignments);
      }
      grid_.write(1, std::move(assignments));
    };

    Scalar rest = range.begin;
    const int stride = terms_at_once * team_;
    if (context_.estimate(terms_) >= stride && is_worth_unrolling(kernel_, context_)) {
      rest = range.end - (range.end - range.begin) % stride;
      grid_.loop({range.begin + member_, rest}, stride, [&](Scalar first) { take(first, terms_at_once); });
    }
    grid_.loop({rest + member_, range.end}, team_, [&](Scalar term) { take(term, 1); });
    return totals;
  }

  const Kernel& kernel_;
  const ScheduleContext& context_;
  Grid grid_;
  Scalar zero_;
  Scalar results_;
  Scalar terms_;
  bool terms_are_neighbours_;
  /// The number of threads for one result.
  int team_;
  /// The number of results in one block.
  int teams_;
  /// The number of blocks for one part.
  Scalar groups_;
  /// This thread's number in its team.
  Scalar member_;
  std::vector<Store> maps_;
  std::vector<Store> reductions_;
};

}  // namespace

void schedule_reduction(const Kernel& kernel, const ScheduleContext& context) {
  Reduction first(kernel, context);
  Kernel combining = first.build(first.affordable_parts());
  if (combining.stores.empty()) return;
  simplify_axes(combining);
  if (combining.inner == 0) return gpu::schedule_map(combining, context);
  Reduction(combining, context).build(kernel.pool().integer(1));
}

}  // namespace kroton::codegen::gpu
