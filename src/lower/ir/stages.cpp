#include "lower/ir/stages.h"

#include <algorithm>

namespace kroton {

Scalar ArrayInfo::constant_at(Scalar offset) const {
  const std::int64_t at = offset.as_integer().value_or(-1);
  if (at < 0 || at >= constant->size()) return {};
  return visit_dtype(constant->dtype(),
                     [&]<class T>(T) { return offset.pool().constant(constant->dtype(), constant->data<T>()[at]); });
}

std::span<const codegen::Store> Stage::stores() const {
  if (const auto* external = std::get_if<External>(&work)) return external->stores;
  return kernel() != nullptr ? kernel()->stores : std::span<const codegen::Store>();
}

std::vector<Scalar> Stage::expressions() const {
  if (const auto* external = std::get_if<External>(&work)) return external->loads;
  if (const auto* bind = std::get_if<codegen::Bind>(&work)) return {bind->value};
  if (const auto* closing = std::get_if<Closing>(&work)) return closing->keeps;
  const auto* check = std::get_if<codegen::Check>(&work);
  if (check == nullptr) return kernel() != nullptr ? kernel()->expressions() : std::vector<Scalar>();
  return check->blame.value.defined() ? std::vector{check->holds, check->blame.value} : std::vector{check->holds};
}

void Stage::transform_expressions(codegen::ScalarRewriter& rewriter) {
  if (auto* bind = std::get_if<codegen::Bind>(&work)) {
    bind->value = rewriter(bind->value);
  } else if (auto* check = std::get_if<codegen::Check>(&work)) {
    check->holds = rewriter(check->holds);
    if (check->blame.value.defined()) check->blame.value = rewriter(check->blame.value);
  } else if (kernel() != nullptr) {
    kernel()->transform_expressions(rewriter);
  }
}

std::vector<BufferId> Stage::dependencies() const {
  std::vector<BufferId> arrays;
  for (const Scalar access : accesses()) arrays.push_back(access.buffer());
  arrays.insert(arrays.end(), continues.begin(), continues.end());
  return arrays;
}

std::vector<BufferId> buffers_of(const codegen::Step& step) {
  if (const auto* nest = std::get_if<codegen::Nest>(&step)) return nest->buffers;
  if (const auto* command = std::get_if<codegen::Command>(&step)) return command->buffers;
  if (const auto* call = std::get_if<codegen::CallOut>(&step)) {
    std::vector<BufferId> buffers;
    for (const codegen::CallOut::Operand& operand : call->operands) buffers.push_back(operand.buffer);
    return buffers;
  }
  if (const auto* bind = std::get_if<codegen::Bind>(&step)) return Stage{*bind}.dependencies();
  const auto* check = std::get_if<codegen::Check>(&step);
  return check != nullptr ? Stage{*check}.dependencies() : std::vector<BufferId>();
}

StagedVariant::StagedVariant(const VariantRequest& variant_request)
    : request(variant_request), symbols(lowered.program, variant_request.extents) {
  lowered.pool = std::make_unique<codegen::ScalarPool>(request.target.arithmetic);
}

bool StagedVariant::is_cached(const Kernel& kernel) const {
  const std::vector<Scalar> nodes = codegen::nodes_of(kernel.expressions());
  const auto holds_it_back = [&](Scalar x) {
    if (!x.accesses_buffer()) return x.opcode() == codegen::Opcode::Symbol;
    return !arrays[x.buffer()].is_cached || arrays[x.buffer()].is_read_behind_check;
  };
  return std::ranges::any_of(nodes, &Scalar::accesses_buffer) && std::ranges::none_of(nodes, holds_it_back) &&
         std::ranges::all_of(kernel.extents, &Scalar::is_constant);
}

bool StagedVariant::may_fail(const Stage& stage) {
  const auto is_data_dependent = [&](Scalar extent) { return symbols.is_data_dependent(extent); };
  const auto has_dynamic_size = [&](const codegen::Store& store) {
    return is_data_dependent(buffer(root_of(store.buffer)).count);
  };
  // A GPU's libraries may want memory, or refuse a size.
  if (request.target.has_gpu && stage.kernel() != nullptr && stage.kernel()->kind == Kernel::Kind::Product) return true;
  return stage.kernel() == nullptr || std::ranges::any_of(stage.kernel()->extents, is_data_dependent) ||
         std::ranges::any_of(stage.stores(), has_dynamic_size);
}

BufferId StagedVariant::root_of(BufferId id) {
  while (buffer(id).root != id) {
    // Halving the path keeps a long chain of in-place steps from costing its length at each step.
    BufferId& root = buffer(id).root;
    id = root = buffer(root).root;
  }
  return id;
}

std::set<BufferId> StagedVariant::roots_read(const Stage& stage) {
  std::set<BufferId> roots;
  for (const BufferId array : stage.dependencies()) roots.insert(buffer(array).root);
  return roots;
}

std::set<BufferId> StagedVariant::roots_written(const Stage& stage) {
  std::set<BufferId> roots;
  for (const codegen::Store& store : stage.stores()) roots.insert(buffer(store.buffer).root);
  return roots;
}

void StagedVariant::mark_read_behind_check(BufferId id) {
  arrays[id].is_read_behind_check = true;
  if (!arrays[id].view.defined()) return;
  for (const Scalar access : codegen::accesses_of({&arrays[id].view, 1}))
    arrays[access.buffer()].is_read_behind_check = true;
}

BufferId StagedVariant::add_temporary(DType dtype, Scalar count) {
  arrays.push_back({.extents = {count}});
  return lowered.program.add_buffer(dtype, count);
}

bool StagedVariant::is_small_state(BufferId id) {
  constexpr std::int64_t elements_limit = 16;
  return arrays[id].is_state && symbols.estimate(buffer(id).count) <= elements_limit;
}

int StagedVariant::end_of_turns(int stage) const {
  const bool is_a_pass = stages[stage].passes_after > 0 || (stage > 0 && stages[stage - 1].passes_after > 0);
  return is_a_pass ? stage + stages[stage].passes_after + 1 : stage;
}

std::vector<bool> StagedVariant::update_roots() const {
  std::vector<bool> roots(arrays.size());
  for (std::size_t i = 0; i < results.size(); ++i)
    roots[lowered.program.buffers[results[i]].root] = request.updated_leaves[i].has_value();
  for (const Carried& one : carried) roots[lowered.program.buffers[one.next].root] = true;
  return roots;
}

}  // namespace kroton
