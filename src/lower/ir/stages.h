#pragma once

// The stage IR, which lies between the graph and the loop nests. A *stage* is a kernel, some other single action, or a
// block that owns further stages. docs/ir-stages.md shows stages in print.

#include <kroton/variable.h>

#include <functional>
#include <map>
#include <variant>
#include <vector>

#include "codegen/ir/analysis.h"
#include "codegen/ir/kernel.h"
#include "codegen/ir/procedure.h"
#include "codegen/ir/program.h"

namespace kroton {

using codegen::BufferId;
using codegen::Kernel;
using codegen::Procedure;
using codegen::Scalar;

struct Stage;
/// Each stage comes after those that it depends on.
using StageList = std::vector<Stage>;

/// Has the caller run an op that is not generated code, or else runs a subprogram. Either reads all of each input, and
/// writes all of each result.
struct CallOutStage {
  /// Among the call-outs, or among the subprograms.
  int number;
  std::vector<codegen::CallOut::Operand> inputs;
  std::vector<codegen::CallOut::Operand> results;
  /// Whether the op is seen from outside, as a collective is.
  bool is_effect = false;
  bool is_subprogram = false;
};

struct IfBlock {
  /// It reads no memory.
  Scalar condition;
  StageList body;
  /// See `codegen::If::undoes`.
  bool undoes = false;
};

/// The three arrays of one state of a loop.
struct LoopState {
  /// What a step reads. It has the initial value before the loop.
  BufferId current;
  /// What the body computes for the next step.
  BufferId next;
  /// What the commit writes. It lives in the memory of `current`.
  BufferId last;
};

struct LoopBlock {
  codegen::Repeat steps;
  StageList body;
  /// Ends each step by copying the states' next values. It is apart from the body so that no state changes before
  /// every next value is computed.
  StageList commit;
  std::vector<LoopState> states{};
  /// If it is defined and holds after a step, the loop ends. It reads no memory.
  Scalar stop{};
};

/// A tiling region. Each kernel in it has a *row axis*, and all of those axes have one extent. The region runs its
/// whole body for one block of rows, then for the next block, and so on. An array that only the region uses then needs
/// memory for just one block.
struct TiledBlock {
  enum class Blocking : std::uint8_t {
    /// The kernels become one loop nest, whose schedule chooses the blocks and divides them among tasks.
    InOneNest,
    /// Each block has `block_rows` rows, and each kernel has its own schedule.
    BySize,
    /// Each part is a single block. The body may hold a loop.
    ByParts,
  };

  Blocking blocking;
  Scalar block_rows{};
  /// If defined, the blocks are divided into this many parts, which may run on different threads.
  Scalar parts{};
  /// For an outermost region that is blocked by size: roughly how much memory each part would need to itself.
  Scalar scratch_bytes{};
  /// `expand_regions` finds these roots: those that need memory for one block only, and those that no later stage uses.
  std::vector<BufferId> locals{};
  std::vector<BufferId> unneeded{};
  StageList body;
};

/// What `expand_regions` makes of a region's parts.
struct ParallelBlock {
  codegen::Fork parts;
  StageList body;
  /// Each part has its own copy of these arrays.
  std::vector<BufferId> private_arrays{};
  /// If set, a call in which there is one part has threads divide each of its kernels.
  bool has_large_kernels = false;
};

struct Stage {
  /// A `Check` that has a value to blame tests elements, and no stage relies on it. Any other `Check` tests extents.
  std::variant<Kernel, Procedure, codegen::Bind, codegen::Check, CallOutStage, IfBlock, LoopBlock, TiledBlock,
               ParallelBlock>
      work;
  /// The graph's variables that it computes.
  std::vector<Variable> computes{};
  /// The arrays whose memory a scatter goes on to change.
  std::vector<BufferId> continues{};
  /// Its reads of these arrays are in bounds only because a check of extents has passed. Each array has the number of
  /// the last such check, and no such read may be hoisted above that check.
  std::map<BufferId, int> checked_reads{};
  /// For a kernel: its row axis in each tiling region around it, outermost first. A kernel that has no row axis is
  /// repeated by each part.
  std::vector<std::optional<int>> row_axes{};

  template <class Kind>
  Kind* as() {
    return std::get_if<Kind>(&work);
  }
  template <class Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&work);
  }
  Kernel* kernel() { return as<Kernel>(); }
  const Kernel* kernel() const { return as<Kernel>(); }

  /// The lists of stages that a block owns, in the order in which they run. Other stages have none.
  std::vector<StageList*> children();
  std::vector<const StageList*> children() const;
  /// No pass moves another stage across a barrier. Blocks, effects, and the stages that bind or check an extent are
  /// barriers.
  bool is_barrier() const;

  // These are about the stage itself, and not about its children.

  std::span<const codegen::Store> stores() const;
  std::vector<Scalar> expressions() const;
  void transform_expressions(codegen::ScalarRewriter& rewriter);
  /// Each distinct read or load in its expressions.
  std::vector<Scalar> accesses() const { return codegen::accesses_of(expressions()); }
  /// The arrays that it reads with no expression to show how: a call-out's inputs, a scatter's bases, and the states
  /// that a loop hands from each step to the next.
  std::vector<BufferId> whole_reads() const;
  /// All the arrays that it reads. Some may be listed twice.
  std::vector<BufferId> reads() const;
  std::vector<BufferId> writes() const;
  /// Notes that its reads of an array depend on a check.
  void add_checked_read(BufferId array, int check);
};

/// Calls `action` with the stage, and then with each stage within it.
void for_each_stage(Stage& stage, const std::function<void(Stage&)>& action);
void inspect_stages(const Stage& stage, const std::function<void(const Stage&)>& action);

/// Moves the stages to the end of the list.
void append(StageList& list, StageList stages);

}  // namespace kroton
