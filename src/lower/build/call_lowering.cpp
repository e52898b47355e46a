// The part of `GraphLowering` that lowers a subgraph as a subprogram, once for each set of its arguments' shapes.

#include <algorithm>

#include "lower/build/graph_lowering.h"
#include "ops/control/call.h"

namespace kroton {

void GraphLowering::lower_call(const Call& call) {
  const Subprogram& subprogram = subprogram_for(call);
  int decided_at = 0;
  CallOutStage stage{.number = subprogram.number, .inputs = {}, .results = {}, .is_subprogram = true};
  for (int i = 0; i < std::ssize(entry().inputs); ++i) {
    for (const Extent& extent : shape_at(entry().inputs[i])) decided_at = std::max(decided_at, extent.decided_at());
    if (call.use_of(i) == Use::Value && entry().needs_value) stage.inputs.push_back(as_operand(input(i)));
  }
  if (!subprogram.result_shapes) {
    if (entry().needs_value) add_stage({std::move(stage)});
    mark_failed();
    return add_unreached_results();
  }

  shapes_of_call_ = *subprogram.result_shapes;
  for (ExtentList& shape : shapes_of_call_) {
    for (Extent& extent : shape) extent = extent.decided_at(extent.is_data_dependent() ? decided_at : 0);
  }
  infer_with_conditions();
  if (!entry().needs_value) return;
  for (const Variable& result : entry().node->outputs()) {
    const int number = entry().first_result + result.index();
    arrays_[number] = allocate(to_scalars(shape_at(number)), result.dtype());
    stage.results.push_back({arrays_[number].id, arrays_[number].shape});
  }
  add_stage({std::move(stage)});
}

const GraphLowering::Subprogram& GraphLowering::subprogram_for(const Call& call) {
  std::vector<ExtentList> shapes;
  std::vector<std::int64_t> key{is_sure_to_run_ ? 1 : 0};
  for (const int number : entry().inputs) {
    for (Extent& extent : shapes.emplace_back(shape_at(number))) {
      // Within the subgraph, whatever the caller has decided is known from the start.
      extent = extent.decided_at(std::min(extent.decided_at(), 1));
      key.insert(key.end(), {extent.in(pool()).id(), extent.decided_at()});
    }
  }
  if (const auto known = subprograms_->find({&call, key}); known != subprograms_->end()) return known->second;
  const NodeOrder order(call.results());
  Subprogram made = GraphLowering(*this, order, std::move(shapes)).run_as_subprogram(call);
  return subprograms_->emplace(std::pair(&call, key), std::move(made)).first->second;
}

GraphLowering::Subprogram GraphLowering::run_as_subprogram(const Call& call) {
  StagedSubprogram staged;
  int slots = 0;
  const auto pass_by_address = [&](BufferId id) {
    codegen::Buffer& buffer = variant().buffer(variant().buffer(id).root);
    buffer.storage = codegen::Buffer::Storage::Table;
    buffer.is_parameter = true;
    buffer.slot = slots++;
  };
  for (int number = 0; const Variable& parameter : call.parameters()) {
    const Array array = add_array(to_scalars(leaf_shape(number)), parameter.dtype());
    leaf_numbers_.emplace(parameter, number);
    leaves_.emplace(parameter, array);
    if (call.use_of(number++) != Use::Value) continue;
    pass_by_address(array.id);
    staged.leaves.push_back({array.id, parameter.name()});
  }

  std::optional<std::vector<ExtentList>> shapes;
  staged.body = collect([&] {
    lower_block(0);
    is_finished_ = true;
    const std::vector<int>& results = nodes().result_numbers();
    if (std::ranges::any_of(results, [&](int number) { return has_failed(number); })) return;
    shapes.emplace();
    for (const int number : results) {
      shapes->push_back(shape_at(number));
      staged.results.push_back({handed_out(arrays_[number]).id});
      pass_by_address(staged.results.back().array);
    }
  });
  variant().subprograms.push_back(std::move(staged));
  return {static_cast<int>(variant().subprograms.size()) - 1, std::move(shapes)};
}

}  // namespace kroton
