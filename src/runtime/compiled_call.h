#pragma once

// The part of running a variant that is the same on the CPU and on a GPU: choosing the variant, keeping its memory, and
// turning a failure into an exception.

#include <deque>
#include <exception>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "compile/variants.h"
#include "runtime/cached_arrays.h"
#include "runtime/call_state.h"

namespace kroton {

/// Runs variants on one kind of device, and owns the memory that they run in. It is kept from call to call. While the
/// shapes stay the same, a call does little more than fill the table of buffer addresses.
class CompiledCall {
 public:
  /// `leaves` are the function's own leaves, which replace those of the graph.
  static std::unique_ptr<CompiledCall> make(const FunctionGraph& graph, std::span<const Variable> leaves,
                                            Variants& variants, const Config& settings, MemoryTrimmer& trimmer);
  CompiledCall(const CompiledCall&) = delete;
  CompiledCall& operator=(const CompiledCall&) = delete;
  virtual ~CompiledCall() = default;

  /// If `guards_against_nan` is true, the variants must not write any update in place.
  virtual void run(CallState& state, Outputs& outputs, bool guards_against_nan) = 0;
  /// The variant that served the last call, or null if none did.
  const Variant* variant() const { return variant_.get(); }

  /// Compiles for leaves of these shapes, and allocates all the memory that a run with these shapes needs.
  Outputs prepare(std::span<const Shape> leaf_shapes);
  /// Has the trimmer review this object's tensors, after a call with this state.
  virtual void review_memory(CallState& state) = 0;

 protected:
  CompiledCall(const FunctionGraph& graph, std::span<const Variable> leaves, Variants& variants,
               MemoryTrimmer& trimmer);

  void follow_extents(const CallState& state) {
    if (variant_ == nullptr || !has_same_extents(state)) take_new_extents(state);
  }

  /// Allocates the variant's memory for the current symbols, and puts its constants and cached arrays in the table.
  virtual void adopt(const Variant& variant) = 0;
  /// Allocates the outputs, and the updates that are not written in place.
  virtual void reserve_results(Outputs& outputs) = 0;

  /// Records how many bytes of a table slot's dynamic memory the run uses.
  void note_dynamic_need(std::int64_t slot, std::int64_t bytes) {
    dynamic_needs_[slot] = bytes;
    trimmer_.ask_for_review_if_large(bytes);
  }
  /// Reviews the arena, the dynamic memory and the cached arrays. `gpu` is null on the host.
  void review_temporaries(cuda::Gpu* gpu);
  /// Reviews an update's back buffer and, unless it is null, the `value` that the back buffer is swapped with.
  void review_update(int update, Tensor* value, cuda::Gpu* gpu);

  /// The result's shape according to the current symbols.
  Shape result_shape(int result) const;
  /// Runs a call-out on the host, and returns whether it has succeeded. An exception is kept in `service_error_`.
  bool call_out(std::int64_t number, const codegen::FrameWord* frame) noexcept;
  /// Throws the error again, at the site of the op that computes the result.
  [[noreturn]] void reject_result(int result, const MemoryError& error) const;
  /// Calls `reserve` to allocate the memory of a table slot, or the arena if there is no slot. If that fails, the
  /// MemoryError names the op that needs the largest part of the memory.
  template <class Reserve>
  void reserve_working_memory(const Variant& variant, std::optional<int> slot, std::int64_t bytes,
                              Reserve reserve) const {
    if (bytes > max_elements) reject_working_memory(variant, slot, bytes);
    try {
      reserve(Shape{bytes});
    } catch (const MemoryError&) {
      reject_working_memory(variant, slot, bytes);
    }
  }
  /// Throws the error for a status that the run entry has returned.
  [[noreturn]] void report(std::int32_t status);

  const FunctionGraph& graph_;
  std::span<const Variable> leaves_;
  Variants& variants_;
  MemoryTrimmer& trimmer_;
  /// The exception that a service threw. It waits here because exceptions cannot pass through generated code.
  std::exception_ptr service_error_;

  /// The leaves' extents in the last call, the variant that served them (null if none did), and the symbols and shapes
  /// that follow from them.
  std::vector<std::int64_t> extents_;
  std::shared_ptr<const Variant> variant_;
  std::vector<std::int64_t> symbols_;
  std::vector<Shape> result_shapes_;
  /// The cached arrays of the current variant, or null if it has none.
  CachedArrays* cached_ = nullptr;

  std::vector<DType> result_dtypes_;
  std::vector<void*> table_;
  Tensor arena_;
  /// By table slot: the dynamic memory, whose size is data-dependent.
  std::deque<Tensor> dynamic_memory_;
  /// By update: the tensor that the update is computed into, unless it is written in place.
  std::vector<Tensor> back_buffers_;

 private:
  bool has_same_extents(const CallState& state) const {
    const std::int64_t* known = extents_.data();
    for (const Tensor* leaf : state.leaves) {
      for (const std::int64_t extent : leaf->shape()) {
        if (extent != *known++) return false;
      }
    }
    return true;
  }
  [[noreturn]] void reject_working_memory(const Variant& variant, std::optional<int> slot, std::int64_t bytes) const;
  void take_new_extents(const CallState& state);
  void select_variant(bool is_ahead);
  std::vector<std::int64_t> values_of(std::span<const int> symbols) const;

  /// By table slot: the bytes of dynamic memory that have been needed since the last review.
  std::vector<std::int64_t> dynamic_needs_;
  std::map<std::weak_ptr<const Variant>, CachedArrays, std::owner_less<>> cached_by_variant_;
};

}  // namespace kroton
