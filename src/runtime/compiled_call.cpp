#include "runtime/compiled_call.h"

#include <algorithm>

#include "codegen/ir/analysis.h"
#include "graph/diagnostics.h"
#include "graph/site.h"
#include "runtime/call_out.h"
#include "runtime/cpu/native_call.h"
#include "runtime/cuda/gpu_call.h"

namespace kroton {

std::unique_ptr<CompiledCall> CompiledCall::make(const FunctionGraph& graph, std::span<const Variable> leaves,
                                                 Variants& variants, const Config& settings, MemoryTrimmer& trimmer) {
  if (settings.device == Device::Cuda) return std::make_unique<GpuCall>(graph, leaves, variants, settings, trimmer);
  return std::make_unique<NativeCall>(graph, leaves, variants, settings.threads, trimmer);
}

CompiledCall::CompiledCall(const FunctionGraph& graph, std::span<const Variable> leaves, Variants& variants,
                           MemoryTrimmer& trimmer)
    : graph_(graph),
      leaves_(leaves),
      variants_(variants),
      trimmer_(trimmer),
      result_shapes_(graph.results.size()),
      back_buffers_(graph.update_count()) {
  for (const Variable& leaf : graph.leaves) extents_.resize(extents_.size() + leaf.ndim());
  for (const Variable& result : graph.results) result_dtypes_.push_back(result.dtype());
}

Shape CompiledCall::result_shape(int result) const {
  return Shape(std::span(symbols_).subspan(variant_->plan.results[result].first_symbol, graph_.results[result].ndim()));
}

void CompiledCall::take_new_extents(const CallState& state) {
  auto next = extents_.begin();
  for (const Tensor* leaf : state.leaves) next = std::ranges::copy(leaf->shape(), next).out;
  select_variant(false);
}

void CompiledCall::select_variant(bool is_ahead) {
  trimmer_.ask_for_review();
  variant_ = nullptr;
  std::shared_ptr<const Variant> variant = variants_.find(leaves_, extents_, symbols_, is_ahead);
  const CallPlan& plan = variant->plan;
  table_.resize(plan.table_size);
  dynamic_needs_.resize(std::max(dynamic_needs_.size(), table_.size()));
  dynamic_memory_.resize(dynamic_needs_.size());
  std::erase_if(cached_by_variant_, [](const auto& entry) { return entry.first.expired(); });
  cached_ =
      plan.precompute_blocks.empty() ? nullptr : &cached_by_variant_.try_emplace(variant, plan, leaves_).first->second;
  adopt(*variant);

  variant_ = std::move(variant);
  for (int i = 0; i < std::ssize(result_shapes_); ++i)
    result_shapes_[i] =
        plan.results[i].is_data_dependent ? Shape(std::span(plan.results[i].constant_extents)) : result_shape(i);
}

Outputs CompiledCall::prepare(std::span<const Shape> leaf_shapes) {
  auto next = extents_.begin();
  for (const Shape& shape : leaf_shapes) next = std::ranges::copy(shape, next).out;
  select_variant(true);
  Outputs outputs;
  outputs.resize(graph_.output_count);
  reserve_results(outputs);
  return outputs;
}

void CompiledCall::review_temporaries(cuda::Gpu* gpu) {
  // Even an arena that is not used must have an address.
  const std::int64_t arena_bytes = variant_ != nullptr ? symbols_[variant_->plan.arena_bytes_symbol] : 0;
  trimmer_.review(arena_, std::max<std::int64_t>(arena_bytes, 1), {.gpu = gpu});
  for (std::size_t slot = 0; slot < dynamic_memory_.size(); ++slot) {
    const std::int64_t needed = std::exchange(dynamic_needs_[slot], 0);
    trimmer_.review(dynamic_memory_[slot], needed, {.gpu = gpu, .varies = true});
  }

  for (auto& [variant, cached] : cached_by_variant_) {
    cached.idle_calls = &cached == cached_ ? 0 : cached.idle_calls + 1;
    if (&cached != cached_) trimmer_.ask_for_review();
    for (const Tensor& memory : cached.memory) trimmer_.count_as_held(memory.size());
  }
  std::erase_if(cached_by_variant_,
                [](const auto& entry) { return entry.second.idle_calls >= MemoryTrimmer::patience; });
}

void CompiledCall::review_update(int update, Tensor* value, cuda::Gpu* gpu) {
  const bool is_in_place = variant_ != nullptr && variant_->plan.results[graph_.output_count + update].in_place;
  const std::int64_t value_bytes = value != nullptr ? own_bytes(*value) : 0;
  // The back buffer and the value swap their memory, so either may end up with the larger block.
  const std::int64_t needed = is_in_place ? 0 : std::max(own_bytes(back_buffers_[update]), value_bytes);
  trimmer_.review(back_buffers_[update], needed, {.gpu = gpu});
  if (value != nullptr) trimmer_.review(*value, std::max(needed, value_bytes), {.gpu = gpu, .is_value = true});
}

bool CompiledCall::call_out(std::int64_t number, const codegen::FrameWord* frame) noexcept {
  try {
    const NodeAtSteps& place = variant_->plan.call_outs[number];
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

void CompiledCall::reject_result(int result, const MemoryError& error) const {
  const Site site(variants_.order().results()[result].node().origin());
  reject<MemoryError>("{}", error.what());
}

void CompiledCall::reject_working_memory(const Variant& variant, std::optional<int> slot, std::int64_t bytes) const {
  using Storage = codegen::Buffer::Storage;
  const LoweredVariant& lowered = variant.lowered();
  codegen::SymbolValues value_of([&](int symbol) { return symbols_[symbol]; });
  Variable owner;
  std::int64_t max_bytes = 0;
  for (std::size_t id = 0; id < lowered.buffer_owners.size(); ++id) {
    const codegen::Buffer& buffer = lowered.program.buffers[id];
    const bool lies_there = slot ? buffer.storage == Storage::Table && !buffer.is_parameter && buffer.slot == slot
                                 : buffer.storage == Storage::Arena && buffer.offset.defined();
    if (!lies_there || !lowered.buffer_owners[id].defined()) continue;
    // Several buffers use a slot one after another. The size of a buffer that has not been reached yet is meaningless.
    const std::int64_t count = value_of(buffer.count).value_or(0);
    if (count <= 0 || count > bytes / size_of(buffer.dtype) || count * size_of(buffer.dtype) <= max_bytes) continue;
    owner = lowered.buffer_owners[id];
    max_bytes = count * size_of(buffer.dtype);
  }
  for (std::size_t i = 0; i < lowered.results.size() && !owner.defined(); ++i) {
    if (lowered.results[i].slot != slot) continue;
    owner = variants_.order().results()[i];
    max_bytes = bytes;
  }
  const std::string message =
      fmt::format("{}: the call needs a block of {} bytes of working memory",
                  variants_.gpu() != nullptr ? "the GPU has too little memory" : "out of memory", bytes);
  if (!owner.defined()) reject<MemoryError>("{}", message);
  const Site site(owner.node().origin());
  reject<MemoryError>("{}, of which {} are for {}", message, max_bytes, owner);
}

void CompiledCall::report(std::int32_t status) {
  if (status == codegen::call_out_failed || status == codegen::out_of_memory)
    std::rethrow_exception(std::exchange(service_error_, nullptr));
  const CheckReport& check = variant_->lowered().checks[status];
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
  Failure failure = check.failure;
  failure.values = concrete(failure.values);
  raise(failure, check.operands, shapes);
}

}  // namespace kroton
