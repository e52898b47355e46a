#pragma once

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

/// The memory that a variant runs in, on one kind of device. It is kept from call to call, and while the shapes stay
/// the same a call does little more than fill the table.
class CompiledCall {
 public:
  /// The `leaves` stand for the graph's.
  static std::unique_ptr<CompiledCall> make(const FunctionGraph& graph, std::span<const Variable> leaves,
                                            Variants& variants, const Config& settings, MemoryTrimmer& trimmer);
  CompiledCall(const CompiledCall&) = delete;
  CompiledCall& operator=(const CompiledCall&) = delete;
  virtual ~CompiledCall() = default;

  /// With `guards_against_nan`, the variants must write no update in place.
  virtual void run(CallState& state, Outputs& outputs, bool guards_against_nan) = 0;
  /// The one that served the last call; null if none did.
  const Variant* variant() const { return variant_.get(); }

  /// Compiles for leaves of these shapes, and sets aside all that a run with them needs.
  Outputs prepare(std::span<const Shape> leaf_shapes);
  /// Shows its tensors to the trimmer, after a call with this state.
  virtual void review_memory(CallState& state) = 0;

 protected:
  CompiledCall(const FunctionGraph& graph, std::span<const Variable> leaves, Variants& variants,
               MemoryTrimmer& trimmer);

  void follow_extents(const CallState& state) {
    if (variant_ == nullptr || !has_same_extents(state)) take_new_extents(state);
  }

  /// Sets aside memory for the variant with the present symbols, and puts its constants and kept arrays in the table.
  virtual void adopt(const Variant& variant) = 0;
  /// Gives the outputs, and the updates that do not go in place, their memory.
  virtual void reserve_results(Outputs& outputs) = 0;

  /// Records that the run uses so many bytes of a slot's late memory.
  void note_dynamic_need(std::int64_t slot, std::int64_t bytes) {
    dynamic_needs_[slot] = bytes;
    trimmer_.ask_for_review_if_large(bytes);
  }
  /// The arena, the late memory and the kept arrays. `gpu` is null on the host.
  void review_temporaries(cuda::Gpu* gpu);
  /// An update's spare, and the value that it takes turns with, unless that is null.
  void review_update(int update, Tensor* value, cuda::Gpu* gpu);

  /// As the symbols now have it.
  Shape result_shape(int result) const;
  /// Runs a call-out on the host. Says whether it has succeeded, and otherwise keeps its exception.
  bool call_out(std::int64_t number, const codegen::FrameWord* frame) noexcept;
  /// Throws the error again, in the name of the op that computes the result.
  [[noreturn]] void refuse_result(int result, const MemoryError& error) const;
  /// Has `reserve` set aside the arena, or the memory of a slot of the table. Its MemoryError then names the op that
  /// takes the most of that.
  template <class Reserve>
  void reserve_working_memory(const Variant& variant, std::optional<int> slot, std::int64_t bytes,
                              Reserve reserve) const {
    if (bytes > max_elements) refuse_working_memory(variant, slot, bytes);
    try {
      reserve(Shape{bytes});
    } catch (const MemoryError&) {
      refuse_working_memory(variant, slot, bytes);
    }
  }
  [[noreturn]] void report(std::int32_t status);

  const FunctionGraph& graph_;
  std::span<const Variable> leaves_;
  Variants& variants_;
  MemoryTrimmer& trimmer_;
  /// What a service threw, which cannot pass through generated code.
  std::exception_ptr service_error_;

  /// The leaves' extents in the last call, the variant that served them (null if none did), and what followed.
  std::vector<std::int64_t> extents_;
  std::shared_ptr<const Variant> variant_;
  std::vector<std::int64_t> symbols_;
  std::vector<Shape> result_shapes_;
  /// The present variant's, or null.
  CachedArrays* cached_ = nullptr;

  std::vector<DType> result_dtypes_;
  std::vector<void*> table_;
  Tensor arena_;
  /// By table slot: the memory whose size values decide.
  std::deque<Tensor> dynamic_memory_;
  /// By update: where it is computed unless it goes in place.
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
  [[noreturn]] void refuse_working_memory(const Variant& variant, std::optional<int> slot, std::int64_t bytes) const;
  void take_new_extents(const CallState& state);
  void select_variant(bool is_ahead);
  std::vector<std::int64_t> values_of(std::span<const int> symbols) const;

  /// By table slot, since the last review.
  std::vector<std::int64_t> dynamic_needs_;
  std::map<std::weak_ptr<const Variant>, CachedArrays, std::owner_less<>> cached_by_variant_;
};

}  // namespace kroton
