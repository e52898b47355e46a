#pragma once

// The connection to the GPU: its context, its stream, and the memory that tensors have there.

#include <kroton/profile.h>

#include <mutex>
#include <optional>
#include <span>

#include "cuda/platform.h"
#include "tensor/device_memory.h"

namespace kroton::cuda {

class Blas;
class Dnn;

/// The process's GPU, with the one stream that all work goes through, in order.
class Gpu {
 public:
  /// The GPU in use, which is started on first use. A missing driver or GPU is a DeviceError.
  static Gpu& current();
  /// For tests: makes `current` start a GPU from this platform. An earlier GPU stays alive for the tensors and
  /// functions that use it.
  static void use(std::unique_ptr<Platform> platform);

  /// Unless the settings choose a GPU, the process takes the one that falls to this place when several processes take
  /// the GPUs in turn.
  static void take_in_turn(int place);

  Gpu(Platform& platform, std::optional<int> chosen, int turn);

  /// A recursive lock that gives this thread the GPU and makes its context current. The caller must hold a `Turn`
  /// around each of the operations below.
  class Turn {
   public:
    explicit Turn(Gpu& gpu);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

   private:
    Gpu& gpu_;
  };

  /// Throws a DeviceError or a MemoryError unless the driver's `status` means success.
  void check(int status, std::string_view doing) const;

  /// If the host's memory is pinned, the copy may go on reading it until the next `wait`.
  void upload(Address to, std::span<const std::byte> from) const;
  /// Waits for all earlier work.
  void download(std::span<std::byte> to, Address from) const;
  void copy(Address to, Address from, std::size_t bytes) const;
  void clear(Address memory, std::size_t bytes) const;
  void wait() const;

  static Profile::Transfers transfers_of_this_thread();

  /// Each library is loaded on first use.
  Blas& blas();
  Dnn& dnn();

  Platform& platform;
  const DriverApi driver;
  int number = 0;
  /// The newest CUDA version that the driver supports: 12040 for 12.4.
  int cuda_version = 0;
  Handle stream = nullptr;

 private:
  Handle context_ = nullptr;
  std::recursive_mutex mutex_;
  Blas* blas_ = nullptr;
  Dnn* dnn_ = nullptr;
};

/// A block of memory on the GPU, which is allocated and freed in the stream's order, with no waiting. The member
/// functions take a `Gpu::Turn` themselves.
class Memory final : public DeviceMemory {
 public:
  Memory(Gpu& gpu, std::size_t bytes);
  ~Memory() override;

  void download(std::span<std::byte> to) const override;
  Address address() const { return address_; }
  std::size_t capacity() const { return capacity_; }

 private:
  Gpu& gpu_;
  std::size_t capacity_;
  Address address_ = 0;
};

/// The address of a tensor's elements. The tensor must be on the GPU.
Address address_of(const Tensor& tensor);
/// Makes `tensor` a tensor on the GPU, with memory of its own and its elements unset. This allocates only if the memory
/// is too small or if another tensor refers to it.
void resize(Gpu& gpu, Tensor& tensor, const Shape& shape, DType dtype);
/// Like `resize`, but also copies in the elements of a tensor on the host.
void assign(Gpu& gpu, Tensor& tensor, const Tensor& from_host);

}  // namespace kroton::cuda
