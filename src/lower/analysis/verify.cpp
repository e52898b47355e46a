#include "lower/analysis/verify.h"

#include <algorithm>

#include "codegen/ir/verify.h"
#include "codegen/schedule/product_axes.h"
#include "graph/diagnostics.h"
#include "lower/analysis/row_access.h"
#include "lower/ir/print.h"

namespace kroton {
namespace {

using codegen::Malformed;
using codegen::require;
using Form = StagedVariant::Form;

/// A broken rule, with the stage that breaks it.
struct BrokenStage : std::logic_error {
  BrokenStage(const char* rule, const Stage& broken) : logic_error(rule), stage(&broken) {}

  const Stage* stage;
};

class StageVerifier {
 public:
  explicit StageVerifier(StagedVariant& variant)
      : variant_(variant), program_(variant.lowered.program), is_written_(variant.arrays.size()) {}

  void run() {
    require(variant_.arrays.size() == program_.buffers.size(), "the arrays and the buffers are not as many");
    for (const codegen::Buffer& buffer : program_.buffers)
      require(program_.buffers.at(buffer.root).root == buffer.root, "an array's root is not its own root");
    variant_.for_each_stage([&](const Stage& stage) {
      for (const BufferId array : stage.writes()) {
        if (exists(array)) has_writer_.insert(variant_.root_of(array));
      }
    });
    for (const StagedLeaf& leaf : variant_.leaves) is_written_[leaf.array] = true;
    // An array that is filled piece by piece may have no piece, as the stack of a loop without steps has no row.
    for (BufferId id = 0; id < std::ssize(variant_.arrays); ++id) {
      if (variant_.arrays[id].is_pieced) is_written_[variant_.root_of(id)] = true;
    }
    verify_list(variant_.precompute, {.is_precompute = true});
    verify_list(variant_.body, {});
  }

 private:
  struct Place {
    bool is_precompute = false;
    /// How many tiling regions are around.
    std::size_t regions = 0;
  };

  bool exists(BufferId array) const { return array >= 0 && array < std::ssize(variant_.arrays); }

  void verify_list(const StageList& list, Place place) {
    for (const Stage& stage : list) {
      checking(stage, [&] { verify_alone(stage, place); });
      const auto* region = stage.as<TiledBlock>();
      for (const StageList* child : stage.children())
        verify_list(*child, {place.is_precompute, place.regions + (region != nullptr ? 1 : 0)});
      checking(stage, [&] {
        verify_accesses(stage);
        if (region != nullptr) verify_region(*region, place.regions);
      });
    }
  }

  static void checking(const Stage& stage, const std::function<void()>& check) try {
    check();
  } catch (const Malformed& error) {
    throw BrokenStage(error.what(), stage);
  }

  void verify_control(Scalar expression, DType dtype) const {
    codegen::verify(expression, dtype, {program_});
    require(!expression.reads_memory(), "a block's condition or count reads memory");
  }

  void verify_alone(const Stage& stage, Place place) {
    const codegen::ScalarScope scope{.program = program_, .allows_reads = variant_.form == Form::Built};
    if (stage.kernel() != nullptr) verify_kernel(stage, place);
    if (const auto* procedure = stage.as<Procedure>()) {
      const codegen::AxisSet axes = codegen::axis_bit(static_cast<int>(procedure->batch.size()) + 2) - 1;
      codegen::verify(stage.expressions(), {program_, axes, scope.allows_reads});
    }
    if (const auto* bind = stage.as<codegen::Bind>()) {
      codegen::verify(bind->value, DType::Int64, scope);
      require(variant_.symbols.is_data_dependent(variant_.pool().symbol(bind->symbol)),
              "it binds a shape-derived symbol");
    }
    if (const auto* check = stage.as<codegen::Check>()) {
      codegen::verify(check->holds, DType::Bool, scope);
      if (stage.is_barrier()) passed_checks_.insert(check->number);
    }
    if (const auto* branch = stage.as<IfBlock>()) verify_control(branch->condition, DType::Bool);
    if (const auto* loop = stage.as<LoopBlock>()) verify_loop(*loop);
    if (const auto* parallel = stage.as<ParallelBlock>()) verify_control(parallel->parts.count, DType::Int64);
    const bool holds_kernels = stage.kernel() != nullptr || stage.as<TiledBlock>() != nullptr;
    require(holds_kernels || place.regions == 0 || stage.as<LoopBlock>() != nullptr, "it cannot be in a tiling region");
    require(holds_kernels || !place.is_precompute, "only kernels can be precomputed");
  }

  void verify_kernel(const Stage& stage, Place place) const {
    const Kernel& kernel = *stage.kernel();
    codegen::verify(kernel, program_, variant_.form == Form::Built);
    require(variant_.form >= Form::Fused || kernel.stores.size() == 1, "it has several stores before fusion");
    require((kernel.kind == Kernel::Kind::Scatter) == !stage.continues.empty(),
            "only a scatter continues an array, and every scatter does");
    if (kernel.kind == Kernel::Kind::Product) {
      const std::optional<codegen::Factors> factors = codegen::factors_of(kernel.term);
      // A GPU's block may get a single row of a product, for which it needs no register tile.
      const bool may_have_one_row = variant_.options.target.has_gpu && variant_.form >= Form::Expanded;
      require(
          factors && (may_have_one_row || codegen::ProductAxes(kernel, *factors).has_both_sides(kernel.long_axes())),
          "a product needs two factors, each with an axis of its own");
    }
    require(stage.row_axes.size() == place.regions, "it needs one row axis for each tiling region around it");
    for (const std::optional<int> axis : stage.row_axes) require(axis < kernel.rank(), "its row axis is out of range");
    require(!place.is_precompute || variant_.is_cacheable(kernel, stage),
            "it is precomputed, but varies between calls");
  }

  void verify_loop(const LoopBlock& loop) const {
    verify_control(loop.steps.count, DType::Int64);
    if (loop.stop.defined()) verify_control(loop.stop, DType::Bool);
    for (const LoopState& state : loop.states)
      require(variant_.root_of(state.last) == variant_.root_of(state.current), "a state has two memories");
  }

  void verify_accesses(const Stage& stage) {
    for (const Scalar access : stage.accesses()) {
      require(access.opcode() != codegen::Opcode::Read ||
                  access.operands().size() == variant_.arrays[access.buffer()].extents.size(),
              "a read has the wrong number of coordinates");
    }
    for (const BufferId array : stage.reads()) {
      require(exists(array) && !variant_.arrays[array].view.defined(), "it reads a view, which has no memory");
      const BufferId root = variant_.root_of(array);
      const bool needs_no_writer =
          variant_.arrays[root].constant != nullptr || variant_.buffer(root).count.as_integer() == 0;
      const bool has_value =
          variant_.form == Form::Fused ? has_writer_.contains(root) || is_written_[root] : is_written_[root];
      // The total of a region's blocks starts from whatever it holds, and ignores that in the first block.
      const bool is_own_total = variant_.form == Form::Expanded && std::ranges::count(stage.writes(), array) != 0;
      require(has_value || needs_no_writer || is_own_total, "it reads an array before that is written");
    }
    for (const BufferId array : stage.writes()) {
      require(exists(array) && !variant_.arrays[array].view.defined() && variant_.arrays[array].constant == nullptr,
              "it writes a view or a constant");
      is_written_[variant_.root_of(array)] = true;
    }
    for (const auto& [array, check] : stage.checked_reads)
      require(passed_checks_.contains(check), "it comes before a check that it depends on");
  }

  void verify_region(const TiledBlock& region, std::size_t depth) const {
    using enum TiledBlock::Blocking;
    require(region.block_rows.defined() == (region.blocking == BySize), "only blocking by size has a size");
    require(region.parts.defined() ? region.blocking != InOneNest : region.blocking != ByParts,
            "its parts do not go with its blocking");
    for (const Stage& stage : region.body) {
      const auto* inner = stage.as<TiledBlock>();
      require(inner == nullptr || !inner->parts.defined() || (depth == 0 && !region.parts.defined()),
              "a region with parts is deeper than the second level, or is inside another with parts");
    }
    const Scalar rows = rows_of(region, depth);
    require(rows.defined(), "it has no rows");
    for (const Stage* stage : kernels_in(region)) {
      const std::optional<int> axis = stage->row_axes[depth];
      require(axis ? stage->kernel()->extents[*axis].is(rows) : region.blocking == ByParts, "its kernels' rows differ");
    }
    if (variant_.form == Form::Expanded) return require(region.blocking == InOneNest, "it has not been expanded");
    require(RowAccesses(variant_, region, depth).is_legal(), "one block of rows needs what another block writes");
  }

  StagedVariant& variant_;
  const codegen::Program& program_;
  /// By root.
  std::vector<bool> is_written_;
  std::set<BufferId> has_writer_;
  std::set<int> passed_checks_;
};

}  // namespace

void verify(StagedVariant& variant, std::string_view after_pass) {
  const std::string start = fmt::format("the pass \"{}\" has left a malformed variant", after_pass);
  try {
    if (variant.form >= Form::Scheduled) return codegen::verify(variant.lowered.program, variant.form == Form::Planned);
    StageVerifier(variant).run();
  } catch (const BrokenStage& broken) {
    throw InternalError(
        fmt::format("{}: {}. The stage is:\n{}", start, broken.what(), to_string(*broken.stage, variant)));
  } catch (const Malformed& error) {
    throw InternalError(fmt::format("{}: {}", start, error.what()));
  }
}

}  // namespace kroton
