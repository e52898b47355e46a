#pragma once

// Runs a variant on the CPU: fills its table of addresses, provides its services, and commits its updates.

#include "runtime/compiled_call.h"
#include "runtime/cpu/thread_choice.h"

namespace kroton {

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
  /// How many times the last call with the current extents had work for several threads. A call is timed only if this
  /// is not 0. So it is 1 before the first call, and is never reset if the function is profiled.
  std::int64_t forks_ = 0;
  ThreadChoice thread_choice_;
  /// Only a profiled function uses it.
  CoreModel core_model_;
  codegen::Services services_;

  bool has_dynamic_results_ = false;
  bool updates_in_place_ = false;
  /// Pairs each output whose size is known before the call with its table slot.
  std::vector<std::pair<int, int>> output_slots_;
};

}  // namespace kroton
