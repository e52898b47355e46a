// Unrolling of small axes. Geometry, dynamics and their derivatives are made of 3-vectors and small matrices, whose ops
// would each be a kernel that hardly fills a vector. This pass spells a group of such kernels out in scalars, as one
// kernel. If the group has a batch, the vectors of that kernel run along the batch.

#include <algorithm>
#include <list>
#include <set>
#include <utility>

#include "codegen/schedule/cost.h"
#include "lower/passes/passes.h"
#include "lower/passes/unrolled_arrays.h"

namespace kroton {
namespace {

using codegen::instructions_per_cycle;
using codegen::Store;

constexpr std::int64_t max_extent = 32;
constexpr std::int64_t max_points = 4096;
constexpr std::int64_t max_points_without_constants = 200;
constexpr std::int64_t max_terms = 32;
/// These bound the size of the code: of one kernel, and of all that the pass tries in one variant.
constexpr std::size_t max_nodes_in_group = 20'000;
constexpr std::size_t max_nodes_in_variant = 60'000;
/// Each is put together lane by lane, and LLVM takes about a second for twice as many.
constexpr std::ptrdiff_t max_loads_along_rows = 256;
/// How many other stages a group looks past for its next member.
constexpr int max_gap = 32;

/// A small kernel's result reaches the next kernel through memory, often in vectors of another width.
constexpr double cycles_per_kernel = 10;
/// The cost model is rough, so a group's kernel must promise a clear gain.
constexpr double max_share_of_cycles = 0.8;
/// A gain of less than this share of the call is not worth any more time to compile.
constexpr double min_share_of_call = 0.03;

struct Candidate {
  Stage stage;
  /// It has been in a group that did not pay.
  bool was_tried = false;
};
using Candidates = std::list<Candidate>;

/// What the groups of a variant have in common.
struct GroupContext {
  /// By array: the stages and results that read it, and the stages that write it.
  std::vector<int> readers;
  std::vector<int> writers;
  std::map<BufferId, KnownConstants> constants{};
  std::size_t nodes_tried = 0;

  void count(const Stage& stage, int times) {
    for (const BufferId array : stage.reads()) readers[array] += times;
    for (const BufferId array : stage.writes()) writers[array] += times;
  }
};

/// How much a run of stages matters to the whole call.
struct Stake {
  /// If not, only the stages that compute constants are tried.
  bool is_worth_trying;
  double cycles_worth_more_code;
};

/// The emitter joins the stores of adjacent elements, if they follow each other.
std::vector<Store> in_memory_order(const Elements& elements) {
  std::vector<Store> stores;
  for (const auto& [key, element] : elements) stores.push_back(element);
  std::ranges::sort(stores, {}, [](const Store& store) {
    const Scalar offset = store.offset;
    const bool is_sum = offset.opcode() == codegen::Opcode::Add && offset.operand(1).is_constant();
    const Scalar constant = is_sum ? offset.operand(1) : offset.is_constant() ? offset : offset.like(0);
    return std::pair((offset - constant).id(), constant.as_integer());
  });
  return stores;
}

/// A kernel whose axes are all small, but for at most one axis of rows.
struct Unrollable {
  std::optional<int> row_axis;
  /// Along the small axes.
  std::int64_t points;
};

std::optional<Unrollable> as_unrollable(StagedVariant& variant, const Stage& stage) {
  const Kernel* const kernel = stage.kernel();
  const auto must_stay = [&](BufferId id) { return variant.arrays[id].is_state || variant.arrays[id].is_cached; };
  if (kernel == nullptr || kernel->kind == Kernel::Kind::Recurrence || kernel->kind == Kernel::Kind::Sort ||
      std::ranges::any_of(stage.writes(), must_stay))
    return std::nullopt;
  codegen::AxisSet small = 0;
  std::int64_t points = 1;
  for (int axis = 0; axis < kernel->rank() && points <= max_points; ++axis) {
    const std::int64_t extent = kernel->extents[axis].as_integer().value_or(max_extent + 1);
    if (extent == 0) return std::nullopt;
    if (extent > max_extent) continue;
    small |= codegen::axis_bit(axis);
    points *= extent;
  }
  const std::vector<int> long_axes = codegen::axes_in(kernel->all_axes() & ~small);
  if (points > max_points || long_axes.size() > 1 || (kernel->inner & ~small) != 0 ||
      kernel->count(kernel->inner).as_integer() > max_terms)
    return std::nullopt;
  return Unrollable{long_axes.empty() ? std::nullopt : std::optional(long_axes.front()), points};
}

double cycles_of(StagedVariant& variant, const Kernel& kernel) {
  const codegen::Target& target = variant.options.target;
  const auto points = static_cast<double>(variant.symbols.estimate(kernel.count(kernel.all_axes())));
  const double traffic = codegen::PointCost(kernel, target).streamed_bytes * codegen::cycles_per_cached_byte * points;
  double uniform_instructions = 0;
  for (const Scalar node : codegen::nodes_of(kernel.expressions()))
    uniform_instructions += node.axes() == 0 && node.reads_memory() ? codegen::cost_of(node) : 0;
  return cycles_per_kernel + codegen::likely_cycles(kernel, target, variant.estimator()) + traffic +
         uniform_instructions / instructions_per_cycle;
}

std::size_t code_size(const Kernel& kernel) {
  constexpr std::size_t per_loop = 10;
  return codegen::nodes_of(kernel.expressions()).size() + kernel.stores.size() + per_loop * kernel.rank();
}

std::ptrdiff_t loads_along_rows(const Kernel& kernel) {
  return std::ranges::count_if(codegen::accesses_of(kernel.expressions()),
                               [](Scalar load) { return load.axes() != 0; });
}

/// The members of a group, and the other stages that lie among them.
class Group {
 public:
  Group(StagedVariant& variant, GroupContext& context, Stake stake)
      : variant_(variant), context_(context), stake_(stake), unrolled_(variant, context.constants) {}

  /// Returns whether it has become a member.
  bool take(Candidates::iterator next) {
    const std::vector<BufferId> reads = next->stage.reads();
    const bool must_wait = std::ranges::any_of(reads, [&](BufferId array) { return written_after_.contains(array); });
    if (!must_wait && !next->was_tried && try_to_unroll(next->stage)) {
      members_.push_back(next);
      return true;
    }
    // A stage that can fail or is seen from outside keeps its place among the other such stages.
    const bool keeps_order = next->stage.kernel() == nullptr && std::ranges::any_of(after_, [](auto earlier) {
                               return earlier->stage.kernel() == nullptr;
                             });
    const auto is_unrolled = [&](BufferId array) { return unrolled_.arrays().contains(array); };
    if (must_wait || keeps_order || std::ranges::any_of(reads, is_unrolled)) {
      after_.push_back(next);
      for (const BufferId array : next->stage.writes()) written_after_.insert(array);
    }
    return false;
  }

  /// Replaces the members if that pays. The new kernels go before `end`, and then the stages that need their results.
  void finish(Candidates& stages, Candidates::iterator end) {
    context_.nodes_tried += unrolled_.node_count();
    note_constants();
    for (const auto member : members_) context_.count(member->stage, -1);
    StageList kernels = needed_kernels();
    if (!pays(kernels)) {
      for (const auto member : members_) {
        context_.count(member->stage, 1);
        member->was_tried = true;
      }
      return;
    }
    for (Stage& stage : kernels) {
      for (const Store& store : stage.stores()) variant_.arrays[store.buffer].is_pieced = true;
      inherit_from_members(stage);
      context_.count(stage, 1);
      stages.insert(end, {std::move(stage), true});
    }
    for (const auto later : after_) stages.splice(end, stages, later);
    for (const auto member : members_) stages.erase(member);
  }

 private:
  bool try_to_unroll(const Stage& stage) {
    const std::optional<Unrollable> form = as_unrollable(variant_, stage);
    if (!form || unrolled_.node_count() >= max_nodes_in_group) return false;
    const Kernel& kernel = *stage.kernel();
    if (form->row_axis && rows_.defined() && !kernel.extents[*form->row_axis].is(rows_)) return false;
    const auto is_constant = [&](BufferId array) {
      return variant_.arrays[array].constant != nullptr || context_.constants.contains(array) ||
             unrolled_.arrays().contains(array);
    };
    const std::vector<BufferId> reads = stage.reads();
    if (!stake_.is_worth_trying && !std::ranges::all_of(reads, is_constant)) return false;
    // Even trying a large kernel takes long, and nothing in it will fold unless constants reach it. A fill of
    // the margins of a larger array is no such source.
    const bool may_fold =
        reads.empty() ? context_.writers[kernel.stores.front().buffer] == 1 : std::ranges::any_of(reads, is_constant);
    if (form->points > max_points_without_constants && !may_fold) return false;

    const double cycles = cycles_of(variant_, kernel);
    if (!unrolled_.try_add(kernel, form->row_axis, max_instructions(kernel, *form, cycles))) return false;
    if (form->row_axis) rows_ = kernel.extents[*form->row_axis];
    has_small_axes_ = has_small_axes_ || form->points > 1;
    members_cycles_ += cycles;
    members_size_ += code_size(kernel);
    return true;
  }

  double max_instructions(const Kernel& kernel, const Unrollable& form, double cycles) const {
    // Without a batch, scalars compete with the kernel's own vectors.
    if (!form.row_axis) return 2 * cycles * instructions_per_cycle;
    // With one, much code pays only if much of the work folds away.
    constexpr double always_affordable = 400;
    const double dense =
        static_cast<double>(form.points) * codegen::PointCost(kernel, variant_.options.target).instructions;
    return std::max(always_affordable, dense / 3);
  }

  bool pays(const StageList& kernels) {
    double cycles = 0;
    std::size_t size = 0;
    for (const Stage& stage : kernels) {
      cycles += cycles_of(variant_, *stage.kernel());
      size += code_size(*stage.kernel());
      if (loads_along_rows(*stage.kernel()) > max_loads_along_rows) return false;
    }
    return has_small_axes_ && members_.size() > kernels.size() && cycles <= max_share_of_cycles * members_cycles_ &&
           (size <= members_size_ || members_cycles_ - cycles >= stake_.cycles_worth_more_code);
  }

  /// They let other groups fold, such as those in a loop that a basis has been hoisted out of.
  void note_constants() {
    std::map<BufferId, int> writers;
    for (const auto member : members_) {
      for (const BufferId array : member->stage.writes()) ++writers[array];
    }
    for (const auto& [array, elements] : unrolled_.arrays()) {
      if (writers[array] != context_.writers[array]) continue;
      for (const auto& [key, element] : elements) {
        if (!element.value.is_constant()) continue;
        context_.constants[array].rows = rows_;
        context_.constants[array].elements.emplace(key, element);
      }
    }
  }

  /// At most one for the arrays that have no rows, and one for those that have.
  StageList needed_kernels() const {
    std::array kernels{Kernel{}, Kernel{.extents = {rows_}}};
    for (const auto& [array, elements] : unrolled_.arrays()) {
      if (context_.readers[array] == 0) continue;
      for (const Store& element : in_memory_order(elements))
        kernels.at(element.offset.axes() != 0 ? 1 : 0).stores.push_back(element);
    }
    StageList stages;
    for (Kernel& kernel : kernels) {
      if (!kernel.stores.empty()) stages.push_back({std::move(kernel)});
    }
    return stages;
  }

  void inherit_from_members(Stage& stage) const {
    int last_check = -1;
    for (const auto member : members_) {
      stage.computes.insert(stage.computes.end(), member->stage.computes.begin(), member->stage.computes.end());
      for (const auto& [array, check] : member->stage.checked_reads) last_check = std::max(last_check, check);
    }
    for (const BufferId array : last_check >= 0 ? stage.reads() : std::vector<BufferId>())
      stage.add_checked_read(array, last_check);
  }

  StagedVariant& variant_;
  GroupContext& context_;
  Stake stake_;
  UnrolledArrays unrolled_;
  std::vector<Candidates::iterator> members_;
  std::vector<Candidates::iterator> after_;
  std::set<BufferId> written_after_;
  Scalar rows_;
  bool has_small_axes_ = false;
  double members_cycles_ = 0;
  std::size_t members_size_ = 0;
};

/// 1 for no loop.
double likely_steps(StagedVariant& variant, const LoopBlock* loop) {
  constexpr std::int64_t usual_steps_to_stop = 100;
  const std::int64_t steps = loop != nullptr ? variant.symbols.estimate(loop->steps.count) : 1;
  return static_cast<double>(loop != nullptr && loop->stop.defined() ? std::min(steps, usual_steps_to_stop) : steps);
}

double cycles_of(StagedVariant& variant, const StageList& list) {
  double cycles = 0;
  for (const Stage& stage : list) {
    if (stage.kernel() != nullptr) cycles += cycles_of(variant, *stage.kernel());
    for (const StageList* child : stage.children())
      cycles += likely_steps(variant, stage.as<LoopBlock>()) * cycles_of(variant, *child);
  }
  return cycles;
}

/// `notable_cycles` is the least gain in one pass through the run that the whole call would notice.
StageList unroll_run(StagedVariant& variant, GroupContext& context, StageList run, double notable_cycles) {
  Candidates stages;
  double cycles = 0;
  for (Stage& stage : run) {
    if (as_unrollable(variant, stage)) cycles += cycles_of(variant, *stage.kernel());
    stages.push_back({std::move(stage)});
  }
  StageList done;
  while (!stages.empty()) {
    Group group(variant, context, {cycles >= notable_cycles, notable_cycles});
    if (context.nodes_tried >= max_nodes_in_variant || !group.take(stages.begin())) {
      done.push_back(std::move(stages.front().stage));
      stages.pop_front();
      continue;
    }
    auto end = std::next(stages.begin());
    for (int gap = 0; end != stages.end() && gap < max_gap; ++end) gap = group.take(end) ? 0 : gap + 1;
    group.finish(stages, end);
  }
  return done;
}

}  // namespace

void unroll_small_axes(StagedVariant& variant) {
  if (variant.options.target.has_gpu) return;
  GroupContext context{std::vector<int>(variant.arrays.size()), std::vector<int>(variant.arrays.size())};
  for (const StagedResult& result : variant.results) ++context.readers[result.array];
  variant.for_each_stage([&](const Stage& stage) { context.count(stage, 1); });
  const double notable_cycles = min_share_of_call * cycles_of(variant, variant.body);
  variant.rewrite_runs([&](StageList run, StagedVariant::Loops loops) {
    double repeats = 1;
    for (const LoopBlock* loop : loops) repeats *= likely_steps(variant, loop);
    return unroll_run(variant, context, std::move(run), notable_cycles / repeats);
  });
  variant.remove_dead_stores();
}

}  // namespace kroton
