#include "lower/ir/stages.h"

#include <algorithm>

namespace kroton {
namespace {

template <class List, class AnyStage>
std::vector<List*> children_of(AnyStage& stage) {
  if (auto* branch = stage.template as<IfBlock>()) return {&branch->body};
  if (auto* loop = stage.template as<LoopBlock>()) return {&loop->body, &loop->commit};
  if (auto* region = stage.template as<TiledBlock>()) return {&region->body};
  if (auto* parallel = stage.template as<ParallelBlock>()) return {&parallel->body};
  return {};
}

template <class AnyStage, class Action>
void visit_tree(AnyStage& stage, const Action& action) {
  action(stage);
  for (auto* list : stage.children()) {
    for (AnyStage& child : *list) visit_tree(child, action);
  }
}

}  // namespace

std::vector<StageList*> Stage::children() { return children_of<StageList>(*this); }
std::vector<const StageList*> Stage::children() const { return children_of<const StageList>(*this); }

bool Stage::is_barrier() const {
  if (const auto* check = as<codegen::Check>()) return !check->blame.value.defined();
  if (const auto* call = as<CallOutStage>()) return call->is_effect;
  return kernel() == nullptr && as<Procedure>() == nullptr;
}

std::span<const codegen::Store> Stage::stores() const {
  return kernel() != nullptr ? kernel()->stores : std::span<const codegen::Store>();
}

std::vector<Scalar> Stage::expressions() const {
  if (kernel() != nullptr) return kernel()->expressions();
  if (const auto* bind = as<codegen::Bind>()) return {bind->value};
  if (const auto* procedure = as<Procedure>()) {
    std::vector<Scalar> elements;
    for (const Procedure::Input& input : procedure->inputs) elements.push_back(input.element);
    return elements;
  }
  const auto* check = as<codegen::Check>();
  if (check == nullptr) return {};
  return check->blame.value.defined() ? std::vector{check->holds, check->blame.value} : std::vector{check->holds};
}

void Stage::transform_expressions(codegen::ScalarRewriter& rewriter) {
  if (auto* bind = as<codegen::Bind>()) {
    bind->value = rewriter(bind->value);
  } else if (auto* check = as<codegen::Check>()) {
    check->holds = rewriter(check->holds);
    if (check->blame.value.defined()) check->blame.value = rewriter(check->blame.value);
  } else if (auto* procedure = as<Procedure>()) {
    for (Procedure::Input& input : procedure->inputs) input.element = rewriter(input.element);
  } else if (kernel() != nullptr) {
    kernel()->transform_expressions(rewriter);
  }
}

std::vector<BufferId> Stage::whole_reads() const {
  std::vector<BufferId> arrays = continues;
  if (const auto* call = as<CallOutStage>()) {
    for (const codegen::CallOut::Operand& input : call->inputs) arrays.push_back(input.buffer);
  } else if (const auto* loop = as<LoopBlock>()) {
    for (const LoopState& state : loop->states) arrays.insert(arrays.end(), {state.current, state.last});
  }
  return arrays;
}

std::vector<BufferId> Stage::reads() const {
  std::vector<BufferId> arrays = whole_reads();
  for (const Scalar access : accesses()) arrays.push_back(access.buffer());
  return arrays;
}

std::vector<BufferId> Stage::writes() const {
  std::vector<BufferId> arrays;
  for (const codegen::Store& store : stores()) arrays.push_back(store.buffer);
  if (const auto* call = as<CallOutStage>()) {
    for (const codegen::CallOut::Operand& result : call->results) arrays.push_back(result.buffer);
  } else if (const auto* procedure = as<Procedure>()) {
    for (const Procedure::Result& result : procedure->results) arrays.push_back(result.buffer);
  }
  return arrays;
}

void Stage::add_checked_read(BufferId array, int check) {
  int& last = checked_reads.try_emplace(array, check).first->second;
  last = std::max(last, check);
}

void for_each_stage(Stage& stage, const std::function<void(Stage&)>& action) { visit_tree(stage, action); }
void inspect_stages(const Stage& stage, const std::function<void(const Stage&)>& action) { visit_tree(stage, action); }

void append(StageList& list, StageList stages) { std::ranges::move(stages, std::back_inserter(list)); }

}  // namespace kroton
