#pragma once

#include <optional>

#include "cuda/replays.h"
#include "runtime/compiled_call.h"

namespace kroton {

/// Runs variants on a GPU. A shared variable's own value is found there, and any other tensor of the host's is copied.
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
  /// For a service. Says whether `work` has succeeded, and otherwise keeps its exception.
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

  /// By leaf: the copy of a tensor of the host's; and that, or a shared variable's own, whichever this call uses.
  std::vector<Tensor> copies_;
  std::vector<Tensor*> writable_leaves_;
  /// By leaf: where its arguments on the GPU have been; 0 once that has changed.
  std::vector<std::optional<cuda::Address>> usual_addresses_;
  /// By output: where it is computed, or if the caller's own stay on the GPU, a spare.
  std::vector<Tensor> outputs_;
  Tensor status_;
  std::vector<std::int64_t> status_words_;
};

}  // namespace kroton
