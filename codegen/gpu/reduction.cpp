// Reductions on a GPU. A block takes a few results, and each result gets a team of threads that take turns at its
// terms. The team then combines its threads' totals in shared memory. If that would leave most of the GPU idle, several
// blocks each take a part of the terms, and a second kernel combines the partial sums.

#include <algorithm>

#include "codegen/gpu/schedules.h"
#include "codegen/schedule/partial_sums.h"

namespace kroton::codegen::gpu {
namespace {

constexpr std::int64_t blocks_wanted = 1024;
constexpr std::int64_t min_terms_per_part = 16;

/// Combines the values as a balanced tree, so that few operations wait for each other.
Scalar combine_all(Combine how, std::span<const Scalar> values) {
  if (values.size() == 1) return values.front();
  const std::size_t half = values.size() / 2;
  return combine(how, combine_all(how, values.first(half)), combine_all(how, values.subspan(half)));
}

/// Whether neighbouring threads should take neighbouring terms, and not neighbouring results. Each load that jumps
/// through memory from thread to thread counts against a choice.
bool are_terms_neighbours(const Kernel& kernel) {
  if (kernel.outer() == 0 || kernel.inner == 0) return kernel.outer() == 0;
  const std::vector<Scalar> loads = accesses_of(kernel.expressions());
  const auto jumps_along = [&](AxisSet axes) {
    return std::ranges::count_if(loads, [&](Scalar load) {
      return (load.axes() & kernel.inner) != 0 && !is_contiguous(unguarded(load.operand(0)), axes_in(axes).back());
    });
  };
  // The windows of neighbouring results lie in the same cache lines, even if they are a few elements apart.
  const bool is_window =
      std::ranges::all_of(
          loads, [&](Scalar load) { return is_near(unguarded(load.operand(0)), axes_in(kernel.outer()).back()); }) &&
      kernel.extents[axes_in(kernel.inner).back()].as_integer().value_or(warp) <= warp / 4;
  const auto [by_terms, by_results] = std::pair(jumps_along(kernel.inner), jumps_along(kernel.outer()));
  if (by_terms != by_results && !is_window) return by_terms < by_results;
  return !is_window && kernel.kind == Kernel::Kind::Loops && contains(kernel.inner, kernel.rank() - 1);
}

class Reduction {
 public:
  Reduction(const Kernel& kernel, const ScheduleContext& context)
      : kernel_(kernel),
        context_(context),
        zero_(kernel.pool().integer(0)),
        results_(kernel.count(kernel.outer())),
        terms_(kernel.count(kernel.inner)),
        are_terms_neighbours_(are_terms_neighbours(kernel)),
        team_(choose_team()),
        teams_(power_of_two(results_.as_integer().value_or(context.block_threads), context.block_threads / team_)),
        grid_(kernel.pool(), context, team_ * teams_),
        groups_(ceil_div(results_, teams_)) {
    if (kernel.kind == Kernel::Kind::Product) {
      reductions_.push_back({0, zero_, kernel.term, Combine::Add});
      return;
    }
    std::ranges::partition_copy(kernel.stores, std::back_inserter(maps_), std::back_inserter(reductions_),
                                [](const Store& store) { return store.combine == Combine::Assign; });
  }

  Scalar affordable_parts() const {
    if (context_.is_in_fork || kernel_.kind == Kernel::Kind::Product) return zero_.like(1);
    const Scalar terms_per_thread = terms_ / team_;
    const Scalar parts = min(terms_per_thread / min_terms_per_part, blocks_wanted / max(groups_, 1));
    // Fewer parts would not make up for the second launch.
    return select(parts >= 4, parts, 1);
  }

  /// Returns the kernel that combines the parts. That kernel has no stores if there is only one part.
  Kernel build(Scalar parts) {
    if (parts.as_integer() != 1) {
      part_ = grid_.task() / max(groups_, 1);
      for (const Store& store : reductions_)
        sums_.emplace_back(context_.program, store.combine, total_dtype(store), results_, parts);
    }
    const Scalar thread = grid_.thread();
    const Scalar member = are_terms_neighbours_ ? thread & (team_ - 1) : thread / teams_;
    const Scalar team = are_terms_neighbours_ ? thread / team_ : thread & (teams_ - 1);
    for (const Store& store : team_ > 1 ? reductions_ : std::vector<Store>())
      found_.push_back(grid_.shared(total_dtype(store), std::int64_t{team_} * teams_));
    grid_.when(result_of(team) < results_, [&] {
      const std::vector<Scalar> totals =
          take_terms(locate(kernel_, kernel_.outer(), result_of(team)), member, even_part(terms_, parts, part_));
      hand_on(totals, team_, team, member * teams_ + team);
    });
    for (int members = team_; members > 1;) members = combine_members(members);
    grid_.launch(groups_ * parts);
    return sums_.empty() ? Kernel() : combining_kernel(kernel_, sums_);
  }

 private:
  int choose_team() const {
    const int threads = context_.block_threads;
    const std::int64_t results = context_.estimate(results_);
    const std::int64_t terms = context_.estimate(terms_);
    // A fork's part has one block. Otherwise this many threads keep the whole GPU busy.
    const std::int64_t all_threads = context_.is_in_fork ? threads : 1 << 17;
    const int to_be_busy = power_of_two(all_threads / power_of_two(results, 1 << 20), threads);
    constexpr int min_terms = 4;
    const int most = power_of_two(terms / min_terms, threads);
    // A warp should read whole cache lines: along the terms of a result, or else across the results.
    if (are_terms_neighbours_) return std::min(std::max(to_be_busy, context_.is_in_fork ? warp / 4 : warp), most);
    return std::min({to_be_busy, most, threads / power_of_two(results, warp)});
  }

  /// A long float32 sum is accumulated in float64.
  DType total_dtype(const Store& store) const {
    const std::int64_t short_sum = kernel_.kind == Kernel::Kind::Product ? max_terms_per_total : 64;
    const bool is_long = terms_.as_integer().value_or(short_sum + 1) > short_sum;
    return is_long ? codegen::total_dtype(store.combine, store.value.dtype()) : store.value.dtype();
  }

  Scalar result_of(Scalar team) const { return (grid_.task() - part_ * groups_) * teams_ + team; }

  /// Stores the results if only one member of the team is left. Otherwise it stores the totals in shared memory.
  void hand_on(const std::vector<Scalar>& totals, int members, Scalar team, Scalar place) {
    const std::vector<Scalar> positions = locate(kernel_, kernel_.outer(), result_of(team));
    if (members == 1 && kernel_.kind == Kernel::Kind::Product) {
      Kernel storing{.stores = kernel_.stores};
      storing.transform_expressions(index_replacer(positions));
      storing.transform_expressions(carried_replacer(cast(totals.front(), kernel_.term.dtype())));
      return grid_.write(1, assignments_at(storing.stores, {}));
    }
    std::vector<Assignment> assignments;
    for (std::size_t i = 0; i < totals.size(); ++i) {
      if (members > 1) {
        assignments.push_back({found_[i], place, totals[i]});
      } else if (!sums_.empty()) {
        assignments.push_back({sums_[i].buffer(), sums_[i].offset(part_, result_of(team)), totals[i]});
      } else {
        assignments.push_back({reductions_[i].buffer, index_replacer(positions)(reductions_[i].offset), totals[i]});
      }
    }
    grid_.write(1, std::move(assignments));
  }

  /// One round in which the block's first threads combine the totals of this many members of each team. Returns how
  /// many totals each team has left.
  int combine_members(int members) {
    const int left = members <= 16 ? 1 : std::max(members / 16, 4);
    const Scalar team = grid_.thread() & (teams_ - 1);
    grid_.barrier();
    grid_.when((grid_.thread() < left * teams_) & (result_of(team) < results_), [&] {
      std::vector<Scalar> totals;
      for (std::size_t i = 0; i < found_.size(); ++i) {
        std::vector<Scalar> values;
        for (int other = 0; other < members; other += left)
          values.push_back(grid_.reload(found_[i], grid_.thread() + other * teams_));
        totals.push_back(combine_all(reductions_[i].combine, values));
      }
      hand_on(totals, left, team, grid_.thread());
    });
    return left;
  }

  /// How many terms a thread takes in one step of its loop.
  int terms_at_once() const {
    // A short sum, such as a window's, becomes straight code in which the terms' positions are constants.
    constexpr std::int64_t max_straight = 32;
    const int usual = points_at_once(kernel_, context_);
    const std::int64_t own = (context_.estimate(terms_) - 1) / team_ + 1;
    const bool is_straight = terms_.is_constant() && own <= std::min<std::int64_t>(max_straight, 4 * usual);
    return static_cast<int>(is_straight ? own : std::min<std::int64_t>(own, usual));
  }

  /// Returns this thread's totals.
  std::vector<Scalar> take_terms(const std::vector<Scalar>& of_result, Scalar member, Range range) {
    std::vector<Scalar> totals;
    for (const Store& store : reductions_) {
      totals.push_back(grid_.reload(grid_.local(total_dtype(store), 1), zero_));
      grid_.write(1, {{totals.back().buffer(), zero_, identity_of(store.combine, kernel_.pool(), total_dtype(store))}});
    }
    const int turns = terms_at_once();
    const Scalar count = range.end - range.begin;
    const Scalar yes = kernel_.pool().constant(DType::Bool, true);
    const auto take = [&](Scalar first) {
      std::vector<Grid::Guarded> writes{{yes, {}}};
      std::vector<std::vector<Scalar>> values(totals.size());
      for (int turn = 0; turn < turns; ++turn) {
        const Scalar last_step = (count - 1) % (turns * team_) + 1;
        const bool is_sure = turn == 0 || (last_step >= (turn + 1) * team_).as_integer() == 1;
        const Scalar exists = is_sure ? yes : first + turn * team_ < range.end;
        const std::vector<Scalar> positions =
            locate(kernel_, kernel_.inner, select(exists, first + turn * team_, first), of_result);
        for (std::size_t i = 0; i < totals.size(); ++i) {
          const Store& store = reductions_[i];
          values[i].push_back(select(exists, index_replacer(positions)(store.value),
                                     identity_of(store.combine, kernel_.pool(), store.value.dtype())));
        }
        writes.push_back({exists, assignments_at(maps_, positions)});
      }
      for (std::size_t i = 0; i < totals.size(); ++i)
        writes.front().assignments.push_back(
            {totals[i].buffer(), zero_, combined(reductions_[i].combine, totals[i], values[i])});
      grid_.write_guarded(std::move(writes));
    };
    if (team_ == 1 && count.as_integer() == turns) {
      take(range.begin);
    } else {
      grid_.loop({range.begin + member, range.end}, std::int64_t{turns} * team_, take);
    }
    return totals;
  }

  /// Few GPUs are quick at float64, so a wider total takes one step's values as a single term.
  static Scalar combined(Combine how, Scalar total, const std::vector<Scalar>& values) {
    const bool is_wider = total.dtype() != values.front().dtype();
    Scalar own = is_wider ? values.front() : total;
    for (const Scalar value : std::span(values).subspan(is_wider ? 1 : 0)) own = combine(how, own, value);
    return is_wider ? combine(how, total, cast(own, total.dtype())) : own;
  }

  const Kernel& kernel_;
  const ScheduleContext& context_;
  Scalar zero_;
  Scalar results_;
  Scalar terms_;
  bool are_terms_neighbours_;
  /// The number of threads for one result.
  int team_;
  /// The number of results in one block.
  int teams_;
  Grid grid_;
  /// The number of blocks for one part.
  Scalar groups_;
  Scalar part_ = zero_;
  std::vector<Store> maps_;
  std::vector<Store> reductions_;
  /// For each reduction: its partial sums, if there are several parts, and its members' totals in shared memory.
  std::vector<PartialSums> sums_;
  std::vector<BufferId> found_;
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
