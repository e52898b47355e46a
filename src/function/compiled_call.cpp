#include "function/compiled_call.h"

#include <algorithm>

#include "codegen/ir/analysis.h"
#include "function/call_out.h"
#include "function/gpu_call.h"
#include "function/native_call.h"
#include "graph/diagnostics.h"
#include "graph/site.h"

namespace kroton {

Shape working_memory(std::int64_t bytes) {
  if (bytes > max_elements) reject<MemoryError>("the call needs {} bytes of working memory", bytes);
  return {bytes};
}

std::unique_ptr<CompiledCall> CompiledCall::make(const FunctionGraph& graph, std::span<const Variable> leaves,
                                                 Variants& variants, const Config& settings) {
  if (settings.device == Device::Cuda) return std::make_unique<GpuCall>(graph, leaves, variants, settings);
  return std::make_unique<NativeCall>(graph, leaves, variants, settings.threads);
}

CompiledCall::CompiledCall(const FunctionGraph& graph, std::span<const Variable> leaves, Variants& variants)
    : graph_(graph),
      leaves_(leaves),
      variants_(variants),
      result_shapes_(graph.results.size()),
      spares_(graph.update_count()) {
  for (const Variable& leaf : graph.leaves) extents_.resize(extents_.size() + leaf.ndim());
  for (const Variable& result : graph.results) result_dtypes_.push_back(result.dtype());
}

Shape CompiledCall::result_shape(int result) const {
  return Shape(
      std::span(symbols_).subspan(variant_->lowered.results[result].first_symbol, graph_.results[result].ndim()));
}

void CompiledCall::select_variant() {
  variant_ = nullptr;
  const Variant& variant = variants_.find(leaves_, extents_, symbols_);
  const LoweredVariant& lowered = variant.lowered;
  table_.resize(lowered.program.table_size);
  late_memory_.resize(std::max(late_memory_.size(), table_.size()));
  kept_ =
      lowered.preparations.empty() ? nullptr : &kept_by_variant_.try_emplace(&variant, lowered, leaves_).first->second;
  adopt(variant);

  variant_ = &variant;
  for (int i = 0; i < std::ssize(result_shapes_); ++i)
    result_shapes_[i] = lowered.results[i].is_late ? lowered.shape_before_running(i) : result_shape(i);
}

Outputs CompiledCall::prepare(std::span<const Shape> leaf_shapes) {
  auto next = extents_.begin();
  for (const Shape& shape : leaf_shapes) next = std::ranges::copy(shape, next).out;
  select_variant();
  Outputs outputs;
  outputs.resize(graph_.output_count);
  reserve_results(outputs);
  return outputs;
}

bool CompiledCall::call_out(std::int64_t number, const codegen::FrameWord* frame) noexcept {
  try {
    const NodeAtSteps& place = variant_->lowered.call_outs[number];
    const StepNote note(values_of(place.steps));
    evaluate_on_frame(*place.node, frame);
    return true;
  } catch (...) {
    service_error_ = std::current_exception();
    return false;
  }
}

std::vector<std::int64_t> CompiledCall::values_of(std::span<const int> symbols) const {
  std::vector<std::int64_t> values;
  for (const int symbol : symbols) values.push_back(symbols_[symbol]);
  return values;
}

void CompiledCall::report(std::int32_t status) {
  if (status == codegen::call_out_failed) std::rethrow_exception(std::exchange(service_error_, nullptr));
  if (status == codegen::out_of_memory)
    reject<MemoryError>("there is not enough memory for a tensor whose size values decide: {} bytes", refused_bytes_);
  const CheckReport& check = variant_->lowered.checks[status];
  codegen::SymbolValues value_of([&](int symbol) { return symbols_[symbol]; });
  const auto concrete = [&](ExtentList extents) {
    for (Extent& extent : extents) {
      if (extent.expression().defined()) extent = value_of(extent.expression()).value();
    }
    return extents;
  };
  std::vector<Shape> shapes;
  for (const ExtentList& shape : check.operand_shapes) shapes.push_back(to_shape(concrete(shape)));
  const Site site(check.place.node->origin());
  const StepNote note(values_of(check.place.steps));
  raise({check.failure.kind, check.failure.message, concrete(check.failure.values)}, check.operands, shapes);
}

}  // namespace kroton
