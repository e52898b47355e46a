#pragma once

// Direct access to a shared variable's value and version, for the runtime and for code that saves or loads values.

#include <kroton/shared.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <utility>

namespace kroton {

/// Tells whether a shared variable's value may have changed. Its address never changes.
class Version {
 public:
  void advance() {
    number_.store(number() + 1, std::memory_order_relaxed);
    is_lent_.store(false, std::memory_order_relaxed);
  }
  /// Records that the user has a view of the value. Until the value is replaced, it can change without notice.
  void lend() {
    if (!is_lent_.exchange(true)) ++number_;
  }
  bool is_lent() const { return is_lent_; }
  std::uint64_t number() const { return number_.load(std::memory_order_relaxed); }
  /// Returns whether the value is certain to be the same as at version `seen`, and sets `seen` to the current version.
  bool is_still(std::uint64_t& seen) const {
    const bool is_unchanged = seen == number() && !is_lent_;
    seen = number();
    return is_unchanged;
  }

 private:
  // These are atomic, because readers may lend the value, and the number is read without a lock.
  std::atomic<std::uint64_t> number_ = 0;
  std::atomic<bool> is_lent_ = false;
};

/// If so, updates and loaded values are written into the viewed memory.
inline bool is_writable_view(const Tensor& storage) { return storage.is_view() && !storage.is_read_only(); }

struct LockHolders;
LockHolders& holders_of(const Variable& shared);

// The caller of the following functions must hold a lock set on the variable.

Version& version_of(const Variable& shared);

/// The tensor in which a shared variable keeps its value on the host: a view if the memory is borrowed. The tensor's
/// address never changes. If the value last changed on a device, this downloads it first.
Tensor& storage_of(const Variable& shared);
/// The same tensor without the download. Its shape is right even if its elements are out of date.
Tensor& host_side_of(const Variable& shared);

/// The copy of the value on the device. If the value last changed on the host, this calls `upload` to refresh the copy.
Tensor& device_copy_of(const Variable& shared, const std::function<void(Tensor& copy)>& upload);
/// Records that the device's copy has been written, so that the host's copy is stale.
void mark_changed_on_device(const Variable& shared);

/// Replaces the value with another of the same dtype and rank. If the shape is the same too, a writable borrowed value
/// is overwritten in place and stays borrowed.
void overwrite(const Variable& shared, Tensor value);

}  // namespace kroton
