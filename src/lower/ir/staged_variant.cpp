#include "lower/ir/staged_variant.h"

#include <algorithm>
#include <utility>

namespace kroton {
namespace {

using RunRewrite = std::function<StageList(StageList, StagedVariant::Loops)>;

void rewrite_runs_in(StageList& list, std::vector<const LoopBlock*>& loops, const RunRewrite& rewrite) {
  StageList run;
  const auto end_run = [&] {
    if (!run.empty()) append(list, rewrite(std::exchange(run, {}), loops));
  };
  for (Stage& stage : std::exchange(list, {})) {
    if (!stage.is_barrier()) {
      run.push_back(std::move(stage));
      continue;
    }
    end_run();
    const auto* const loop = stage.as<LoopBlock>();
    if (loop != nullptr) loops.push_back(loop);
    if (stage.as<TiledBlock>() == nullptr) {
      for (StageList* child : stage.children()) rewrite_runs_in(*child, loops, rewrite);
    }
    if (loop != nullptr) loops.pop_back();
    list.push_back(std::move(stage));
  }
  end_run();
}

/// Returns whether there was one.
bool remove_unread_stores(Kernel& kernel, const std::vector<bool>& is_read) {
  if (std::erase_if(kernel.stores, [&](const codegen::Store& store) { return !is_read[store.buffer]; }) == 0)
    return false;
  const auto assigns = [](const codegen::Store& store) { return store.combine == codegen::Combine::Assign; };
  if (kernel.kind == Kernel::Kind::Loops && std::ranges::all_of(kernel.stores, assigns)) kernel.inner = 0;
  return true;
}

void remove_empty_stages_in(StageList& list) {
  for (Stage& stage : list) {
    for (StageList* child : stage.children()) remove_empty_stages_in(*child);
  }
  std::erase_if(list, [](const Stage& stage) {
    const auto* region = stage.as<TiledBlock>();
    return region != nullptr ? region->body.empty() : stage.kernel() != nullptr && stage.stores().empty();
  });
}

}  // namespace

Scalar ArrayInfo::constant_at(Scalar offset) const {
  const std::int64_t at = offset.as_integer().value_or(-1);
  if (at < 0 || at >= constant->size()) return {};
  return visit_dtype(constant->dtype(),
                     [&]<class T>(T) { return offset.pool().constant(constant->dtype(), constant->data<T>()[at]); });
}

StagedVariant::StagedVariant(const LoweringOptions& lowering_options, std::span<const LeafExtent> extents)
    : options(lowering_options), symbols(lowered.program, extents) {
  lowered.pool = std::make_unique<codegen::ScalarPool>(options.target.arithmetic);
}

BufferId StagedVariant::add_array(DType dtype, ArrayInfo info) {
  Scalar count = pool().integer(1);
  for (const Scalar extent : info.extents) count = count * extent;
  arrays.push_back(std::move(info));
  return lowered.program.add_buffer(dtype, count);
}

void StagedVariant::put_in_table(BufferId id) {
  buffer(id).storage = codegen::Buffer::Storage::Table;
  buffer(id).slot = lowered.program.table_size++;
}

BufferId StagedVariant::root_of(BufferId id) {
  while (buffer(id).root != id) {
    // Halving the path keeps a long chain of in-place kernels from costing its length for each of them.
    buffer(id).root = buffer(buffer(id).root).root;
    id = buffer(id).root;
  }
  return id;
}

void StagedVariant::flatten_aliases() {
  for (BufferId id = 0; id < std::ssize(arrays); ++id) buffer(id).root = root_of(id);
}

std::set<BufferId> StagedVariant::roots_read(const Stage& stage) {
  std::set<BufferId> roots;
  inspect_stages(stage, [&](const Stage& one) {
    for (const BufferId array : one.reads()) roots.insert(root_of(array));
  });
  return roots;
}

std::set<BufferId> StagedVariant::roots_written(const Stage& stage) {
  std::set<BufferId> roots;
  inspect_stages(stage, [&](const Stage& one) {
    for (const BufferId array : one.writes()) roots.insert(root_of(array));
  });
  return roots;
}

std::vector<bool> StagedVariant::update_roots() {
  std::vector<bool> is_update(arrays.size());
  for (const StagedResult& result : results) is_update[root_of(result.array)] = result.updated_leaf.has_value();
  for_each_stage([&](const Stage& stage) {
    if (const auto* loop = stage.as<LoopBlock>()) {
      for (const LoopState& state : loop->states) is_update[root_of(state.next)] = true;
    }
  });
  return is_update;
}

bool StagedVariant::is_small_state(BufferId id) {
  constexpr std::int64_t max_small_elements = 16;
  return arrays[id].is_state && symbols.estimate(buffer(id).count) <= max_small_elements;
}

bool StagedVariant::may_fail(const Stage& stage) {
  if (const auto* region = stage.as<TiledBlock>())
    return std::ranges::any_of(region->body, [&](const Stage& inner) { return may_fail(inner); });
  const Kernel* kernel = stage.kernel();
  // A GPU's libraries may want memory, or refuse a size.
  if (kernel == nullptr || (options.target.has_gpu && kernel->kind == Kernel::Kind::Product)) return true;
  const auto is_dynamic = [&](Scalar size) { return symbols.is_data_dependent(size); };
  const auto allocates = [&](BufferId array) { return is_dynamic(buffer(root_of(array)).count); };
  return std::ranges::any_of(kernel->extents, is_dynamic) || std::ranges::any_of(stage.writes(), allocates);
}

bool StagedVariant::is_cacheable(const Kernel& kernel, const Stage& stage) const {
  // A call need not run a subprogram, and would then leave its cached arrays stale.
  if (current_subprogram != nullptr) return false;
  const auto is_fixed = [](Scalar x) { return !x.defined() || x.is_constant(); };
  if (kernel.selection && !(is_fixed(kernel.selection->count) && is_fixed(kernel.selection->skipped))) return false;
  const std::vector<Scalar> nodes = codegen::nodes_of(kernel.expressions());
  const auto varies_between_calls = [&](Scalar x) {
    if (!x.accesses_buffer()) return x.opcode() == codegen::Opcode::Symbol;
    return !arrays[x.buffer()].is_cached || stage.checked_reads.contains(x.buffer());
  };
  const BufferId target = kernel.stores.front().buffer;
  const bool is_table = target < std::ssize(arrays) && arrays[target].is_table;
  return (is_table || std::ranges::any_of(nodes, &Scalar::accesses_buffer)) &&
         std::ranges::none_of(nodes, varies_between_calls) && std::ranges::all_of(kernel.extents, &Scalar::is_constant);
}

void StagedVariant::with_each_subprogram(const std::function<void()>& work) {
  lowered.program.subprograms.resize(subprograms.size());
  StageList own_precompute = std::exchange(precompute, {});
  const Form own_form = form;
  for (std::size_t number = 0; number < subprograms.size(); ++number) {
    const auto exchange_places = [&] {
      std::swap(leaves, subprograms[number].leaves);
      std::swap(results, subprograms[number].results);
      std::swap(body, subprograms[number].body);
      std::swap(lowered.program.steps, lowered.program.subprograms[number]);
    };
    current_subprogram = &subprograms[number];
    exchange_places();
    work();
    exchange_places();
    form = own_form;
  }
  current_subprogram = nullptr;
  precompute = std::move(own_precompute);
  work();
}

void StagedVariant::for_each_stage(const std::function<void(Stage&)>& action) {
  for (StageList* list : {&precompute, &body}) {
    for (Stage& stage : *list) kroton::for_each_stage(stage, action);
  }
}

void StagedVariant::rewrite_runs(const RunRewrite& rewrite) {
  std::vector<const LoopBlock*> loops;
  for (StageList* list : {&precompute, &body}) rewrite_runs_in(*list, loops, rewrite);
}

void StagedVariant::remove_dead_stores() {
  // A store may have been the last reader of another, so repeat until none is removed.
  for (bool changed = true; changed;) {
    changed = false;
    std::vector<bool> is_read(arrays.size());
    for (const StagedResult& result : results) is_read[result.array] = true;
    for_each_stage([&](const Stage& stage) {
      for (const BufferId array : stage.reads()) is_read[array] = true;
    });
    for_each_stage([&](Stage& stage) {
      if (stage.kernel() != nullptr && remove_unread_stores(*stage.kernel(), is_read)) changed = true;
    });
    remove_empty_stages();
  }
}

void StagedVariant::remove_empty_stages() {
  for (StageList* list : {&precompute, &body}) remove_empty_stages_in(*list);
}

}  // namespace kroton
