// Scheduling. The pass walks the stages, and has the target's schedules turn each kernel into program steps. Each block
// becomes an opening step, its body and an `End`. A schedule may ask for some of its work, such as packing a matrix, to
// be hoisted.

#include <algorithm>
#include <set>
#include <utility>

#include "codegen/cpu/rows.h"
#include "codegen/cpu/schedules.h"
#include "codegen/gpu/merging.h"
#include "codegen/gpu/schedules.h"
#include "codegen/linalg/algorithms.h"
#include "codegen/schedule/effort.h"
#include "codegen/schedule/partial_sums.h"
#include "graph/diagnostics.h"
#include "lower/analysis/lifetimes.h"
#include "lower/schedule/meters.h"
#include "lower/schedule/precompute_blocks.h"
#include "lower/schedule/schedule.h"
#include "lower/schedule/summaries.h"

namespace kroton {
namespace {

/// The symbols that the check's message needs.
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

std::vector<const Kernel*> kernels_of(StagedVariant& variant) {
  std::vector<const Kernel*> kernels;
  variant.for_each_stage([&](const Stage& stage) {
    if (stage.kernel() != nullptr) kernels.push_back(stage.kernel());
  });
  return kernels;
}

int count_procedures(StagedVariant& variant) {
  int count = 0;
  variant.for_each_stage([&](const Stage& stage) { count += stage.as<Procedure>() != nullptr ? 1 : 0; });
  return count;
}

class StageScheduler {
 public:
  explicit StageScheduler(StagedVariant& variant)
      : variant_(variant), program_(variant.lowered.program), lifetimes_(variant) {
    program_.effort = budget_.overall();
    variant.for_each_stage([&](const Stage& stage) {
      if (is_check_on_gpu(stage) && !program_.status) add_status();
    });
  }

  void run() {
    for (const Stage& stage : variant_.precompute) precomputed_.push_back(kernel_steps(stage, true));
    add(variant_.body);
    add_precompute_blocks(variant_, std::move(precomputed_));
    size_for_tiles();
    if (has_gpu()) {
      codegen::gpu::launch_forks(program_);
      codegen::gpu::merge_launches(new_context());
    }
    if (variant_.options.is_profiled && variant_.current_subprogram == nullptr)
      variant_.lowered.meters = add_meters(variant_, {});
  }

 private:
  using Steps = std::vector<codegen::Step>;

  /// A block that is being scheduled.
  struct OpenBlock {
    const Stage* stage;
    /// The program steps that have been hoisted out of the block.
    Steps before{};
  };

  void add(const StageList& stages) {
    for (const Stage& stage : stages) {
      if (const auto* bind = stage.as<codegen::Bind>()) {
        program_.steps.emplace_back(codegen::Bind{bind->symbol, on_the_host(bind->value)});
      } else if (const auto* check = stage.as<codegen::Check>()) {
        add_check(*check, stage);
      } else if (const auto* procedure = stage.as<Procedure>()) {
        add_procedure(*procedure, stage);
      } else if (const auto* call = stage.as<CallOutStage>()) {
        add_call(*call, stage);
      } else if (const auto* branch = stage.as<IfBlock>()) {
        add_block(stage, codegen::If{branch->condition, branch->undoes}, {});
      } else if (const auto* loop = stage.as<LoopBlock>()) {
        add_block(stage, loop->steps, {loop->stop});
      } else if (const auto* parallel = stage.as<ParallelBlock>()) {
        add_parallel(*parallel, stage);
      } else {
        append(kernel_steps(stage, false));
      }
    }
  }

  void append(Steps steps) { std::ranges::move(steps, std::back_inserter(program_.steps)); }

  /// A block in which nothing is left to do is dropped.
  void add_block(const Stage& stage, codegen::Step opening, const codegen::End& end) {
    Steps outside = std::exchange(program_.steps, {});
    open_.push_back({&stage});
    for (const StageList* child : stage.children()) add(*child);
    Steps inside = std::exchange(program_.steps, std::move(outside));
    append(std::move(open_.back().before));
    open_.pop_back();
    if (inside.empty()) return;
    const auto* parallel = stage.as<ParallelBlock>();
    if (parallel != nullptr && parallel->has_large_kernels && !parallel->parts.count.is_constant())
      return append_with_or_without_fork(parallel->parts, inside);
    append_block(std::move(opening), std::move(inside), end);
  }

  /// Nests inside a fork get no threads of their own. So when a call has only one part, that part runs outside the
  /// fork. Each nest then appears twice, and LLVM merges the two copies.
  void append_with_or_without_fork(const codegen::Fork& fork, const Steps& inside) {
    Steps alone = inside;
    alone.insert(alone.begin(), codegen::Bind{fork.symbol, variant_.pool().integer(0)});
    append_block(codegen::If{fork.count == 1}, std::move(alone));
    program_.steps.emplace_back(codegen::If{fork.count != 1});
    append_block(fork, inside);
    program_.steps.emplace_back(codegen::End());
  }

  void append_block(codegen::Step opening, Steps inside, const codegen::End& end = {}) {
    program_.steps.push_back(std::move(opening));
    append(std::move(inside));
    program_.steps.emplace_back(end);
  }

  void add_parallel(const ParallelBlock& parallel, const Stage& stage) {
    const auto first_scratch = static_cast<BufferId>(program_.buffers.size());
    if (has_gpu()) {
      add_as_one_launch(parallel, stage);
    } else {
      add_as_fork(parallel, stage);
    }
    for (const BufferId id : parallel.private_arrays) private_buffers_.emplace(id, parallel.parts.count);
    for (BufferId id = first_scratch; id < std::ssize(program_.buffers); ++id) {
      if (!common_buffers_.contains(id)) private_buffers_.emplace(id, parallel.parts.count);
    }
  }

  /// The kernels of one launch cannot be timed apart, so they get one summary.
  void add_as_one_launch(const ParallelBlock& parallel, const Stage& stage) {
    StageList kernels;
    std::int64_t most_points = 1;
    inspect_stages(stage, [&](const Stage& one) {
      if (one.kernel() == nullptr) return;
      kernels.push_back(one);
      most_points = std::max(most_points, estimate_(one.kernel()->count(one.kernel()->all_axes())));
    });
    KernelSummary summary = summarize(kernels);
    note_blocks(summary, open_);
    summary.title.insert(0, fmt::format("in {} blocks: ", extent_text(parallel.parts.count)));
    append(steps_of(std::move(summary), {}, [&] {
      parts_ = parallel.parts.count;
      block_threads_ = codegen::gpu::threads_for_part(estimate_(parts_), most_points);
      add_block(stage, parallel.parts, {});
      parts_ = {};
    }));
  }

  bool is_in_one_launch() const { return has_gpu() && parts_.defined(); }

  void add_as_fork(const ParallelBlock& parallel, const Stage& stage) {
    const std::size_t first_kernel = variant_.lowered.kernels.size();
    Steps before = std::exchange(program_.steps, {});
    parts_ = parallel.parts.count;
    add_block(stage, parallel.parts, {});
    if (variant_.options.is_profiled) {
      const Meters whole = add_meters(variant_, {});
      for (KernelSummary& kernel : std::span(variant_.lowered.kernels).subspan(first_kernel)) {
        if (kernel.is_in_fork) kernel.fork_meters = whole;
      }
    }
    append(std::exchange(program_.steps, std::move(before)));
    parts_ = {};
  }

  /// Makes each temporary large enough for any block of its region, and for every part that needs its own copy.
  void size_for_tiles() {
    for (BufferId id = 0; id < std::ssize(program_.buffers); ++id) {
      codegen::Buffer& buffer = variant_.buffer(id);
      // Cached arrays have left the arena by now, and are only read.
      if (buffer.storage != codegen::Buffer::Storage::Arena) continue;
      buffer.count = variant_.symbols.in_first_tile(buffer.count);
      if (!private_buffers_.contains(id)) continue;
      buffer.part_stride = codegen::whole_cache_lines(buffer.count, buffer.dtype);
      const std::optional<int> threads = variant_.options.target.threads;
      buffer.is_per_thread = threads.has_value();
      buffer.count = buffer.part_stride * (threads ? min(private_buffers_.at(id), *threads) : private_buffers_.at(id));
    }
  }

  bool has_gpu() const { return variant_.options.target.has_gpu; }

  void add_procedure(const Procedure& procedure, const Stage& stage) {
    codegen::ScheduleContext context = new_context();
    context.effort = budget_.of_procedures();
    append(steps_of({title_of(procedure), stage.computes, loop_depth(open_)}, {&stage, 1},
                    [&] { codegen::schedule_procedure(procedure, context); }));
  }

  /// The memory plan gives the subprogram's arena its size.
  void add_subprogram_call(const CallOutStage& call) {
    codegen::Call step{call.number, {}, program_.add_buffer(DType::Int64, variant_.pool().integer(0))};
    for (const auto* operands : {&call.inputs, &call.results}) {
      for (const codegen::CallOut::Operand& operand : *operands) step.arguments.push_back(operand.buffer);
    }
    program_.steps.emplace_back(std::move(step));
  }

  void add_call(const CallOutStage& call, const Stage& stage) {
    if (call.is_subprogram) return add_subprogram_call(call);
    codegen::CallOut step{call.number, call.inputs};
    step.operands.insert(step.operands.end(), call.results.begin(), call.results.end());
    const std::string title = fmt::format("{}call out: {}", has_gpu() ? "host, there and back: " : "",
                                          variant_.lowered.call_outs[call.number].node->op().name());
    append(
        steps_of({title, stage.computes, loop_depth(open_)}, {&stage, 1}, [&] { program_.steps.emplace_back(step); }));
  }

  /// A check that later stages need not wait for stays on the GPU, so that the host can run ahead.
  bool is_check_on_gpu(const Stage& stage) const {
    return has_gpu() && stage.as<codegen::Check>() != nullptr && !stage.is_barrier();
  }

  void add_status() {
    program_.status = program_.add_buffer(DType::Int64, variant_.pool().integer(2));
    variant_.put_in_table(*program_.status);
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

  /// Returns the value in a form that the host can compute. With a GPU, this adds commands that fetch each element that
  /// the value reads.
  Scalar on_the_host(Scalar value) {
    if (!has_gpu() || is_in_one_launch()) return value;
    const auto fetched = [&](Scalar x) {
      if (!x.accesses_buffer()) return x;
      const int symbol = variant_.symbols.add_data_dependent();
      append(steps_of({"to the host: one number", {}, loop_depth(open_)}, {}, [&] {
        codegen::gpu::give(codegen::Fetch{x.dtype()}, {0, {x.buffer()}, {x.operand(0)}, symbol}, program_);
      }));
      const Scalar bits = variant_.pool().symbol(symbol);
      return x.dtype() == DType::Bool ? bits != 0
                                      : bitcast(cast(bits, integer_dtype(size_of(x.dtype()), true)), x.dtype());
    };
    return codegen::ScalarRewriter(fetched, [](Scalar x) { return x.reads_memory(); })(value);
  }

  codegen::ScheduleContext new_context() {
    codegen::ScheduleContext context{variant_.options.target, estimate_, program_, divisions_, choices_,
                                     program_.effort,         {}};
    context.allows_winograd = variant_.options.control.is_enabled(winograd_name);
    context.is_in_fork = parts_.defined();
    if (is_in_one_launch()) context.block_threads = block_threads_;
    context.is_in_leaf = [this](BufferId id) {
      const codegen::Buffer& root = variant_.buffer(variant_.buffer(id).root);
      return root.storage == codegen::Buffer::Storage::Table && root.slot < std::ssize(variant_.leaves);
    };
    context.is_cached = [this](BufferId id) {
      return id < std::ssize(variant_.arrays) && variant_.arrays[id].is_cached;
    };
    context.new_symbol = [this] { return variant_.symbols.add_data_dependent(); };
    return context;
  }

  /// Returns the program steps that `work` adds for one kernel, with their meters. The caller puts them into the
  /// program.
  Steps steps_of(KernelSummary summary, std::span<const Stage> stages, const std::function<void()>& work) {
    Steps other_steps = std::exchange(program_.steps, {});
    if (is_in_one_launch()) {
      work();
      return std::exchange(program_.steps, std::move(other_steps));
    }
    std::vector<std::string> other_choices = std::exchange(choices_, {});
    const auto first_scratch = static_cast<BufferId>(program_.buffers.size());
    work();
    std::vector<Variable>& owners = variant_.lowered.buffer_owners;
    owners.resize(program_.buffers.size());
    if (!summary.computes.empty()) std::fill(owners.begin() + first_scratch, owners.end(), summary.computes.back());
    summary.title = std::string(placement_of(program_)) + summary.title;
    choices_.erase(std::unique(choices_.begin(), choices_.end()), choices_.end());
    summary.schedule = join(std::exchange(choices_, std::move(other_choices)), "; ");
    if (variant_.options.is_profiled)
      summary.meters = add_meters(variant_, stages, summary.is_in_fork ? parts_ : Scalar());
    variant_.lowered.kernels.push_back(std::move(summary));
    return std::exchange(program_.steps, std::move(other_steps));
  }

  bool is_over_blocks(const OpenBlock& block) const {
    const auto* loop = block.stage->as<LoopBlock>();
    return loop != nullptr && variant_.symbols.is_tile_counter(loop->steps.symbol);
  }

  /// How many of the blocks are the user's loops.
  int loop_depth(std::span<const OpenBlock> blocks) const {
    return static_cast<int>(std::ranges::count_if(blocks, [&](const OpenBlock& block) {
      return block.stage->as<LoopBlock>() != nullptr && !is_over_blocks(block);
    }));
  }

  /// Tells the summary of a kernel about the blocks around that kernel.
  void note_blocks(KernelSummary& summary, std::span<const OpenBlock> blocks) const {
    summary.loop_depth = loop_depth(blocks);
    if (std::ranges::any_of(blocks, [&](const OpenBlock& block) { return is_over_blocks(block); }))
      summary.title.insert(0, "in blocks: ");
    summary.is_in_fork = parts_.defined();
    if (summary.is_in_fork) summary.title.insert(0, fmt::format("in {} parts: ", extent_text(parts_)));
  }

  /// Whether the array has its final value before the position. If the array was a copy onto its own memory, that copy
  /// is gone and no stage writes the array. The array then changes whenever its memory does.
  bool is_settled_before(BufferId array, int position) const {
    const std::span<const int> writes = lifetimes_.writes_of(array);
    if (std::ranges::count(variant_.leaves, array, &StagedLeaf::array) != 0) return true;
    return (writes.empty() ? lifetimes_.changes_of(variant_.root_of(array)).last : writes.back()) < position;
  }

  /// Whether the kernel would compute the same values if it ran before the block. `user` is the stage that the kernel
  /// prepares data for.
  bool is_invariant_in(const Stage& block, const Kernel& kernel, const Stage& user) const {
    const auto* loop = block.as<LoopBlock>();
    const auto* parallel = block.as<ParallelBlock>();
    if (loop == nullptr && (parallel == nullptr || has_gpu())) return false;
    const int counter = loop != nullptr ? loop->steps.symbol : parallel->parts.symbol;
    const int start = lifetimes_.span_of(block).first;
    std::vector<Scalar> expressions = kernel.expressions();
    expressions.insert(expressions.end(), kernel.extents.begin(), kernel.extents.end());
    return std::ranges::all_of(codegen::nodes_of(expressions), [&](Scalar x) {
      if (x.accesses_buffer()) {
        return !variant_.arrays[x.buffer()].is_state && !user.checked_reads.contains(x.buffer()) &&
               is_settled_before(x.buffer(), start);
      }
      if (x.opcode() != codegen::Opcode::Symbol) return true;
      const auto symbol = static_cast<int>(x.payload());
      return symbol != counter && (!variant_.symbols.is_data_dependent(x) || variant_.symbols.is_tile_counter(symbol));
    });
  }

  /// The open blocks that the kernel must stay inside. It leaves a parallel block only if it leaves a loop too: what
  /// each part needs once is best made in that part's own cache.
  std::span<OpenBlock> blocks_around(const Kernel& kernel, const Stage& user) {
    std::span blocks(open_);
    if (blocks.empty() || blocks.back().stage->as<LoopBlock>() == nullptr) return blocks;
    while (!blocks.empty() && is_invariant_in(*blocks.back().stage, kernel, user))
      blocks = blocks.first(blocks.size() - 1);
    return blocks;
  }

  void schedule_for_target(const Kernel& kernel, const codegen::ScheduleContext& context) const {
    if (has_gpu()) return codegen::gpu::schedule(kernel, context);
    codegen::schedule(kernel, context);
  }

  /// Schedules the kernel in a precompute block, or else before the loops around `user`. Returns false if the
  /// kernel can go to neither place.
  bool hoist(const Kernel& kernel, const Stage& user, bool may_cache, const codegen::ScheduleContext& context) {
    // Nothing is known of the lifetime of a buffer that a schedule has added.
    const auto is_scratch = [&](Scalar load) { return load.buffer() >= std::ssize(variant_.arrays); };
    if (std::ranges::any_of(codegen::accesses_of(kernel.expressions()), is_scratch)) return false;
    const bool is_cached = may_cache && variant_.is_cacheable(kernel, user);
    const std::span<OpenBlock> around = is_cached ? std::span<OpenBlock>() : blocks_around(kernel, user);
    if (!is_cached && around.size() == open_.size()) return false;

    const auto is_parallel = [](const OpenBlock& block) { return block.stage->as<ParallelBlock>() != nullptr; };
    const bool leaves_fork = !has_gpu() && std::ranges::none_of(around, is_parallel);
    const Scalar parts = std::exchange(parts_, leaves_fork ? Scalar() : parts_);
    const auto first_scratch = static_cast<BufferId>(program_.buffers.size());
    KernelSummary summary{"pack for a product", {}};
    if (!is_cached) note_blocks(summary, around);
    const Stage stage{kernel};
    Steps steps = steps_of(std::move(summary), {&stage, 1}, [&] { schedule_for_target(kernel, context); });
    std::ranges::move(steps, std::back_inserter(is_cached ? precomputed_.emplace_back() : open_[around.size()].before));
    parts_ = parts;
    if (!leaves_fork) return true;
    for (const codegen::Store& store : kernel.stores) common_buffers_.insert(store.buffer);
    for (BufferId id = first_scratch; id < std::ssize(program_.buffers); ++id) common_buffers_.insert(id);
    return true;
  }

  /// The program steps for a kernel's stage, or for a tiling region that becomes one nest.
  Steps kernel_steps(const Stage& stage, bool is_precomputed) {
    const auto* region = stage.as<TiledBlock>();
    const std::span<const Stage> kernels = region != nullptr ? region->body : std::span(&stage, 1);
    codegen::ScheduleContext context = new_context();
    context.hoist = [&](const Kernel& kernel) { return hoist(kernel, stage, !is_precomputed, context); };
    for (const Stage& one : kernels) context.effort = std::min(context.effort, budget_.of(*one.kernel()));
    KernelSummary summary = summarize(kernels);
    note_blocks(summary, open_);
    return steps_of(std::move(summary), kernels, [&] {
      if (region == nullptr) return schedule_for_target(*stage.kernel(), context);
      std::vector<Kernel> body;
      for (const Stage& one : kernels) body.push_back(*one.kernel());
      codegen::schedule_in_one_nest(std::move(body), region->locals, context);
    });
  }

  StagedVariant& variant_;
  codegen::Program& program_;
  Lifetimes lifetimes_;
  codegen::Estimator estimate_ = variant_.estimator();
  codegen::EffortBudget budget_{kernels_of(variant_), count_procedures(variant_), estimate_};
  codegen::Divisions divisions_;
  /// The choices that the current kernel's schedule has reported, for the profile.
  std::vector<std::string> choices_;
  /// The steps of each kernel that computes a cached array.
  std::vector<Steps> precomputed_;
  std::vector<OpenBlock> open_;
  /// The number of parts of the parallel block around the current stage. It is undefined outside such a block.
  Scalar parts_;
  /// On a GPU, the threads of each of those parts.
  int block_threads_ = 0;
  /// The buffers of which each part needs a copy, with the number of parts.
  std::map<BufferId, Scalar> private_buffers_;
  /// The buffers that have been hoisted out of any parallel block.
  std::set<BufferId> common_buffers_;
};

}  // namespace

void schedule_stages(StagedVariant& variant) {
  StageScheduler(variant).run();
  variant.form = StagedVariant::Form::Scheduled;
}

}  // namespace kroton
