#pragma once

// The interface through which a tensor holds GPU memory, so that tensors need not depend on CUDA.

#include <kroton/tensor.h>

#include <span>

namespace kroton {

/// Memory that the host cannot address. Copies of a tensor refer to the same memory, so only a sole owner may write it.
class DeviceMemory {
 public:
  DeviceMemory() = default;
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;
  virtual ~DeviceMemory() = default;

  /// Copies the first `to.size()` bytes to the host.
  virtual void download(std::span<std::byte> to) const = 0;

  /// Null for a tensor on the host.
  static const std::shared_ptr<DeviceMemory>& of(const Tensor& tensor) { return tensor.device_memory_; }
  static Tensor as_tensor(std::shared_ptr<DeviceMemory> memory, const Shape& shape, DType dtype);
};

}  // namespace kroton
