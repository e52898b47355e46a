#pragma once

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
    ++number_;
    is_lent_.store(false, std::memory_order_relaxed);
  }
  /// The user has a view, through which the value can change unseen until it is replaced.
  void lend() { is_lent_ = true; }
  /// Whether it is sure to be what it was when `seen` was noted, which it is anew.
  bool is_still(std::uint64_t& seen) const { return std::exchange(seen, number_) == number_ && !is_lent_; }

 private:
  std::uint64_t number_ = 0;
  /// Readers set it.
  std::atomic<bool> is_lent_ = false;
};

/// Updates land in such memory, and so does a loaded value.
inline bool is_writable_view(const Tensor& storage) { return storage.is_view() && !storage.is_read_only(); }

struct LockHolders;
LockHolders& holders_of(const Variable& shared);

// These need a claim on the variable.

Version& version_of(const Variable& shared);

/// The tensor in which a shared variable keeps its value on the host: a view if the memory is borrowed. Its address
/// never changes. This fetches a value that has last changed on a device.
Tensor& storage_of(const Variable& shared);
/// The same tensor, whose shape is right even if its elements are out of date.
Tensor& host_side_of(const Variable& shared);

/// The value on a device. `upload` is called to renew it, if it has last changed on the host.
Tensor& device_copy_of(const Variable& shared, const std::function<void(Tensor& copy)>& upload);
/// That copy has been written to.
void mark_changed_on_device(const Variable& shared);

/// Replaces the value with one of its dtype and rank. Memory that is borrowed stays so, if the shape is the same.
void overwrite(const Variable& shared, Tensor value);

}  // namespace kroton
