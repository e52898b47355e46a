#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "codegen/gpu/schedules.h"
#include "codegen/ir/arithmetic.h"
#include "codegen/schedule/effort.h"
#include "graph/diagnostics.h"
#include "lower/passes/passes.h"
#include "lower/schedule/meters.h"
#include "lower/schedule/precompute_blocks.h"

namespace kroton {
namespace {

std::string extent_text(Scalar extent) { return extent.is_constant() ? std::to_string(*extent.as_integer()) : "?"; }

std::string title_of(const Kernel& kernel) {
  const auto extents_along = [&](codegen::AxisSet axes) {
    std::vector<std::string> texts;
    for (const int axis : codegen::axes_in(axes)) texts.push_back(extent_text(kernel.extents[axis]));
    return fmt::format("[{}]", join(texts));
  };
  constexpr std::array kinds{"reduce", "scatter", "product", "recurrence", "sort"};
  const char* const kind = kinds.at(static_cast<std::size_t>(kernel.kind));
  if (kernel.kind == Kernel::Kind::Scatter) return fmt::format("{} {}", kind, extents_along(kernel.all_axes()));
  if (kernel.inner == 0 && kernel.kind == Kernel::Kind::Loops) return "map " + extents_along(kernel.outer());
  return fmt::format("{} {} over {}", kind, extents_along(kernel.outer()), extents_along(kernel.inner));
}

KernelSummary summarize(std::span<const Stage> passes, int loop_depth) {
  KernelSummary summary;
  summary.loop_depth = loop_depth;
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

/// What runs the program's steps, unless it is the host.
std::string_view placement_of(const codegen::Program& program) {
  std::string_view placement;
  for (const codegen::Step& step : program.steps) {
    const auto* given = std::get_if<codegen::Command>(&step);
    const codegen::DeviceCommand* command = given != nullptr ? &program.commands[given->number] : nullptr;
    if (std::get_if<codegen::MatrixProduct>(command) != nullptr) return "cuBLAS: ";
    if (std::get_if<codegen::Convolution>(command) != nullptr) return "cuDNN: ";
    if (std::get_if<codegen::DeviceKernel>(command) != nullptr) placement = "GPU: ";
  }
  return placement;
}

/// Those that the message needs.
std::set<int> symbols_of(const CheckReport& report, codegen::ScalarPool& pool) {
  std::vector<Scalar> extents;
  for (const Extent& extent : report.failure.values) extents.push_back(extent.in(pool));
  for (const ExtentList& shape : report.operand_shapes) {
    for (const Extent& extent : shape) extents.push_back(extent.in(pool));
  }
  std::set<int> symbols(report.place.steps.begin(), report.place.steps.end());
  for (const Scalar node : codegen::nodes_of(extents)) {
    if (node.opcode() == codegen::Opcode::Symbol) symbols.insert(static_cast<int>(node.payload()));
  }
  return symbols;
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
      for (const BufferId array : stages_[i].dependencies()) last_read_[variant.buffer(array).root] = i;
    }
    find_last_writes();
    program_.effort = budget_.overall();
    if (std::ranges::any_of(stages_, [&](const Stage& stage) { return is_check_on_gpu(stage); })) add_status();
  }

  void run() {
    for (std::size_t i = 0; i < stages_.size(); i += 1 + stages_[i].passes_after) {
      const Stage& stage = stages_[i];
      if (const auto* bind = std::get_if<codegen::Bind>(&stage.work)) {
        program_.steps.emplace_back(codegen::Bind{bind->symbol, on_the_host(bind->value)});
      } else if (const auto* check = std::get_if<codegen::Check>(&stage.work)) {
        add_check(*check, stage);
      } else if (const auto* branch = std::get_if<codegen::If>(&stage.work)) {
        open(*branch, i);
      } else if (const auto* repeat = std::get_if<codegen::Repeat>(&stage.work)) {
        open(*repeat, i);
      } else if (const auto* fork = std::get_if<codegen::Fork>(&stage.work)) {
        fork_ = fork;
        open(*fork, i);
      } else if (const auto* closing = std::get_if<Closing>(&stage.work)) {
        close(closing->end);
      } else if (const auto* external = std::get_if<External>(&stage.work)) {
        const std::span<const Stage> alone(&stage, 1);
        append(steps_of({has_gpu() ? "host, there and back: call out" : "call out", stage.computes, loop_depth()},
                        alone, [&] { program_.steps.emplace_back(external->call); }));
      } else {
        const auto passes = std::span(stages_).subspan(i, 1 + stage.passes_after);
        Steps steps =
            steps_of(summarize(passes, loop_depth()), passes, [&] { schedule(passes, i + stage.passes_after); });
        stage.epoch == preparation_epoch ? precompute_blocks_.push_back(std::move(steps)) : append(std::move(steps));
      }
    }
    add_precompute_blocks(variant_, std::move(precompute_blocks_));
    give_scratch_to_parts();
    if (variant_.request.is_profiled) variant_.lowered.meters = add_meters(variant_, {});
  }

 private:
  using Steps = std::vector<codegen::Step>;

  /// An array that was a copy onto its own memory has no writer left, and changes whenever that memory does.
  void find_last_writes() {
    std::vector<std::size_t> of_roots(last_write_.size());
    std::vector<bool> is_written(last_write_.size());
    for (const BufferId leaf : variant_.leaves) is_written[leaf] = true;
    for (std::size_t i = 0; i < stages_.size(); ++i) {
      for (const codegen::Store& store : stages_[i].stores()) {
        last_write_[store.buffer] = of_roots[variant_.buffer(store.buffer).root] = i;
        is_written[store.buffer] = true;
      }
    }
    for (BufferId id = 0; id < std::ssize(last_write_); ++id) {
      if (!is_written[id]) last_write_[id] = of_roots[variant_.buffer(id).root];
    }
  }

  bool has_gpu() const { return variant_.request.target.has_gpu; }

  /// A check that later stages need not wait for stays on the GPU, so that the host can run ahead.
  bool is_check_on_gpu(const Stage& stage) const {
    return has_gpu() && std::holds_alternative<codegen::Check>(stage.work) && !stage.is_barrier;
  }

  void add_status() {
    program_.status = program_.add_buffer(DType::Int64, variant_.pool().integer(2), codegen::Buffer::Storage::Table);
    variant_.buffer(*program_.status).slot = program_.table_size++;
  }

  void add_check(const codegen::Check& check, const Stage& stage) {
    if (!is_check_on_gpu(stage)) {
      program_.steps.emplace_back(codegen::Check{on_the_host(check.holds), check.number, check.blame});
      return;
    }
    std::vector<codegen::Bind> reported{check.blame};
    for (const int symbol : symbols_of(variant_.lowered.checks[check.number], variant_.pool())) {
      if (symbol != check.blame.symbol) reported.push_back({symbol, variant_.pool().symbol(symbol)});
    }
    codegen::gpu::schedule_check(check, reported, new_context());
  }

  /// Fetches what the value reads from a GPU.
  Scalar on_the_host(Scalar value) {
    if (!has_gpu()) return value;
    const auto fetched = [&](Scalar x) {
      if (!x.accesses_buffer()) return x;
      const int symbol = variant_.symbols.add_data_dependent();
      append(steps_of({"to the host: one number", {}, loop_depth()}, {}, [&] {
        codegen::gpu::give(codegen::Fetch{x.dtype()}, {0, {x.buffer()}, {x.operand(0)}, symbol}, program_);
      }));
      const Scalar bits = variant_.pool().symbol(symbol);
      return x.dtype() == DType::Bool ? bits != 0
                                      : bitcast(cast(bits, integer_dtype(size_of(x.dtype()), true)), x.dtype());
    };
    return codegen::ScalarRewriter(fetched, [](Scalar x) { return x.reads_memory(); })(value);
  }

  codegen::ScheduleContext new_context() {
    codegen::ScheduleContext context{variant_.request.target, estimate_, program_, divisions_, program_.effort, {}};
    context.allows_winograd = variant_.request.control.is_enabled(winograd);
    context.is_in_fork = fork_ != nullptr;
    context.is_in_leaf = [this](BufferId id) {
      const codegen::Buffer& root = variant_.buffer(variant_.buffer(id).root);
      return root.storage == codegen::Buffer::Storage::Table && root.slot < std::ssize(variant_.leaves);
    };
    context.new_symbol = [this] { return variant_.symbols.add_data_dependent(); };
    return context;
  }

  /// The steps that `work` adds for one kernel, with their meters. They are not yet in the program.
  Steps steps_of(KernelSummary summary, std::span<const Stage> stages, const std::function<void()>& work) {
    Steps others = std::exchange(program_.steps, {});
    if (fork_ != nullptr) summary.title.insert(0, fmt::format("in {} parts: ", extent_text(fork_->count)));
    const auto first_scratch = static_cast<BufferId>(program_.buffers.size());
    work();
    std::vector<Variable>& owners = variant_.lowered.buffer_owners;
    owners.resize(program_.buffers.size());
    if (!summary.computes.empty()) std::fill(owners.begin() + first_scratch, owners.end(), summary.computes.back());
    summary.title.insert(0, placement_of(program_));
    for (BufferId id = first_scratch; fork_ != nullptr && id < std::ssize(program_.buffers); ++id)
      scratch_of_parts_.emplace(id, fork_);
    if (variant_.request.is_profiled)
      summary.meters = add_meters(variant_, stages, fork_ != nullptr ? fork_->count : Scalar());
    variant_.lowered.kernels.push_back(std::move(summary));
    return std::exchange(program_.steps, std::move(others));
  }

  void append(Steps steps) { std::ranges::move(steps, std::back_inserter(program_.steps)); }

  /// A block whose end is still to come.
  struct Open {
    /// The step that opens it, and the stage.
    std::size_t step;
    std::size_t stage;
    /// What has been hoisted out of it.
    Steps before{};
  };

  void open(codegen::Step step, std::size_t stage) {
    open_.push_back({program_.steps.size(), stage});
    program_.steps.push_back(std::move(step));
  }

  /// A block in which nothing is left to do is dropped.
  void close(const codegen::End& end) {
    const Open& block = open_.back();
    if (block.step + 1 == program_.steps.size()) {
      program_.steps.pop_back();
    } else {
      program_.steps.emplace_back(end);
    }
    const auto start = program_.steps.begin() + static_cast<std::ptrdiff_t>(block.step);
    program_.steps.insert(start, block.before.begin(), block.before.end());
    if (std::holds_alternative<codegen::Fork>(stages_[block.stage].work)) fork_ = nullptr;
    open_.pop_back();
  }

  /// What is kept between calls has left the arena by now, and is only read.
  void give_scratch_to_parts() {
    for (const auto& [id, fork] : scratch_of_parts_) {
      codegen::Buffer& buffer = variant_.buffer(id);
      if (buffer.storage != codegen::Buffer::Storage::Arena) continue;
      const Scalar rows = variant_.pool().symbol(fork->rows.symbol);
      buffer.count = codegen::ScalarRewriter([&, &fork = fork](Scalar x) { return x.is(rows) ? fork->max_rows : x; },
                                             [](Scalar) { return true; })(buffer.count);
      buffer.give_to_each_of(fork->count);
    }
  }

  bool is_loop(const Open& block) const { return std::holds_alternative<codegen::Repeat>(stages_[block.stage].work); }

  int loop_depth() const {
    return static_cast<int>(std::ranges::count_if(open_, [&](const Open& block) { return is_loop(block); }));
  }

  bool may_go_before_the_loop(const Kernel& kernel) const {
    if (open_.empty() || !is_loop(open_.back())) return false;
    std::vector<Scalar> expressions = kernel.expressions();
    expressions.insert(expressions.end(), kernel.extents.begin(), kernel.extents.end());
    return std::ranges::none_of(codegen::nodes_of(expressions), [&](Scalar x) {
      if (!x.accesses_buffer()) return x.opcode() == codegen::Opcode::Symbol && variant_.symbols.is_data_dependent(x);
      const ArrayInfo& array = variant_.arrays[x.buffer()];
      return array.is_state || array.is_read_behind_check || last_write_[x.buffer()] > open_.back().stage;
    });
  }

  void schedule_for_target(const Kernel& kernel, const codegen::ScheduleContext& context) const {
    (has_gpu() ? codegen::gpu::schedule : codegen::schedule)(kernel, context);
  }

  /// Into a preparation, or to just before the user's loop.
  bool hoist(const Kernel& kernel, const Stage& user, const codegen::ScheduleContext& context) {
    const bool is_cached = user.epoch != preparation_epoch && variant_.is_cached(kernel);
    if (!is_cached && !may_go_before_the_loop(kernel)) return false;
    const Stage stage{kernel};
    Steps steps = steps_of({"pack for a product", {}, is_cached ? 0 : loop_depth() - 1}, {&stage, 1},
                           [&] { schedule_for_target(kernel, context); });
    std::ranges::move(steps, std::back_inserter(is_cached ? precompute_blocks_.emplace_back() : open_.back().before));
    return true;
  }

  void schedule(std::span<const Stage> passes, std::size_t last) {
    codegen::ScheduleContext context = new_context();
    context.hoist = [&](const Kernel& kernel) { return hoist(kernel, stages_[last], context); };
    for (const Stage& pass : passes) context.effort = std::min(context.effort, budget_.of(*pass.kernel()));
    if (passes.size() == 1) {
      schedule_for_target(*passes.front().kernel(), context);
      return;
    }
    std::vector<Kernel> kernels;
    std::vector<BufferId> internal;
    for (const Stage& pass : passes) {
      kernels.push_back(*pass.kernel());
      for (const codegen::Store& store : pass.stores()) {
        const codegen::Buffer& buffer = variant_.buffer(store.buffer);
        const bool is_plain_temporary =
            buffer.root == store.buffer && buffer.storage != codegen::Buffer::Storage::Table;
        if (is_plain_temporary && fork_ == nullptr && last_read_[store.buffer] <= last)
          internal.push_back(store.buffer);
      }
    }
    codegen::schedule_by_rows(std::move(kernels), internal, context);
  }

  StagedVariant& variant_;
  codegen::Program& program_;
  std::vector<Stage> stages_;
  /// By each home buffer, a stage's number.
  std::vector<std::size_t> last_read_;
  /// By each array, the same.
  std::vector<std::size_t> last_write_;
  std::vector<Steps> precompute_blocks_;
  codegen::Estimator estimate_ = variant_.estimator();
  codegen::EffortBudget budget_{kernels_of(stages_), estimate_};
  codegen::Divisions divisions_;
  std::vector<Open> open_;
  /// The one that is open, if any.
  const codegen::Fork* fork_ = nullptr;
  std::map<BufferId, const codegen::Fork*> scratch_of_parts_;
};

}  // namespace

void schedule_stages(StagedVariant& variant) { StageScheduler(variant).run(); }

}  // namespace kroton
