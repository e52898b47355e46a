#pragma once

#include "runtime/compiled_call.h"
#include "runtime/cpu/thread_choice.h"

namespace kroton {

/// Runs variants on the CPU.
class NativeCall final : public CompiledCall {
 public:
  NativeCall(const FunctionGraph& graph, std::span<const Variable> leaves, Variants& variants, int threads,
             MemoryTrimmer& trimmer);

  void run(CallState& state, Outputs& outputs, bool guards_against_nan) override;
  void review_memory(CallState& state) override;

 private:
  void adopt(const Variant& variant) override;
  void reserve_results(Outputs& outputs) override;

  void reserve_bytes(Tensor& memory, std::int64_t bytes, const Variant& variant, std::optional<int> slot) const;
  Tensor& sized_for(int result, Tensor& tensor);
  Tensor& destination(int result, Outputs& outputs);
  void place_back_buffers(CallState& state);
  void commit_back_buffers(CallState& state);
  std::int32_t run_code();
  std::int32_t run_and_time();
  void collect_dynamic_results(CallState& state, Outputs& outputs);

  int threads_;
  /// How often the last call with the present extents had work for several. A call is timed unless it is 0, so it
  /// is 1 before the first, and is never reset if the function is profiled.
  std::int64_t forks_ = 0;
  ThreadChoice thread_choice_;
  codegen::Services services_;

  bool has_dynamic_results_ = false;
  bool updates_in_place_ = false;
  /// Each output whose size is known before the call, and its place in the table.
  std::vector<std::pair<int, int>> output_slots_;
};

}  // namespace kroton
