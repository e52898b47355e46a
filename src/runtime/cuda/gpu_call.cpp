#include "runtime/cuda/gpu_call.h"

#include <algorithm>
#include <bit>

#include "cuda/libraries.h"
#include "debug/nan/nan_guard.h"
#include "graph/diagnostics.h"
#include "ops/core/primitive.h"

namespace kroton {
namespace {

void download(const Tensor& on_gpu, Tensor& on_host) {
  on_host.resize(on_gpu.shape(), on_gpu.dtype());
  DeviceMemory::of(on_gpu)->download(on_host.bytes());
}

std::vector<Tensor> on_the_host(std::span<const Tensor> tensors) {
  std::vector<Tensor> copies;
  for (const Tensor& tensor : tensors) copies.push_back(tensor.copy());
  return copies;
}

}  // namespace

GpuCall::GpuCall(const FunctionGraph& graph, std::span<const Variable> leaves, Variants& variants,
                 const Config& settings, MemoryTrimmer& trimmer)
    : CompiledCall(graph, leaves, variants, trimmer),
      gpu_(*variants.gpu()),
      allows_tf32_(settings.allow_tf32),
      services_{this, nullptr, nullptr, nullptr},
      replays_(gpu_),
      copies_(leaves.size()),
      writable_leaves_(leaves.size()),
      usual_addresses_(leaves.size()),
      outputs_(graph.output_count) {
  services_.allocate = [](void* context, std::int64_t slot, std::int64_t bytes) noexcept {
    auto& call = *static_cast<GpuCall*>(context);
    void* address = nullptr;
    call.attempt([&] { address = call.grow(slot, bytes); });
    return address;
  };
  services_.call_out = [](void* context, std::int64_t number,
                          const codegen::FrameWord* frame) noexcept -> std::int32_t {
    auto& call = *static_cast<GpuCall*>(context);
    return call.attempt([&] { call.call_out_and_back(number, frame); }) ? 1 : 0;
  };
  services_.command = [](void* context, std::int64_t number, codegen::FrameWord* frame) noexcept -> std::int32_t {
    auto& call = *static_cast<GpuCall*>(context);
    ++call.commands_given_;
    return call.attempt([&] { call.give(number, frame); }) ? 1 : 0;
  };
}

bool GpuCall::attempt(const std::function<void()>& work) noexcept {
  try {
    work();
    return true;
  } catch (...) {
    service_error_ = std::current_exception();
    return false;
  }
}

void GpuCall::reserve_bytes(Tensor& memory, std::int64_t bytes, const Variant& variant, std::optional<int> slot) const {
  reserve_working_memory(variant, slot, bytes,
                         [&](const Shape& shape) { cuda::resize(gpu_, memory, shape, DType::UInt8); });
}

void GpuCall::point_at(int slot, const Tensor& on_gpu) {
  table_[slot] = std::bit_cast<void*>(cuda::address_of(on_gpu));
}

void GpuCall::adopt(const Variant& variant) {
  const LoweredVariant& lowered = variant.lowered();
  const cuda::Gpu::Turn turn(gpu_);
  reserve_bytes(arena_, symbols_[lowered.arena_bytes_symbol], variant, std::nullopt);
  auto slot = static_cast<int>(leaves_.size());
  for (const Tensor& constant : variant.gpu_code->constants()) {
    point_at(slot, constant);
    ++slot;
  }
  for (std::size_t i = 0; i < lowered.cached.size(); ++i) {
    reserve_bytes(cached_->memory[i], lowered.cached[i].bytes, variant, lowered.cached[i].slot);
    point_at(lowered.cached[i].slot, cached_->memory[i]);
  }
  status_words_.clear();
  if (!lowered.program.status) return;
  const codegen::Buffer& status = lowered.program.buffers[*lowered.program.status];
  status_words_.resize(status.count.as_integer().value());
  cuda::assign(gpu_, status_, status_words_);
  point_at(status.slot, status_);
}

Tensor& GpuCall::destination(int result, Outputs& outputs) try {
  const int update = result - graph_.output_count;
  Tensor& tensor = update >= 0                    ? back_buffers_[update]
                   : graph_.has_outputs_on_device ? outputs[result]
                                                  : outputs_[result];
  // If another tensor refers to the output's memory, as when the output is also an argument, swap in the back buffer.
  if (update < 0 && DeviceMemory::of(tensor).use_count() > 1) std::swap(tensor, outputs_[result]);
  cuda::resize(gpu_, tensor, result_shapes_[result], result_dtypes_[result]);
  return tensor;
} catch (const MemoryError& error) {
  reject_result(result, error);
}

void GpuCall::reserve_results(Outputs& outputs) {
  const cuda::Gpu::Turn turn(gpu_);
  for (int i = 0; i < std::ssize(result_shapes_); ++i) {
    if (variant_->plan.results[i].in_place) continue;
    const Tensor& tensor = destination(i, outputs);
    gpu_.clear(cuda::address_of(tensor), tensor.size() * size_of(tensor.dtype()));
    if (i < graph_.output_count && !graph_.has_outputs_on_device)
      outputs[i] = Tensor::zeros(tensor.shape(), tensor.dtype());
  }
}

/// A CUDA graph is valid for one set of addresses. So an argument whose address changes is copied to a fixed address,
/// unless the argument is large.
void GpuCall::point_at_persistent_address(int leaf, const Tensor& argument) {
  constexpr std::int64_t max_bytes = 32 << 20;
  const cuda::Address address = cuda::address_of(argument);
  std::optional<cuda::Address>& usual = usual_addresses_[leaf];
  usual = usual.value_or(address) == address ? address : 0;
  const std::int64_t bytes = argument.size() * size_of(argument.dtype());
  if (usual == address || bytes > max_bytes || !variant_->gpu_code->can_be_replayed()) return point_at(leaf, argument);
  const cuda::Gpu::Turn turn(gpu_);
  cuda::resize(gpu_, copies_[leaf], argument.shape(), argument.dtype());
  gpu_.copy(cuda::address_of(copies_[leaf]), address, bytes);
  point_at(leaf, copies_[leaf]);
}

void GpuCall::place_leaf(int leaf, const CallState& state) try {
  const Tensor& value = *state.leaves[leaf];
  if (state.is_own_value(leaf)) {
    writable_leaves_[leaf] = &device_copy_of(leaves_[leaf], [&](Tensor& copy) { cuda::assign(gpu_, copy, value); });
  } else if (value.device() == Device::Cpu) {
    writable_leaves_[leaf] = &copies_[leaf];
    cuda::assign(gpu_, copies_[leaf], value);
  } else {
    return point_at_persistent_address(leaf, value);
  }
  point_at(leaf, *writable_leaves_[leaf]);
} catch (const MemoryError& error) {
  reject<MemoryError>("{}, to hold {}", error.what(), describe(leaves_[leaf], state.leaves[leaf]->shape()));
}

void GpuCall::run(CallState& state, Outputs& outputs, bool guards_against_nan) {
  follow_extents(state);
  const Profile::Transfers before = cuda::Gpu::transfers_of_this_thread();
  outputs.resize(graph_.output_count);
  for (int leaf = 0; leaf < std::ssize(leaves_); ++leaf) place_leaf(leaf, state);
  for (int i = 0; i < std::ssize(result_shapes_); ++i) {
    const ResultPlan& plan = variant_->plan.results[i];
    if (plan.in_place || plan.is_data_dependent) continue;
    if (i >= graph_.output_count) state.check_fits(i - graph_.output_count, result_shapes_[i]);
    point_at(plan.slot, destination(i, outputs));
    if (i < graph_.output_count && !graph_.has_outputs_on_device)
      outputs[i].resize(result_shapes_[i], result_dtypes_[i]);
  }
  if (cached_ != nullptr) cached_->mark_stale(symbols_);
  try {
    run_code();
  } catch (...) {
    turn_.reset();
    if (cached_ != nullptr) cached_->forget();
    throw;
  }
  turn_.reset();
  collect_results(state, outputs);
  if (guards_against_nan)
    guard_against_nan(graph_, state.leaves, on_the_host({outputs.begin(), outputs.end()}), on_the_host(back_buffers_));
  commit_updates(state);
  if (Profiler* const profiler = variants_.profiler())
    profiler->add_transfers(before, cuda::Gpu::transfers_of_this_thread());
}

void GpuCall::review_memory(CallState& /*state*/) {
  review_temporaries(&gpu_);
  for (int leaf = 0; leaf < std::ssize(leaves_); ++leaf) {
    Tensor& copy = copies_[leaf];
    const bool is_used = copy.device() != Device::Cpu && table_[leaf] == std::bit_cast<void*>(cuda::address_of(copy));
    trimmer_.review(copy, is_used ? own_bytes(copy) : 0, {.gpu = &gpu_, .varies = true});
  }
  for (int i = 0; i < graph_.output_count; ++i) {
    const std::int64_t bytes = variant_ != nullptr ? result_shapes_[i].element_count() * size_of(result_dtypes_[i]) : 0;
    trimmer_.review(outputs_[i], std::min(own_bytes(outputs_[i]), bytes), {.gpu = &gpu_});
  }
  for (int update = 0; update < graph_.update_count(); ++update) {
    const int leaf = graph_.leaf_of_update(update);
    review_update(update, writable_leaves_[leaf] != &copies_[leaf] ? writable_leaves_[leaf] : nullptr, &gpu_);
  }
}

std::int32_t GpuCall::give_commands() {
  commands_given_ = 0;
  service_error_ = nullptr;
  return variant_->code.run(table_.data(), symbols_.data(), std::bit_cast<std::byte*>(cuda::address_of(arena_)),
                            &services_);
}

void GpuCall::run_code() {
  turn_.emplace(gpu_);
  std::int32_t status = codegen::succeeded;
  if (Profiler* const profiler = variants_.profiler()) {
    status = profiler->measure(variant_->lowered(), symbols_, [this] { return give_commands(); });
  } else if (variant_->gpu_code->can_be_replayed()) {
    replay_key_.assign(extents_.begin(), extents_.end());
    replay_key_.push_back(variant_->number);
    for (void* address : table_) replay_key_.push_back(std::bit_cast<std::int64_t>(address));
    replay_key_.push_back(static_cast<std::int64_t>(cuda::address_of(arena_)));
    for (const PrecomputeBlock& one : variant_->plan.precompute_blocks)
      replay_key_.push_back(symbols_[one.stale_symbol]);
    replays_.run(replay_key_, [&] {
      status = give_commands();
      return status == codegen::succeeded ? commands_given_ : -1;
    });
  } else {
    status = give_commands();
  }
  // A check that failed on the GPU came before any failure on the host, so it is reported first.
  report_failed_check();
  if (status_words_.empty()) gpu_.wait();
  if (status != codegen::succeeded) report(service_error_ ? codegen::call_out_failed : status);
}

void GpuCall::report_failed_check() {
  if (status_words_.empty()) return;
  gpu_.download(std::as_writable_bytes(std::span(status_words_)), cuda::address_of(status_));
  // The words are the failed check's number plus 1, a count, and that many pairs of a symbol and its value.
  if (status_words_[0] == 0) return;
  const auto check = static_cast<std::int32_t>(status_words_[0] - 1);
  const std::int64_t pair_count = status_words_[1];
  const auto pairs = std::span(status_words_).subspan(2);
  gpu_.clear(cuda::address_of(status_), sizeof(std::int64_t));
  for (std::int64_t i = 0; i < pair_count; ++i) symbols_[pairs[2 * i]] = pairs[2 * i + 1];
  service_error_ = nullptr;
  report(check);
}

void GpuCall::give(std::int64_t number, codegen::FrameWord* frame) {
  // The host must not act on a value that was computed after a check failed.
  if (std::holds_alternative<codegen::Fetch>(variant_->lowered().program.commands[number])) report_failed_check();
  variant_->gpu_code->give(number, frame, allows_tf32_);
}

void* GpuCall::grow(std::int64_t slot, std::int64_t bytes) {
  Tensor& memory = dynamic_memory_[slot];
  if (memory.device() == Device::Cpu || bytes > memory.size()) {
    Tensor larger;
    reserve_bytes(larger, bytes, *variant_, slot);
    if (memory.size() > 0) gpu_.copy(cuda::address_of(larger), cuda::address_of(memory), memory.size());
    std::swap(memory, larger);
  }
  note_dynamic_need(slot, bytes);
  return std::bit_cast<void*>(cuda::address_of(memory));
}

void GpuCall::call_out_and_back(std::int64_t number, const codegen::FrameWord* frame) {
  report_failed_check();
  const Apply& node = *variant_->plan.call_outs[number].node;
  const std::span<const Variable> inputs = evaluated_inputs(node);
  std::vector<Variable> operands(inputs.begin(), inputs.end());
  std::ranges::copy(node.outputs(), std::back_inserter(operands));
  std::vector<Tensor> values(operands.size());
  std::vector<cuda::Address> addresses;
  std::vector<codegen::FrameWord> on_host;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const std::span words(frame + on_host.size(), 1 + operands[i].ndim());
    Shape shape;
    for (const codegen::FrameWord extent : words.subspan(1)) shape.push_back(extent.integer);
    values[i].resize(shape, operands[i].dtype());
    addresses.push_back(cuda::address_in(words.front()));
    if (i < inputs.size()) gpu_.download(values[i].bytes(), addresses[i]);
    on_host.push_back({values[i].bytes().data()});
    on_host.insert(on_host.end(), words.begin() + 1, words.end());
  }
  // A callback may take any time, and may use the GPU from any thread, so let go of the GPU meanwhile.
  turn_.reset();
  const bool has_succeeded = call_out(number, on_host.data());
  turn_.emplace(gpu_);
  if (!has_succeeded) report(codegen::call_out_failed);
  for (std::size_t i = inputs.size(); i < operands.size(); ++i) gpu_.upload(addresses[i], values[i].bytes());
}

void GpuCall::collect_results(CallState& state, Outputs& outputs) {
  const cuda::Gpu::Turn turn(gpu_);
  for (int i = 0; i < std::ssize(result_shapes_); ++i) {
    if (const ResultPlan& plan = variant_->plan.results[i]; plan.is_data_dependent) {
      result_shapes_[i] = result_shape(i);
      if (i >= graph_.output_count) state.check_fits(i - graph_.output_count, result_shapes_[i]);
      const Tensor& result = destination(i, outputs);
      if (result.size() > 0)
        gpu_.copy(cuda::address_of(result), cuda::address_of(dynamic_memory_[plan.slot]),
                  result.size() * size_of(result.dtype()));
    }
    if (i < graph_.output_count && !graph_.has_outputs_on_device) download(outputs_[i], outputs[i]);
  }
}

void GpuCall::commit_updates(CallState& state) {
  // A variable's tensor on the host must have the new shape, even if its elements are stale. Allocating that tensor can
  // fail, so it comes before any update is committed.
  std::vector<std::pair<int, Tensor>> reshaped;
  for (int update = 0; update < graph_.update_count(); ++update) {
    const Tensor& target = *state.targets[update];
    const Shape& shape = result_shapes_[graph_.output_count + update];
    if (target.shape() != shape || target.is_read_only())
      reshaped.emplace_back(update, Tensor::empty(shape, target.dtype()));
  }
  for (auto& [update, room] : reshaped) *state.targets[update] = std::move(room);

  for (int update = 0; update < graph_.update_count(); ++update) {
    const int leaf = graph_.leaf_of_update(update);
    Tensor& value = *writable_leaves_[leaf];
    if (!variant_->plan.results[graph_.output_count + update].in_place) std::swap(value, back_buffers_[update]);
    if (state.is_own_value(leaf) && !state.targets[update]->is_view()) {
      mark_changed_on_device(leaves_[leaf]);
    } else {
      download(value, *state.targets[update]);
    }
  }
}

}  // namespace kroton
