#include "export/export_plan.h"

#include <algorithm>

#include "function/function_impl.h"
#include "graph/diagnostics.h"
#include "graph/shared/shared_value.h"
#include "graph/site.h"
#include "rewrite/calls.h"
#include "rewrite/pipeline.h"

namespace kroton {
namespace {

codegen::Target target_for(const ExportOptions& options, const Config& settings) {
  if (options.target != "host") return codegen::named_target(options.target, options.cpu);
  return codegen::host_target(options.cpu.empty() ? settings.cpu : options.cpu, settings.vector_bits);
}

/// Fills in the extents that are still unknown from the shapes that the user gives, if any.
std::vector<Shape> refined(std::vector<Shape> shapes, const std::vector<Shape>& given,
                           std::span<const Variable> inputs) {
  if (!given.empty() && given.size() != inputs.size())
    reject<TypeError>("the function has {} inputs, and {} shapes are given", inputs.size(), given.size());
  const auto agrees = [](std::int64_t known, std::int64_t extent) {
    return extent == unknown || extent == known || (known == unknown && extent >= 0);
  };
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (!std::ranges::equal(shapes[i], given[i], agrees))
      reject<ShapeError>("{} cannot have the shape {}", describe(inputs[i], shapes[i]), given[i]);
    Shape least;
    for (int axis = 0; axis < given[i].ndim(); ++axis) {
      shapes[i][axis] = std::max(shapes[i][axis], given[i][axis]);
      least.push_back(shapes[i][axis] == unknown ? 1 : shapes[i][axis]);
    }
    least.element_count();  // Throws if even the smallest such input would have too many elements.
  }
  return shapes;
}

std::vector<LeafExtent> leaf_extents(const FunctionGraph& graph, const ExportOptions& options) {
  const auto inputs = std::span(graph.leaves).first(graph.input_count);
  std::vector<Shape> declared;
  for (const Variable& input : inputs) declared.push_back(input.type().shape);
  const std::vector<Shape> shapes = refined(declared, options.shapes, inputs);
  const std::vector<Shape> example = refined(shapes, options.example, inputs);

  std::vector<LeafExtent> extents;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    for (int axis = 0; axis < inputs[i].ndim(); ++axis) {
      const std::int64_t value = example[i][axis];
      extents.push_back({value == unknown ? std::nullopt : std::optional(value), shapes[i][axis] == unknown});
    }
  }
  for (const Variable& shared : std::span(graph.leaves).subspan(graph.input_count)) {
    for (const std::int64_t extent : storage_of(shared).shape()) extents.push_back({extent});
  }
  return extents;
}

/// The precompute blocks of baked values run on the host, so the host must have the instructions that the target's code
/// relies on.
bool can_precompute_here(const codegen::Target& target) {
  const codegen::ArithmeticFeatures here = codegen::host_target("native", 0).arithmetic;
  return here.fused_multiply_add >= target.arithmetic.fused_multiply_add && here.rounding >= target.arithmetic.rounding;
}

}  // namespace

ExportPlan::ExportPlan(const Function& function, const ExportOptions& options)
    : graph(function.impl().own_graph()),
      target(target_for(options, function.impl().compiled->settings)),
      leaves(graph.leaves.size()),
      order_(optimize(inline_calls(graph.results), graph.control)) {
  assign_roles(options.supplied);
  lower_until_settled(leaf_extents(graph, options), function.impl().compiled->settings);
  for (const NodeAtSteps& call : lowered.call_outs) {
    const Site site(call.node->origin());
    reject<ExportError>("the op {} cannot be exported, because it is not generated code", call.node->op().name());
  }
  split_off_precompute_blocks();
}

const Tensor& ExportPlan::value_of(int leaf) const { return storage_of(graph.leaves[leaf]); }

bool ExportPlan::allocates() const {
  return std::ranges::any_of(lowered.program.steps,
                             [](const codegen::Step& step) { return std::holds_alternative<codegen::Allocate>(step); });
}

void ExportPlan::assign_roles(const SharedSelection& supplied) {
  const VariableSet listed(supplied.listed.begin(), supplied.listed.end());
  for (int leaf = graph.input_count; leaf < std::ssize(leaves); ++leaf) {
    leaves[leaf].is_supplied = supplied.all || listed.contains(graph.leaves[leaf]);
    leaves[leaf].role = leaves[leaf].is_supplied ? LeafRole::Supplied : LeafRole::Baked;
  }
  if (!listed.empty() && std::ranges::none_of(leaves, &Leaf::is_supplied))
    reject<ExportError>("the function uses none of the variables in `.supplied`, such as {}", supplied.listed.front());
  for (int update = 0; update < graph.update_count(); ++update)
    leaves[graph.leaf_of_update(update)].role = LeafRole::State;
}

void ExportPlan::lower_until_settled(std::vector<LeafExtent> extents, const Config& settings) {
  Config choices = settings;
  if (!can_precompute_here(target)) choices.disable_rewrites.emplace_back(caching_name);
  const RewriteControl control(choices);
  const auto lower_once = [&](bool in_place) {
    lowered = lower({.order = order_,
                     .leaves = graph.leaves,
                     .extents = extents,
                     .updated_leaves = graph.updated_leaves,
                     .options = {.target = target, .control = control, .may_update_in_place = in_place},
                     .is_the_only_one = true});
  };
  do {
    lower_once(true);
  } while (free_what_changes(extents));
  // A call that runs out of memory must leave the state as it was, and may find that out only at its end. So such a
  // function cannot update in place.
  const bool may_fail_while_running =
      allocates() || std::ranges::any_of(lowered.results, &ResultPlan::is_data_dependent);
  if (may_fail_while_running && std::ranges::any_of(lowered.results, &ResultPlan::in_place)) lower_once(false);
}

/// Makes an extent of the state free if an update may change it. Returns whether any extent became free that was not
/// free before.
bool ExportPlan::free_what_changes(std::vector<LeafExtent>& extents) {
  std::vector<int> first_extents{0};
  for (const Variable& leaf : graph.leaves) first_extents.push_back(first_extents.back() + leaf.ndim());
  bool has_freed = false;
  for (int update = 0; update < graph.update_count(); ++update) {
    const int leaf = graph.leaf_of_update(update);
    for (int axis = 0; axis < graph.leaves[leaf].ndim(); ++axis) {
      if (lowered.result_shapes[graph.output_count + update][axis].is(lowered.leaf_shapes[leaf][axis])) continue;
      leaves[leaf].changes_shape = true;
      LeafExtent& extent = extents[first_extents[leaf] + axis];
      if (!extent.is_free) has_freed = true;
      extent.is_free = true;
    }
  }
  return has_freed;
}

void ExportPlan::split_off_precompute_blocks() {
  codegen::Program& program = lowered.program;
  main_steps_ = program.steps;
  for (std::size_t i = 0; i < lowered.precompute_blocks.size(); ++i) {
    const std::span<const codegen::Step> block = codegen::whole_block(main_steps_);
    precompute_steps_.push_back(block.subspan(1, block.size() - 2));
    main_steps_ = main_steps_.subspan(block.size());
  }

  for (const std::span<const codegen::Step> block : precompute_steps_) {
    std::set<codegen::BufferId> placed;
    std::int64_t bytes = 0;
    for (const codegen::Step& step : block) {
      for (const codegen::BufferId id : buffers_of(step)) {
        codegen::Buffer& buffer = program.buffers[program.buffers[id].root];
        if (buffer.storage != codegen::Buffer::Storage::Arena || !placed.insert(buffer.root).second) continue;
        buffer.offset = lowered.pool->integer(bytes);
        bytes += aligned(buffer.count.as_integer().value() * size_of(buffer.dtype));
      }
    }
    precompute_arena_bytes = std::max(precompute_arena_bytes, bytes);
  }
}

std::set<int> slots_used(const codegen::Program& program, std::span<const codegen::Step> steps) {
  std::set<int> slots;
  for (const codegen::Step& step : steps) {
    for (const codegen::BufferId id : buffers_of(step)) {
      const codegen::Buffer& buffer = program.buffers[program.buffers[id].root];
      if (buffer.storage == codegen::Buffer::Storage::Table) slots.insert(buffer.slot);
    }
  }
  return slots;
}

}  // namespace kroton
