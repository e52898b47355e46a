#include "runtime/cpu/native_call.h"

#include <algorithm>

#include "codegen/runtime/thread_pool.h"
#include "debug/nan/nan_guard.h"
#include "graph/diagnostics.h"

namespace kroton {
namespace {

/// The cast is safe, because generated code writes only to results and to the call's own memory.
void* address_of(const Tensor& tensor) { return const_cast<std::byte*>(tensor.bytes().data()); }

}  // namespace

NativeCall::NativeCall(const FunctionGraph& graph, std::span<const Variable> leaves, Variants& variants, int threads,
                       MemoryTrimmer& trimmer)
    : CompiledCall(graph, leaves, variants, trimmer), threads_(threads), services_{this, nullptr, nullptr, nullptr} {
  output_slots_.reserve(graph.output_count);
  services_.parallel_for = [](void* context, codegen::Task task, void* frame, std::int64_t count) {
    auto& call = *static_cast<NativeCall*>(context);
    if (count > 1 && call.threads_ > 1) ++call.forks_;
    codegen::parallel_for(call.thread_choice_.wants_threads() ? call.threads_ : 1, task, frame, count);
  };
  if (variants.profiler() != nullptr) {
    services_.parallel_for = [](void* context, codegen::Task task, void* frame, std::int64_t count) {
      auto& call = *static_cast<NativeCall*>(context);
      call.core_model_.run_tasks(call.threads_, task, frame, count);
    };
  }
  services_.allocate = [](void* context, std::int64_t slot, std::int64_t bytes) noexcept -> void* {
    auto& call = *static_cast<NativeCall*>(context);
    Tensor& memory = call.dynamic_memory_[slot];
    try {
      if (bytes > memory.size()) {
        Tensor larger;
        call.reserve_bytes(larger, bytes, *call.variant_, slot);
        std::ranges::copy(memory.bytes(), larger.bytes().begin());
        std::swap(memory, larger);
      }
    } catch (...) {
      call.service_error_ = std::current_exception();
      return nullptr;
    }
    call.note_dynamic_need(slot, bytes);
    return address_of(memory);
  };
  services_.call_out = [](void* context, std::int64_t number,
                          const codegen::FrameWord* frame) noexcept -> std::int32_t {
    return static_cast<NativeCall*>(context)->call_out(number, frame) ? 1 : 0;
  };
}

void NativeCall::reserve_bytes(Tensor& memory, std::int64_t bytes, const Variant& variant,
                               std::optional<int> slot) const {
  if (bytes > memory.size())
    reserve_working_memory(variant, slot, bytes, [&](const Shape& shape) { memory.resize(shape, DType::UInt8); });
}

void NativeCall::adopt(const Variant& variant) {
  // Timings for other extents say nothing about these extents.
  thread_choice_ = {};
  forks_ = 1;
  const CallPlan& plan = variant.plan;
  reserve_bytes(arena_, symbols_[plan.arena_bytes_symbol], variant, std::nullopt);
  std::ranges::transform(plan.constants, table_.begin() + std::ssize(graph_.leaves),
                         [](const Tensor* value) { return address_of(*value); });
  for (std::size_t i = 0; i < plan.cached.size(); ++i) {
    reserve_bytes(cached_->memory[i], plan.cached[i].bytes, variant, plan.cached[i].slot);
    table_[plan.cached[i].slot] = address_of(cached_->memory[i]);
  }

  has_dynamic_results_ = std::ranges::any_of(plan.results, &ResultPlan::is_data_dependent);
  output_slots_.clear();
  for (int i = 0; i < graph_.output_count; ++i) {
    if (!plan.results[i].is_data_dependent) output_slots_.emplace_back(i, plan.results[i].slot);
  }
  updates_in_place_ = std::ranges::all_of(std::span(plan.results).subspan(graph_.output_count), &ResultPlan::in_place);
}

inline Tensor& NativeCall::sized_for(int result, Tensor& tensor) try {
  tensor.resize(result_shapes_[result], result_dtypes_[result]);
  return tensor;
} catch (const MemoryError& error) {
  reject_result(result, error);
}

Tensor& NativeCall::destination(int result, Outputs& outputs) {
  return sized_for(result,
                   result < graph_.output_count ? outputs[result] : back_buffers_[result - graph_.output_count]);
}

void NativeCall::reserve_results(Outputs& outputs) {
  codegen::start_threads(threads_);
  for (int i = 0; i < std::ssize(result_shapes_); ++i) {
    if (!variant_->plan.results[i].in_place) std::ranges::fill(destination(i, outputs).bytes(), std::byte{0});
  }
}

[[gnu::always_inline]] inline std::int32_t NativeCall::run_code() {
  return variant_->code.run(table_.data(), symbols_.data(), static_cast<std::byte*>(address_of(arena_)), &services_);
}

std::int32_t NativeCall::run_and_time() {
  const codegen::Caller caller;
  if (Profiler* const profiler = variants_.profiler())
    return profiler->measure(variant_->lowered(), symbols_, [this] { return run_code(); }, &core_model_);
  forks_ = 0;
  const auto start = std::chrono::steady_clock::now();
  const std::int32_t status = run_code();
  thread_choice_.count_call(std::chrono::steady_clock::now() - start, forks_);
  return status;
}

void NativeCall::run(CallState& state, Outputs& outputs, bool guards_against_nan) {
  follow_extents(state);
  outputs.resize(graph_.output_count);
  std::ranges::transform(state.leaves, table_.data(), [](const Tensor* leaf) { return address_of(*leaf); });
  Tensor* const first_output = outputs.begin();
  for (const auto& [output, slot] : output_slots_) table_[slot] = address_of(sized_for(output, first_output[output]));
  bool needs_back_buffers = !updates_in_place_;
  for (const Tensor* target : state.targets) needs_back_buffers |= target->is_read_only();
  if (needs_back_buffers) place_back_buffers(state);

  if (cached_ != nullptr) cached_->mark_stale(symbols_);
  const std::int32_t status = forks_ > 0 ? run_and_time() : run_code();
  if (status != codegen::succeeded) report(status);
  if (has_dynamic_results_) collect_dynamic_results(state, outputs);
  if (guards_against_nan) guard_against_nan(graph_, state.leaves, {outputs.begin(), outputs.end()}, back_buffers_);
  if (needs_back_buffers) commit_back_buffers(state);
}

void NativeCall::review_memory(CallState& state) {
  review_temporaries(nullptr);
  for (int update = 0; update < std::ssize(back_buffers_); ++update)
    review_update(update, state.targets[update]->is_view() ? nullptr : state.targets[update], nullptr);
}

void NativeCall::place_back_buffers(CallState& state) {
  for (int update = 0; update < std::ssize(back_buffers_); ++update) {
    const int result = graph_.output_count + update;
    const ResultPlan& plan = variant_->plan.results[result];
    if (!plan.in_place && !plan.is_data_dependent) {
      state.check_fits(update, result_shapes_[result]);
      table_[plan.slot] = address_of(sized_for(result, back_buffers_[update]));
    } else if (plan.in_place && state.targets[update]->is_read_only()) {
      back_buffers_[update] = state.targets[update]->copy();
      table_[graph_.leaf_of_update(update)] = address_of(back_buffers_[update]);
    }
  }
}

void NativeCall::commit_back_buffers(CallState& state) {
  for (int update = 0; update < std::ssize(back_buffers_); ++update) {
    if (!variant_->plan.results[graph_.output_count + update].in_place || state.targets[update]->is_read_only())
      state.commit(update, back_buffers_[update]);
  }
}

void NativeCall::collect_dynamic_results(CallState& state, Outputs& outputs) {
  for (int i = 0; i < std::ssize(result_shapes_); ++i) {
    const ResultPlan& plan = variant_->plan.results[i];
    if (!plan.is_data_dependent) continue;
    result_shapes_[i] = result_shape(i);
    if (i >= graph_.output_count) state.check_fits(i - graph_.output_count, result_shapes_[i]);
    const std::span<std::byte> bytes = destination(i, outputs).bytes();
    std::copy_n(dynamic_memory_[plan.slot].bytes().begin(), bytes.size(), bytes.begin());
  }
}

}  // namespace kroton
