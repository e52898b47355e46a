#pragma once

// Runs a variant on a GPU: moves tensors to and from the device, passes on the variant's commands, and reports checks
// that have failed there.

#include <optional>

#include "cuda/replays.h"
#include "runtime/compiled_call.h"

namespace kroton {

/// A shared variable's own value stays on the GPU between calls. Any other tensor on the host is copied for each call.
class GpuCall final : public CompiledCall {
 public:
  GpuCall(const FunctionGraph& graph, std::span<const Variable> leaves, Variants& variants, const Config& settings,
          MemoryTrimmer& trimmer);

  void run(CallState& state, Outputs& outputs, bool guards_against_nan) override;
  void review_memory(CallState& state) override;

 private:
  void adopt(const Variant& variant) override;
  void reserve_results(Outputs& outputs) override;

  void reserve_bytes(Tensor& memory, std::int64_t bytes, const Variant& variant, std::optional<int> slot) const;
  void point_at(int slot, const Tensor& on_gpu);
  void point_at_persistent_address(int leaf, const Tensor& argument);
  void place_leaf(int leaf, const CallState& state);
  Tensor& destination(int result, Outputs& outputs);
  void run_code();
  std::int32_t give_commands();
  void collect_results(CallState& state, Outputs& outputs);
  void commit_updates(CallState& state);

  /// Throws if a check has failed on the GPU.
  void report_failed_check();
  /// Runs `work` for a service, and returns whether it has succeeded. An exception is kept in `service_error_`.
  bool attempt(const std::function<void()>& work) noexcept;
  void give(std::int64_t number, codegen::FrameWord* frame);
  void* grow(std::int64_t slot, std::int64_t bytes);
  void call_out_and_back(std::int64_t number, const codegen::FrameWord* frame);

  cuda::Gpu& gpu_;
  bool allows_tf32_;
  codegen::Services services_;
  std::optional<cuda::Gpu::Turn> turn_;
  cuda::Replays replays_;
  std::vector<std::int64_t> replay_key_;
  std::int64_t commands_given_ = 0;

  /// By leaf: the GPU's copy of a tensor that is on the host.
  std::vector<Tensor> copies_;
  /// By leaf: the tensor that this call uses, which is either the entry of `copies_` or a shared variable's device
  /// copy.
  std::vector<Tensor*> writable_leaves_;
  /// By leaf: the address that its arguments on the GPU have always had, or 0 once the address has changed.
  std::vector<std::optional<cuda::Address>> usual_addresses_;
  /// By output: the tensor that it is computed into. If the caller's outputs stay on the GPU, this is a back buffer.
  std::vector<Tensor> outputs_;
  Tensor status_;
  std::vector<std::int64_t> status_words_;
};

}  // namespace kroton
