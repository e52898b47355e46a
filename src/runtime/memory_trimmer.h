#pragma once

// How a workspace gives back the memory that its calls have stopped needing.
//
// A tensor only grows while calls use it, so sizes that alternate cost nothing. The first call that needs much less
// than a tensor holds allocates a smaller one and leaves it untouched. That one takes over if no call has needed the
// larger for a while. So memory goes back even in the middle of a run of calls that may not allocate.

#include <kroton/tensor.h>

#include <cstdint>
#include <map>

namespace kroton {

namespace cuda {
class Gpu;
}

/// The size of its elements. A view has none of its own.
inline std::int64_t own_bytes(const Tensor& tensor) {
  return tensor.is_view() ? 0 : tensor.size() * size_of(tensor.dtype());
}

struct TrimOptions {
  /// Null for the host's memory.
  cuda::Gpu* gpu = nullptr;
  /// The need can change while the shapes stay the same.
  bool varies = false;
  /// It holds a value, and must keep its shape and elements.
  bool is_value = false;
};

/// After some calls there is a review, in which the workspace shows it each of its tensors.
class MemoryTrimmer {
 public:
  /// Memory goes back when so many calls in a row have not needed it.
  static constexpr int patience = 128;
  /// A smaller tensor is left alone.
  static constexpr std::int64_t min_bytes = 256 << 10;

  /// Says whether to stop after this call: it ends a period of `patience` calls, or a review has been asked for.
  bool count_call() { return ++calls_ >= next_stop_; }
  bool ends_a_period() const { return calls_ % patience == 0; }
  /// Has a review follow this call, or during a review, the next one.
  void ask_for_review() { next_stop_ = 0; }
  void ask_for_review_if_large(std::int64_t bytes) {
    if (bytes >= min_bytes) ask_for_review();
  }

  /// For each stop. Says whether a review is to follow. After a call that has failed, that replaces no tensor.
  bool begin_review(bool has_succeeded);
  /// `needed` is how many of the tensor's bytes the call has used. The tensor must keep its address, and may be
  /// replaced by one of uint8 that is at least so large.
  void review(Tensor& tensor, std::int64_t needed, const TrimOptions& options = {});
  /// For memory that the workspace looks after itself.
  void count_as_held(std::int64_t bytes) { held_bytes_ += bytes >= min_bytes ? bytes : 0; }
  /// What the last review has found in large tensors.
  std::int64_t held_bytes() const { return held_bytes_; }

  /// For a workspace that is about to be freed.
  void discard_large_tensors();

 private:
  struct Block {
    /// Empty for the tensor's own block, and if the system has refused it.
    Tensor memory;
    int idle_calls = 0;
  };
  /// By their sizes. The largest is the one that the tensor has.
  using Blocks = std::map<std::int64_t, Block>;

  static void replace(Tensor& tensor, Tensor smaller, const TrimOptions& options);

  std::int64_t calls_ = 0;
  std::int64_t next_stop_ = 0;
  bool may_replace_ = false;
  std::int64_t held_bytes_ = 0;
  std::map<Tensor*, Blocks> large_;
};

}  // namespace kroton
