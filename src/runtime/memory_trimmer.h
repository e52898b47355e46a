#pragma once

// Gives back the memory that a workspace's calls have stopped needing.
// A call itself only grows a tensor, so alternating sizes cost nothing. The first call that needs much less than a
// tensor holds allocates a smaller block, and leaves that block untouched. The smaller block takes over once no call
// has needed the larger block for a while. So memory is given back even during a series of calls that must not
// allocate.

#include <kroton/tensor.h>

#include <cstdint>
#include <map>

namespace kroton {

namespace cuda {
class Gpu;
}

/// The size of the tensor's elements in bytes, or 0 for a view, which owns no memory.
inline std::int64_t own_bytes(const Tensor& tensor) {
  return tensor.is_view() ? 0 : tensor.size() * size_of(tensor.dtype());
}

struct TrimOptions {
  /// Null for the host's memory.
  cuda::Gpu* gpu = nullptr;
  /// Whether the need can change while the shapes stay the same.
  bool varies = false;
  /// Whether the tensor holds a value, so that its shape and elements must be preserved.
  bool is_value = false;
};

/// Some calls are followed by a *review*, in which the workspace passes each of its tensors to `review`.
class MemoryTrimmer {
 public:
  /// Memory is given back when this many calls in a row have not needed it.
  static constexpr int patience = 128;
  /// A tensor smaller than this is left alone.
  static constexpr std::int64_t min_bytes = 256 << 10;

  /// Counts a call, and returns whether the caller must now call `begin_review`. That is so if the call ends a period
  /// of `patience` calls, or if a review has been asked for.
  bool count_call() { return ++calls_ >= next_stop_; }
  bool ends_a_period() const { return calls_ % patience == 0; }
  /// Asks for a review after the current call. During a review, it asks for another review after the next call.
  void ask_for_review() { next_stop_ = 0; }
  void ask_for_review_if_large(std::int64_t bytes) {
    if (bytes >= min_bytes) ask_for_review();
  }

  /// Returns whether a review is to follow. A review after a failed call replaces no tensor.
  bool begin_review(bool has_succeeded);
  /// `needed` is how many of the tensor's bytes the call has used. The Tensor object must stay at the same address. Its
  /// contents may be replaced by a uint8 tensor of at least `needed` bytes.
  void review(Tensor& tensor, std::int64_t needed, const TrimOptions& options = {});
  /// Counts memory that the workspace manages itself.
  void count_as_held(std::int64_t bytes) { held_bytes_ += bytes >= min_bytes ? bytes : 0; }
  /// The bytes that the last review found in large tensors.
  std::int64_t held_bytes() const { return held_bytes_; }

  /// Returns the pages of large tensors to the system, for a workspace that is about to be freed.
  void discard_large_tensors();

 private:
  struct Block {
    /// Empty for the block that the tensor itself holds, and if the allocation has failed.
    Tensor memory;
    int idle_calls = 0;
  };
  /// Keyed by size. The largest block is the one that the tensor holds.
  using Blocks = std::map<std::int64_t, Block>;

  static void replace(Tensor& tensor, Tensor smaller, const TrimOptions& options);

  std::int64_t calls_ = 0;
  std::int64_t next_stop_ = 0;
  bool may_replace_ = false;
  std::int64_t held_bytes_ = 0;
  std::map<Tensor*, Blocks> large_;
};

}  // namespace kroton
