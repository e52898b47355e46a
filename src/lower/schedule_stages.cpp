#include <algorithm>
#include <utility>

#include "codegen/ir/arithmetic.h"
#include "codegen/schedule/effort.h"
#include "graph/diagnostics.h"
#include "lower/meters.h"
#include "lower/passes.h"

namespace kroton {
namespace {

std::string title_of(const Kernel& kernel) {
  const auto extents_along = [&](codegen::AxisSet axes) {
    std::vector<std::string> texts;
    for (const int axis : codegen::axes_in(axes)) {
      const auto extent = kernel.extents[axis].as_integer();
      texts.push_back(extent ? std::to_string(*extent) : "?");
    }
    return fmt::format("[{}]", join(texts));
  };
  constexpr std::array kinds{"reduce", "scatter", "product", "recurrence", "sort"};
  const char* const kind = kinds.at(static_cast<std::size_t>(kernel.kind));
  if (kernel.kind == Kernel::Kind::Scatter) return fmt::format("{} {}", kind, extents_along(kernel.all_axes()));
  if (kernel.inner == 0 && kernel.kind == Kernel::Kind::Loops) return "map " + extents_along(kernel.outer());
  return fmt::format("{} {} over {}", kind, extents_along(kernel.outer()), extents_along(kernel.inner));
}

KernelSummary summarize(std::span<const Stage> passes) {
  KernelSummary summary;
  std::vector<std::string> titles;
  VariableSet listed;
  for (const Stage& pass : passes) {
    titles.push_back(title_of(*pass.kernel()));
    std::ranges::copy_if(pass.computes, std::back_inserter(summary.computes),
                         [&](const Variable& variable) { return listed.insert(variable).second; });
  }
  summary.title = (passes.size() > 1 ? "by rows: " : "") + join(titles, "; ");
  return summary;
}

std::vector<const Kernel*> kernels_of(std::span<const Stage> stages) {
  std::vector<const Kernel*> kernels;
  for (const Stage& stage : stages) {
    if (stage.kernel() != nullptr) kernels.push_back(stage.kernel());
  }
  return kernels;
}

class StageScheduler {
 public:
  explicit StageScheduler(StagedVariant& variant)
      : variant_(variant),
        program_(variant.lowered.program),
        stages_(std::exchange(variant.stages, {})),
        last_read_(variant.arrays.size()),
        last_write_(variant.arrays.size()) {
    for (std::size_t i = 0; i < stages_.size(); ++i) {
      for (const BufferId array : stages_[i].dependencies()) last_read_[variant.buffer(array).home] = i;
      for (const codegen::Store& store : stages_[i].stores()) last_write_[store.buffer] = i;
    }
    program_.effort = budget_.overall();
  }

  void run() {
    for (std::size_t i = 0; i < stages_.size(); i += 1 + stages_[i].passes_after) {
      const Stage& stage = stages_[i];
      if (stage.epoch != preparation_epoch && i > 0 && stages_[i - 1].epoch == preparation_epoch)
        preparation_ = std::exchange(program_.steps, {});
      first_step_ = program_.steps.size();
      if (const auto* bind = std::get_if<codegen::Bind>(&stage.work)) {
        program_.steps.emplace_back(*bind);
      } else if (const auto* check = std::get_if<codegen::Check>(&stage.work)) {
        program_.steps.emplace_back(*check);
      } else if (const auto* branch = std::get_if<codegen::If>(&stage.work)) {
        open(*branch);
      } else if (const auto* repeat = std::get_if<codegen::Repeat>(&stage.work)) {
        loop_starts_.emplace(repeat->symbol, i + 1);
        open(*repeat);
      } else if (const auto* closing = std::get_if<Closing>(&stage.work)) {
        close(closing->end);
      } else if (const auto* external = std::get_if<External>(&stage.work)) {
        program_.steps.emplace_back(external->call);
        variant_.lowered.kernels.push_back({"call out", stage.computes, loop_depth()});
      } else {
        schedule(std::span(stages_).subspan(i, 1 + stage.passes_after), i + stage.passes_after);
      }
      if (variant_.request.is_profiled && (stage.kernel() != nullptr || std::holds_alternative<External>(stage.work))) {
        variant_.lowered.kernels.back().meters =
            add_meters(variant_, first_step_, std::span(stages_).subspan(i, 1 + stage.passes_after));
      }
    }
    if (!preparation_.empty()) add_preparation();
    if (variant_.request.is_profiled) variant_.lowered.meters = add_meters(variant_, 0, {});
  }

 private:
  void add_preparation() {
    variant_.lowered.stale_symbol = variant_.symbols.add_late();
    preparation_.insert(preparation_.begin(), codegen::If{variant_.pool().symbol(*variant_.lowered.stale_symbol) != 0});
    preparation_.emplace_back(codegen::End());
    program_.steps.insert(program_.steps.begin(), preparation_.begin(), preparation_.end());
  }

  void open(codegen::Step step) {
    open_.push_back(program_.steps.size());
    program_.steps.push_back(std::move(step));
  }

  /// A block in which nothing is left to do is dropped.
  void close(const codegen::End& end) {
    if (open_.back() + 1 == program_.steps.size()) {
      program_.steps.pop_back();
    } else {
      program_.steps.emplace_back(end);
    }
    open_.pop_back();
  }

  /// Into the preparation, or to just before the user's loop.
  bool hoist(const Kernel& kernel, const Stage& user, const codegen::ScheduleContext& context) {
    const auto scheduled = [&] {
      std::vector<codegen::Step> others = std::exchange(program_.steps, {});
      codegen::schedule(kernel, context);
      return std::exchange(program_.steps, std::move(others));
    };
    if (user.epoch == preparation_epoch) return false;
    if (variant_.depends_only_on(kernel, [&](BufferId id) { return variant_.arrays[id].is_steady; })) {
      std::ranges::move(scheduled(), std::back_inserter(preparation_));
      return true;
    }
    if (open_.empty() || !std::holds_alternative<codegen::Repeat>(program_.steps[open_.back()])) return false;
    const auto is_finished = [&](BufferId id) {
      return !variant_.arrays[id].is_state && last_write_[id] < loop_starts_.at(user.loop);
    };
    if (!variant_.depends_only_on(kernel, is_finished)) return false;
    const std::vector<codegen::Step> steps = scheduled();
    program_.steps.insert(program_.steps.begin() + static_cast<std::ptrdiff_t>(open_.back()), steps.begin(),
                          steps.end());
    open_.back() += steps.size();
    first_step_ += steps.size();
    return true;
  }

  int loop_depth() const {
    const auto is_loop = [&](std::size_t step) {
      return std::holds_alternative<codegen::Repeat>(program_.steps[step]);
    };
    return static_cast<int>(std::ranges::count_if(open_, is_loop));
  }

  void schedule(std::span<const Stage> passes, std::size_t last) {
    variant_.lowered.kernels.emplace_back(summarize(passes)).loop_depth = loop_depth();
    codegen::ScheduleContext context{variant_.request.target, estimate_, program_, divisions_, program_.effort, {}};
    context.hoist = [&](const Kernel& kernel) { return hoist(kernel, stages_[last], context); };
    for (const Stage& pass : passes) context.effort = std::min(context.effort, budget_.of(*pass.kernel()));
    if (passes.size() == 1) {
      codegen::schedule(*passes.front().kernel(), context);
      return;
    }
    std::vector<Kernel> kernels;
    std::vector<BufferId> internal;
    for (const Stage& pass : passes) {
      kernels.push_back(*pass.kernel());
      for (const codegen::Store& store : pass.stores()) {
        const codegen::Buffer& buffer = variant_.buffer(store.buffer);
        const bool is_plain_temporary =
            buffer.home == store.buffer && buffer.storage != codegen::Buffer::Storage::Table;
        if (is_plain_temporary && last_read_[store.buffer] <= last) internal.push_back(store.buffer);
      }
    }
    codegen::schedule_by_rows(std::move(kernels), internal, context);
  }

  StagedVariant& variant_;
  codegen::Program& program_;
  std::vector<Stage> stages_;
  /// By each home buffer, a stage's number.
  std::vector<std::size_t> last_read_;
  /// By each array, and by each loop's symbol, a stage's number.
  std::vector<std::size_t> last_write_;
  std::unordered_map<int, std::size_t> loop_starts_;
  std::vector<codegen::Step> preparation_;
  /// Of the kernel at hand.
  std::size_t first_step_ = 0;
  codegen::Estimator estimate_ = variant_.estimator();
  codegen::EffortBudget budget_{kernels_of(stages_), estimate_};
  codegen::Divisions divisions_;
  /// The steps that have opened the blocks at hand.
  std::vector<std::size_t> open_;
};

}  // namespace

void schedule_stages(StagedVariant& variant) { StageScheduler(variant).run(); }

}  // namespace kroton
