#include <algorithm>
#include <ranges>

#include "lower/passes/passes.h"

namespace kroton {
namespace {

using codegen::Opcode;

/// An expression of more nodes than this is stored, which bounds every kernel's size and depth.
constexpr int max_nodes_inlined = 96;
/// Computing an element again for each reader beats storing it if it takes no more than this, and reads no more
/// memory than the stored array would be.
constexpr int cheap_to_repeat = 6;

/// How an array is read.
struct Readers {
  int count = 0;
  /// Some reader takes each element several times or in no known order, or needs it in memory.
  bool need_memory = false;
  /// The loop that the first is in.
  int loop = -1;
};

/// An upper bound on what an element takes, with all that is inlined into it.
struct Weight {
  int nodes = 0;
  int cost = 0;
  /// Loads of arrays as large as the stage's domain.
  int streams = 0;
};

class Inliner {
 public:
  explicit Inliner(StagedVariant& variant)
      : variant_(variant),
        readers_(variant.arrays.size()),
        inlined_(variant.arrays.size()),
        expand_([this](Scalar node) { return node.opcode() == Opcode::Read ? expansion_of(node) : node; },
                [](Scalar node) { return node.reads_memory(); }) {}

  void run() {
    std::vector<Stage> kept;
    for (Stage& stage : live_stages()) {
      const Weight weight = absorb_inlined(stage);
      stage.transform_expressions(expand_);
      if (is_inlinable(stage) && is_worth_inlining(stage, weight)) {
        const codegen::Store& store = stage.stores().front();
        if (variant_.arrays[store.buffer].is_read_behind_check) {
          for (const BufferId source : stage.dependencies()) variant_.mark_read_behind_check(source);
        }
        inlined_[store.buffer] = {store.value, weight, std::move(stage.computes)};
      } else {
        kept.push_back(std::move(stage));
      }
    }
    variant_.stages = std::move(kept);
  }

 private:
  struct Inlined {
    Scalar element;
    Weight weight;
    std::vector<Variable> computes;
  };

  static codegen::AxisSet axes_of(const Stage& stage) {
    return stage.kernel() != nullptr ? stage.kernel()->all_axes() : 0;
  }

  /// A scatter hands its base on, even with nothing to write.
  static bool has_no_points(const Stage& stage) {
    return stage.kernel() != nullptr && stage.continues.empty() &&
           stage.kernel()->count(axes_of(stage)).as_integer() == 0;
  }

  /// Counts readers on the way.
  std::vector<Stage> live_stages() {
    for (const BufferId result : variant_.results) ++readers_[result].count;
    std::vector<Stage> live;
    for (Stage& stage : std::views::reverse(variant_.stages)) {
      if (stage.kernel() != nullptr && readers_[stage.stores().front().buffer].count == 0) continue;
      if (has_no_points(stage)) continue;
      for (const BufferId base : stage.continues) ++readers_[base].count;
      for (const Scalar access : stage.accesses()) {
        const bool is_gather =
            std::ranges::any_of(access.operands(), [](Scalar x) { return x.reads_memory() && x.axes() != 0; });
        Readers& readers = readers_[access.buffer()];
        ++readers.count;
        readers.loop = stage.loop;
        readers.need_memory |= access.opcode() == Opcode::Load || access.axes() != axes_of(stage) || is_gather;
      }
      live.push_back(std::move(stage));
    }
    std::ranges::reverse(live);
    return live;
  }

  Weight absorb_inlined(Stage& stage) const {
    Weight weight;
    std::vector<Variable> computes;
    for (const Scalar node : codegen::nodes_of(stage.expressions())) {
      const Inlined* part = node.accesses_buffer() ? &inlined_[node.buffer()] : nullptr;
      if (part == nullptr) {
        weight.nodes += node.operands().empty() ? 0 : 1;
        weight.cost += node.reads_memory() || is_float(node.dtype()) ? cost_of(node) : 0;
      } else if (!part->element.defined()) {
        ++weight.nodes;
        weight.streams += node.axes() == axes_of(stage) ? 1 : 0;
      } else {
        weight = {weight.nodes + part->weight.nodes, weight.cost + part->weight.cost,
                  weight.streams + part->weight.streams};
        computes.insert(computes.end(), part->computes.begin(), part->computes.end());
      }
    }
    stage.computes.insert(stage.computes.begin(), computes.begin(), computes.end());
    return weight;
  }

  bool is_inlinable(const Stage& stage) const {
    const Kernel* kernel = stage.kernel();
    return variant_.request.control.is_enabled(fusion) && kernel != nullptr && kernel->kind == Kernel::Kind::Loops &&
           kernel->inner == 0 && !variant_.arrays[kernel->stores.front().buffer].is_pinned;
  }

  bool is_worth_inlining(const Stage& stage, const Weight& weight) const {
    const Readers& readers = readers_[stage.stores().front().buffer];
    if (readers.need_memory || weight.nodes > max_nodes_inlined) return false;
    const bool is_read_once = readers.count == 1 && readers.loop == stage.loop;
    return is_read_once || (weight.cost <= cheap_to_repeat && weight.streams <= 1);
  }

  Scalar expansion_of(Scalar read) {
    const Scalar element = inlined_[read.buffer()].element;
    const std::span<const Scalar> position = read.operands();
    if (!element.defined()) {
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
  std::vector<Inlined> inlined_;
  codegen::ScalarRewriter expand_;
};

}  // namespace

void inline_stages(StagedVariant& variant) { Inliner(variant).run(); }

}  // namespace kroton
