#pragma once

// A variant while the passes work on it: its arrays, and the stages that compute them.

#include <set>
#include <string>

#include "codegen/schedule/schedule.h"
#include "lower/ir/lowered_variant.h"
#include "lower/ir/stages.h"
#include "lower/ir/symbols.h"

namespace kroton {

/// An array has the same number as its buffer in the program, which holds its dtype, its size and its root.
struct ArrayInfo {
  /// An element of a constant, if its offset is a constant too. Otherwise it is undefined.
  Scalar constant_at(Scalar offset) const;

  /// Axes of extent 1 are left out here and in kernels, so that shapes which differ only by such axes are one domain.
  std::vector<Scalar> extents{};
  /// If defined, an element in terms of the indices along the array's own axes. No stage computes a view.
  Scalar view{};
  /// If not null, the values.
  const Tensor* constant = nullptr;
  /// For the result of an elementwise stage: the length of the longest chain of such stages that ends in it.
  int formula_depth = 0;
  /// It may not be inlined into its readers.
  bool is_pinned = false;
  /// Several stages write it, or one stage that does not simply write each element at its own point.
  bool is_pieced = false;
  /// It is where a loop keeps a state.
  bool is_state = false;
  /// See `Lowering::lead_layout`.
  bool leads_layout = false;
  /// See `Lowering::note_bound`.
  Scalar bound{};
  /// See `Lowering::table`.
  bool is_table = false;
  /// It keeps its value from call to call, until a shared variable changes.
  bool is_cached = false;
};

/// An input or a shared variable.
struct StagedLeaf {
  BufferId array;
  /// Empty if the user has given it none.
  std::string name{};
  /// Whether it is a shared variable that the function does not update, and whose changes can be seen.
  bool is_cacheable = false;
};

/// An output, or the next value of a shared variable.
struct StagedResult {
  BufferId array;
  std::optional<int> updated_leaf{};
};

/// A subgraph that is compiled once, for the extents of its arguments. It has stages of its own, and shares the
/// variant's arrays and symbols.
struct StagedSubprogram {
  std::vector<StagedLeaf> leaves;
  std::vector<StagedResult> results;
  StageList body;
  /// The memory plan sets it.
  Scalar arena_bytes{};
};

struct StagedVariant {
  /// How far the passes have come. The verifier holds each form to its own rules.
  enum class Form : std::uint8_t {
    Built,      ///< Each kernel has one store, and may read by coordinates.
    Inlined,    ///< Every access is a load.
    Fused,      ///< A kernel may have several stores, and may come before the kernels that it reads.
    Ordered,    ///< Each stage again comes after those that it depends on.
    Expanded,   ///< The only tiling regions left are those that become one nest.
    Scheduled,  ///< The program has its steps.
    Planned,    ///< Each buffer has its place.
  };

  /// `extents` are those of the leaves, and become the first symbols.
  StagedVariant(const LoweringOptions& lowering_options, std::span<const LeafExtent> extents);

  codegen::ScalarPool& pool() const { return *lowered.pool; }
  codegen::Buffer& buffer(BufferId id) { return lowered.program.buffers[id]; }
  const codegen::Buffer& buffer(BufferId id) const { return lowered.program.buffers[id]; }
  codegen::Estimator estimator() {
    return [this](Scalar extent) { return symbols.estimate(extent); };
  }
  BufferId add_array(DType dtype, ArrayInfo info);
  /// Makes a buffer of the program an entry of the caller's table.
  void put_in_table(BufferId id);

  /// Arrays that share memory form an alias set. This gives the set's root, which owns the memory.
  BufferId root_of(BufferId id);
  /// Points every array straight at its root, as a pass that has joined alias sets must leave them.
  void flatten_aliases();
  /// The roots of what the stage, or any stage within it, reads or writes.
  std::set<BufferId> roots_read(const Stage& stage);
  std::set<BufferId> roots_written(const Stage& stage);
  /// For each array, whether it is the root of an update or of a state's next value.
  std::vector<bool> update_roots();

  /// Whether the array is a state so small that it should stay apart from other arrays, and so live in registers.
  bool is_small_state(BufferId id);
  /// Whether a call could end at this stage or within it: at a check, at a call-out, or for want of memory.
  bool may_fail(const Stage& stage);
  /// Whether the kernel's results can be cached. `stage` is the stage that the kernel is, or does some work for.
  bool is_cacheable(const Kernel& kernel, const Stage& stage) const;

  /// Runs `work` on each subprogram in turn, and then on the variant itself. While a subprogram has its turn, its
  /// leaves, results, stages and program steps stand in the variant's own members.
  void with_each_subprogram(const std::function<void()>& work);

  /// Calls `action` with every stage, in the order in which they run, each block before its children.
  void for_each_stage(const std::function<void(Stage&)>& action);
  /// Replaces each *run*, a longest sequence of stages with no barrier among them, by what `rewrite` makes of it.
  /// It goes in the order in which they run, and not into tiling regions. `rewrite` is also given the loops around the
  /// run.
  using Loops = std::span<const LoopBlock* const>;
  void rewrite_runs(const std::function<StageList(StageList run, Loops loops)>& rewrite);
  /// Removes the stores that nothing reads, and the kernels that are then left with no store.
  void remove_dead_stores();
  /// Removes the kernels that have no store, and the tiling regions that are then left with no kernel.
  void remove_empty_stages();

  const LoweringOptions options;
  Form form = Form::Built;
  LoweredVariant lowered;
  Symbols symbols;
  std::vector<ArrayInfo> arrays;
  std::vector<StagedLeaf> leaves;
  std::vector<StagedResult> results;
  /// The kernels that compute cached arrays. They run only in a call that finds a shared variable changed.
  StageList precompute;
  StageList body;
  /// Each calls only those before it.
  std::vector<StagedSubprogram> subprograms;
  /// The one that has its turn, if any.
  StagedSubprogram* current_subprogram = nullptr;
};

}  // namespace kroton
