// Inlining. Lowering gives each op a stage of its own, and most of those are elementwise. This pass puts such a stage's
// expression into the stages that read it, so that its array is never stored.

#include <algorithm>
#include <bit>
#include <ranges>
#include <utility>

#include "codegen/schedule/axes.h"
#include "codegen/schedule/product_axes.h"
#include "codegen/schedule/rare_terms.h"
#include "lower/passes/passes.h"
#include "lower/passes/single_term.h"
#include "ops/core/primitive.h"
#include "ops/core/stencil.h"

namespace kroton {
namespace {

using codegen::Opcode;

/// An expression of more nodes than this is stored, which bounds every kernel's size and depth.
constexpr int max_nodes_inlined = 96;
/// Computing an element again for each reader beats storing it if it takes no more than this, and reads no more
/// memory than the stored array would be.
constexpr int cheap_to_repeat = 6;
/// With fewer points, a kernel that has lost a short axis could not fill its vectors along another.
constexpr std::int64_t min_points = 64;

/// How an array is read.
struct Readers {
  int count = 0;
  /// Some reader takes the elements in no known order, or needs them in memory.
  bool need_memory = false;
  /// Some reader multiplies them as a matrix.
  bool multiply = false;
  /// Some reader takes each element several times.
  bool broadcast = false;
  /// Some reader does not go along the last axis with its own last axis.
  bool reorder = false;
  /// Some reader is a procedure, whose code has several copies of each read.
  bool in_procedure = false;
  /// Some element may have two readers.
  bool overlap = false;
  /// The reads so far, unless they overlap.
  std::vector<Scalar> reads;
  /// The innermost loop around the first reader, by the symbol of its step; -1 if there is none.
  int loop = -1;
};

/// Whether two reads take different elements, as those of the x and the y of many points do.
bool are_disjoint(Scalar a, Scalar b) {
  if (a.opcode() != Opcode::Read || b.opcode() != Opcode::Read || a.axes() == 0 || b.axes() == 0) return false;
  const auto may_be_equal = [](Scalar x, Scalar y) { return !x.is_constant() || !y.is_constant() || x.is(y); };
  return !std::ranges::equal(a.operands(), b.operands(), may_be_equal);
}

bool has_guarded_load(Scalar value) {
  return std::ranges::any_of(codegen::accesses_of({&value, 1}),
                             [](Scalar load) { return !codegen::unguarded(load.operand(0)).is(load.operand(0)); });
}

/// An upper bound on what an element takes, with all that is inlined into it.
struct Weight {
  int nodes = 0;
  int cost = 0;
  /// Loads of arrays as large as the stage's domain.
  int streams = 0;
};

bool is_widened_integer(Scalar x) {
  return x.opcode() == Opcode::Cast && x.dtype() == DType::Int32 && x.operand(0).opcode() == Opcode::Load &&
         is_integer(x.operand(0).dtype()) && size_of(x.operand(0).dtype()) < 4 &&
         !x.operand(0).operand(0).reads_memory();
}

class Inliner {
 public:
  explicit Inliner(StagedVariant& variant)
      : variant_(variant),
        readers_(variant.arrays.size()),
        is_product_(variant.arrays.size()),
        inlined_(variant.arrays.size()),
        expand_(expander(false)),
        expand_tables_(expander(true)) {}

  void run() {
    for (const StagedResult& result : variant_.results) {
      ++readers_[result.array].count;
      readers_[result.array].overlap = true;
    }
    drop_unread(variant_.body, -1);
    inline_into_readers(variant_.body, -1);
  }

 private:
  struct Inlined {
    Scalar element;
    Weight weight;
    std::vector<Variable> computes;
    std::map<BufferId, int> checked_reads;
    /// Set for a *table*: an array that is cheap to compute, but is stored for the products that read it.
    bool is_table = false;
  };

  codegen::ScalarRewriter expander(bool expands_tables) {
    return {
        [this, expands_tables](Scalar x) { return x.opcode() == Opcode::Read ? expansion_of(x, expands_tables) : x; },
        [](Scalar x) { return x.reads_memory(); }};
  }

  static codegen::AxisSet axes_of(const Stage& stage) {
    return stage.kernel() != nullptr ? stage.kernel()->all_axes() : 0;
  }

  /// A scatter hands its base on, even with nothing to write.
  static bool has_no_points(const Stage& stage) {
    return stage.kernel() != nullptr && stage.continues.empty() &&
           stage.kernel()->count(axes_of(stage)).as_integer() == 0;
  }

  static int loop_within(const Stage& stage, int loop) {
    const auto* own = stage.as<LoopBlock>();
    return own != nullptr ? own->steps.symbol : loop;
  }

  /// Goes from the last stage to the first, and counts the readers of each array on the way.
  void drop_unread(StageList& stages, int loop) {
    StageList live;
    for (Stage& stage : std::views::reverse(stages)) {
      if (stage.kernel() != nullptr && readers_[stage.stores().front().buffer].count == 0) continue;
      if (has_no_points(stage) || !note_needed_results(stage)) continue;
      count_reads(stage, loop);
      const std::vector<StageList*> children = stage.children();
      for (StageList* child : std::views::reverse(children)) drop_unread(*child, loop_within(stage, loop));
      live.push_back(std::move(stage));
    }
    std::ranges::reverse(live);
    stages = std::move(live);
  }

  /// Returns false for a procedure, or a call-out that cannot fail, none of whose results are read.
  bool note_needed_results(Stage& stage) const {
    if (const auto* call = stage.as<CallOutStage>()) {
      return call->is_subprogram || !primitive_of(*variant_.lowered.call_outs[call->number].node).never_fails() ||
             std::ranges::any_of(variant_.roots_written(stage),
                                 [&](BufferId array) { return readers_[array].count > 0; });
    }
    auto* const procedure = stage.as<Procedure>();
    if (procedure == nullptr) return true;
    for (Procedure::Result& result : procedure->results) result.is_needed = readers_[result.buffer].count > 0;
    return std::ranges::any_of(procedure->results, &Procedure::Result::is_needed);
  }

  void count_reads(const Procedure& procedure, std::span<const Scalar> accesses, int loop) {
    const codegen::AxisSet batch = codegen::axis_bit(static_cast<int>(procedure.batch.size())) - 1;
    for (const Scalar access : accesses) {
      Readers& readers = readers_[access.buffer()];
      const auto rank = std::ssize(variant_.arrays[access.buffer()].extents);
      const bool covers_a_matrix = (batch & ~access.axes()) == 0 && rank >= std::ssize(procedure.batch) + 2;
      readers.need_memory |= access.opcode() == Opcode::Load || !covers_a_matrix ||
                             (procedure.lanes == 0 && procedure.algorithm->rereads_inputs);
      readers.overlap |= readers.count++ > 0;
      readers.reads.push_back(access);
      readers.in_procedure = readers.reorder = true;
      readers.loop = loop;
    }
  }

  /// Whether the stage has so few points along these axes that it takes only a small share of the array's elements.
  bool reads_few(const Stage& stage, codegen::AxisSet axes, BufferId array) const {
    constexpr std::int64_t min_elements_per_point = 8;
    const Kernel* const kernel = stage.kernel();
    return kernel != nullptr && variant_.symbols.estimate(kernel->count(axes)) <=
                                    variant_.symbols.estimate(variant_.buffer(array).count) / min_elements_per_point;
  }

  /// Whether the stage has at least two points for each element, as when it reads a `repeat` or overlapping windows.
  bool reads_repeatedly(const Stage& stage, BufferId array) const {
    const Kernel* const kernel = stage.kernel();
    return kernel != nullptr && variant_.symbols.estimate(kernel->count(kernel->all_axes())) / 2 >=
                                    std::max<std::int64_t>(variant_.symbols.estimate(variant_.buffer(array).count), 1);
  }

  void note_overlap(Readers& readers, Scalar access, const Stage& stage, int loop) const {
    constexpr int max_disjoint_reads = 8;
    const auto is_disjoint = [&](Scalar other) { return are_disjoint(access, other); };
    readers.overlap =
        readers.overlap ||
        (readers.count > 0 && (readers.count >= max_disjoint_reads || readers.loop != loop ||
                               !std::ranges::all_of(readers.reads, is_disjoint) ||
                               variant_.symbols.estimate(stage.kernel()->count(access.axes())) < min_points));
    if (!readers.overlap) readers.reads.push_back(access);
  }

  void count_reads(const Stage& stage, int loop) {
    if (const auto* procedure = stage.as<Procedure>()) return count_reads(*procedure, stage.accesses(), loop);
    for (const BufferId array : stage.whole_reads()) {
      ++readers_[array].count;
      readers_[array].need_memory = true;
      readers_[array].overlap = true;
    }
    const bool multiplies = stage.kernel() != nullptr && stage.kernel()->inner != 0 &&
                            codegen::factors_of(stage.stores().front().value).has_value();
    if (multiplies) is_product_[stage.stores().front().buffer] = true;
    for (const Scalar access : stage.accesses()) {
      const bool is_gather =
          std::ranges::any_of(access.operands(), [](Scalar x) { return x.reads_memory() && x.axes() != 0; });
      const bool is_broadcast = access.axes() != axes_of(stage);
      Readers& readers = readers_[access.buffer()];
      note_overlap(readers, access, stage, loop);
      ++readers.count;
      readers.loop = loop;
      readers.reorder |=
          axes_of(stage) != 0 && !access.operands().empty() &&
          codegen::constant_stride(codegen::unguarded(access.operands().back()), stage.kernel()->rank() - 1) != 1;
      // The margin of a stencil repeats so few elements that the array need not be stored for it.
      const bool is_margin = is_broadcast && reads_few(stage, access.axes(), access.buffer()) &&
                             variant_.symbols.estimate(variant_.buffer(access.buffer()).count) >= min_stencil_elements;
      readers.overlap |= is_margin;
      readers.broadcast |= (is_broadcast && !is_margin) || reads_repeatedly(stage, access.buffer());
      readers.need_memory |=
          access.opcode() == Opcode::Load || (is_gather && !reads_few(stage, axes_of(stage), access.buffer()));
      readers.multiply |= is_broadcast && multiplies;
    }
  }

  void inline_into_readers(StageList& stages, int loop) {
    for (Stage& stage : std::exchange(stages, {})) {
      for (StageList* child : stage.children()) inline_into_readers(*child, loop_within(stage, loop));
      keep_only_single_term(stage);
      Weight weight = absorb_inlined(stage);
      stage.transform_expressions(expand_);
      unroll_if_tiny(stage, weight);
      note_winners(stage);
      if (!is_inlinable(stage)) {
        stages.push_back(std::move(stage));
        continue;
      }
      const auto [array, offset, value, combine] = stage.stores().front();
      if (is_worth_inlining(stage, weight, loop)) {
        inlined_[array] = {value, weight, std::move(stage.computes), std::move(stage.checked_reads)};
        continue;
      }
      if (readers_[array].multiply && weight.streams == 0 && weight.cost <= cheap_to_repeat)
        inlined_[array] = {value, weight, {}, stage.checked_reads, true};
      stages.push_back(std::move(stage));
    }
  }

  /// Notes the extremes of long lines, and the flags that mark the elements which equal them.
  void note_winners(const Stage& stage) {
    const Kernel* const kernel = stage.kernel();
    if (kernel == nullptr || kernel->kind != Kernel::Kind::Loops || variant_.options.target.has_gpu) return;
    const codegen::Store& store = kernel->stores.front();
    const bool is_extreme = store.combine == codegen::Combine::Max || store.combine == codegen::Combine::Min;
    if (is_extreme && variant_.symbols.estimate(kernel->count(kernel->inner)) >= codegen::min_rare_line)
      long_extremes_.insert(store.buffer);
    if (kernel->inner == 0 && !variant_.arrays[store.buffer].is_pieced && marks_winners(store.value))
      has_winners_ = variant_.buffer(store.buffer).is_rarely_true = true;
  }

  bool marks_winners(Scalar value) const {
    const auto is_extreme = [&](Scalar x) { return x.opcode() == Opcode::Load && long_extremes_.contains(x.buffer()); };
    const auto is_tie = [&](Scalar x) {
      return x.opcode() == Opcode::Eq && std::ranges::any_of(x.operands(), is_extreme);
    };
    const auto is_nan = [](Scalar x) { return x.opcode() == Opcode::Ne && x.operand(0).is(x.operand(1)); };
    return value.opcode() == Opcode::Or && std::ranges::any_of(value.operands(), is_tie) &&
           std::ranges::any_of(value.operands(), is_nan);
  }

  void keep_only_single_term(Stage& stage) {
    Kernel* const kernel = stage.kernel();
    if (kernel == nullptr || kernel->inner == 0 || !variant_.options.control.is_enabled(fusion_name)) return;
    std::optional<Kernel> map = as_single_term(*kernel, expand_tables_(kernel->stores.front().value));
    if (!map) return;
    for (const Scalar access : stage.accesses()) {
      if (inlined_[access.buffer()].element.defined()) inherit_checks(stage, access.buffer());
    }
    *kernel = std::move(*map);
  }

  /// A sum over the coordinates of each point, or over a small window, becomes a map that can itself be inlined.
  void unroll_if_tiny(Stage& stage, Weight& weight) const {
    constexpr int max_terms = 4;
    constexpr int max_columns = 8;
    Kernel* const kernel = stage.kernel();
    if (kernel == nullptr || kernel->kind != Kernel::Kind::Loops || kernel->inner == 0 || kernel->library_call ||
        !variant_.options.control.is_enabled(fusion_name))
      return;
    const std::int64_t count = kernel->count(kernel->inner).as_integer().value_or(max_terms + 1);
    if (count > max_terms || variant_.symbols.estimate(kernel->count(kernel->outer())) < min_points) return;
    // A product with many columns fills its register tiles.
    const bool has_few_columns =
        kernel->extents[std::bit_width(kernel->outer()) - 1].as_integer().value_or(max_columns + 1) <= max_columns;
    if (!has_few_columns && codegen::as_product(*kernel, variant_.options.target, variant_.estimator())) return;
    const auto terms = static_cast<int>(count);
    if ((weight.nodes + 1) * terms > max_nodes_inlined) return;
    codegen::unroll_terms(*kernel);
    weight = {(weight.nodes + 1) * terms, (weight.cost + 1) * terms, std::max(weight.streams, 1) * terms};
  }

  /// The reader now reads the sources of an inlined array, and depends on the checks that either stage did.
  void inherit_checks(Stage& reader, BufferId array) const {
    const Inlined& part = inlined_[array];
    for (const auto& [source, check] : part.checked_reads) reader.add_checked_read(source, check);
    const auto own = reader.checked_reads.extract(array);
    if (own.empty()) return;
    for (const Scalar load : codegen::accesses_of({&part.element, 1}))
      reader.add_checked_read(load.buffer(), own.mapped());
  }

  Weight absorb_inlined(Stage& stage) const {
    Weight weight;
    std::vector<Variable> computes;
    for (const Scalar node : codegen::nodes_of(stage.expressions())) {
      const Inlined* part = node.accesses_buffer() ? &inlined_[node.buffer()] : nullptr;
      if (part == nullptr) {
        weight.nodes += node.operands().empty() ? 0 : 1;
        weight.cost += node.reads_memory() || is_float(node.dtype()) ? cost_of(node) : 0;
      } else if (!part->element.defined() || part->is_table) {
        ++weight.nodes;
        weight.streams += node.axes() == axes_of(stage) ? 1 : 0;
      } else {
        weight = {weight.nodes + part->weight.nodes, weight.cost + part->weight.cost,
                  weight.streams + part->weight.streams};
        computes.insert(computes.end(), part->computes.begin(), part->computes.end());
        inherit_checks(stage, node.buffer());
      }
    }
    stage.computes.insert(stage.computes.begin(), computes.begin(), computes.end());
    return weight;
  }

  bool is_inlinable(const Stage& stage) const {
    const Kernel* kernel = stage.kernel();
    return variant_.options.control.is_enabled(fusion_name) && kernel != nullptr &&
           kernel->kind == Kernel::Kind::Loops && kernel->inner == 0 &&
           !variant_.arrays[kernel->stores.front().buffer].is_pinned;
  }

  /// Whether the value hides some of a product's results by their positions, and nothing else reads those results. Once
  /// the two stages are fused, the product's schedule leaves the hidden results out.
  bool masks_a_product(Scalar value) const {
    if (value.opcode() != Opcode::Select || value.operand(0).reads_memory() || variant_.options.target.has_gpu)
      return false;
    const std::vector<Scalar> loads = codegen::accesses_of({&value, 1});
    return std::ranges::any_of(
        loads, [&](Scalar load) { return is_product_[load.buffer()] && readers_[load.buffer()].count == 1; });
  }

  bool is_worth_inlining(const Stage& stage, const Weight& weight, int loop) const {
    const codegen::Store& store = stage.stores().front();
    const Readers& readers = readers_[store.buffer];
    if (readers.need_memory || weight.nodes > max_nodes_inlined) return false;
    // A product's schedule packs narrow integers itself.
    if (readers.multiply) return is_widened_integer(store.value) && !variant_.options.target.has_gpu;
    // A guarded load is quick only in vectors that run along memory.
    if (masks_a_product(store.value) || (readers.reorder && has_guarded_load(store.value))) return false;
    const bool is_cheap = weight.cost <= cheap_to_repeat;
    if (readers.in_procedure && !is_cheap) return false;
    // A sum that reads such a value computes it only for the few winners.
    if (has_winners_ && readers.loop == loop && rare_flag_of(stage.stores(), variant_.lowered.program).defined())
      return true;
    if (readers.broadcast) {
      // A large table that follows from its indices and a few vectors, as a causal mask does, is not worth its memory.
      const std::int64_t elements = variant_.symbols.if_large(variant_.buffer(store.buffer).count);
      return is_cheap && weight.streams == 0 && stage.kernel()->rank() > 1 &&
             elements > variant_.options.target.l2_bytes;
    }
    const bool is_read_once = (readers.count == 1 || !readers.overlap) && readers.loop == loop;
    return is_read_once || (is_cheap && weight.streams <= 1);
  }

  Scalar expansion_of(Scalar read, bool expands_tables) {
    const Scalar element = inlined_[read.buffer()].element;
    const std::span<const Scalar> position = read.operands();
    if (!element.defined() || (inlined_[read.buffer()].is_table && !expands_tables)) {
      const Scalar offset = row_major_offset(read.pool(), variant_.arrays[read.buffer()].extents, position);
      return read.pool().load(read.dtype(), read.buffer(), offset);
    }
    bool is_own_position = true;
    for (int axis = 0; axis < std::ssize(position); ++axis)
      is_own_position &= position[axis].is(read.pool().index(axis));
    return is_own_position ? element : codegen::index_replacer({position.begin(), position.end()})(element);
  }

  StagedVariant& variant_;
  std::vector<Readers> readers_;
  std::vector<bool> is_product_;
  std::set<BufferId> long_extremes_;
  bool has_winners_ = false;
  std::vector<Inlined> inlined_;
  codegen::ScalarRewriter expand_;
  codegen::ScalarRewriter expand_tables_;
};

}  // namespace

void inline_stages(StagedVariant& variant) {
  Inliner(variant).run();
  variant.form = StagedVariant::Form::Inlined;
}

}  // namespace kroton
