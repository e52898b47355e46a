#include "cuda/gpu.h"

#include <fmt/format.h>
#include <kroton/config.h>

#include "cuda/libraries.h"

namespace kroton::cuda {
namespace {

/// The platforms that have been selected, each with its GPU. The registry is never destroyed, since a static object may
/// hold a tensor or a function.
struct Registry {
  struct Entry {
    std::unique_ptr<Platform> platform;
    /// Null until the GPU is first needed.
    Gpu* gpu = nullptr;
  };

  std::mutex mutex;
  /// The last entry is in use. Tensors and functions may still refer to the earlier entries.
  std::vector<Entry> entries;
  int turn = 0;
};

Registry& registry() {
  static auto* const only = new Registry;
  return *only;
}

thread_local Profile::Transfers transfers;

std::size_t bytes_of(const Shape& shape, DType dtype) {
  return static_cast<std::size_t>(shape.element_count()) * size_of(dtype);
}

}  // namespace

Gpu& Gpu::current() {
  const std::scoped_lock lock(registry().mutex);
  if (registry().entries.empty()) registry().entries.push_back({std::make_unique<Platform>()});
  auto& [platform, gpu] = registry().entries.back();
  const std::optional<int> chosen = config().gpu;
  if (gpu == nullptr) gpu = new Gpu(*platform, chosen, registry().turn);
  if (chosen.value_or(gpu->number) != gpu->number)
    throw DeviceError(
        fmt::format("device=cuda:{} comes too late, since this process already uses GPU {}", *chosen, gpu->number));
  return *gpu;
}

void Gpu::take_in_turn(int place) {
  const std::scoped_lock lock(registry().mutex);
  registry().turn = place;
}

void Gpu::use(std::unique_ptr<Platform> platform) {
  const std::scoped_lock lock(registry().mutex);
  registry().entries.push_back({std::move(platform)});
}

Gpu::Gpu(Platform& own_platform, std::optional<int> chosen, int turn)
    : platform(own_platform), driver(platform.load_driver()) {
  const int started = driver.init(0);
  if (started == no_device) throw DeviceError("device=cuda needs an NVIDIA GPU, and the driver finds none");
  if (started == driver_is_a_stub)
    throw DeviceError("device=cuda needs NVIDIA's driver, and libcuda.so.1 is only the toolkit's stub");
  check(started, "starting the driver");
  check(driver.get_version(&cuda_version), "asking about the driver");
  int count = 0;
  check(driver.count_devices(&count), "counting the GPUs");
  number = chosen.value_or(turn % std::max(count, 1));
  if (number < 0 || number >= count)
    throw DeviceError(
        fmt::format("there is no GPU {} for device=cuda: the driver finds {}, numbered from 0", number, count));
  int device = 0;
  int major = 0;
  int minor = 0;
  check(driver.get_device(&device, number), "finding the GPU");
  check(driver.get_attribute(&major, capability_major, device), "asking about the GPU");
  check(driver.get_attribute(&minor, capability_minor, device), "asking about the GPU");
  if (std::pair(major, minor) < std::pair(7, 5))
    throw DeviceError(
        fmt::format("device=cuda needs compute capability 7.5 or later, and the GPU has {}.{}", major, minor));
  check(driver.retain_context(&context_, device), "opening the GPU");
  const Turn own(*this);
  check(driver.create_stream(&stream, non_blocking_stream), "making a stream");
  // Unless the driver's pool keeps freed memory, each output that stays on the GPU would cost a system call.
  Handle pool = nullptr;
  std::uint64_t kept_bytes = std::uint64_t{1} << 30;
  check(driver.get_pool(&pool, device), "finding the pool of memory");
  check(driver.set_pool_attribute(pool, bytes_kept_by_pool, &kept_bytes), "setting up the pool of memory");
}

// The status is ignored: if the context cannot be made current, the next call to the driver reports that.
Gpu::Turn::Turn(Gpu& gpu) : gpu_(gpu) {
  gpu_.mutex_.lock();
  gpu_.driver.push_context(gpu_.context_);
}

Gpu::Turn::~Turn() {
  Handle own = nullptr;
  gpu_.driver.pop_context(&own);
  gpu_.mutex_.unlock();
}

void Gpu::check(int status, std::string_view doing) const {
  if (status == 0) return;
  if (status == driver_out_of_memory) throw MemoryError(fmt::format("the GPU has too little memory for {}", doing));
  const char* name = nullptr;
  driver.get_error_name(status, &name);
  throw DeviceError(
      fmt::format("CUDA failed in {}: {} ({})", doing, name != nullptr ? name : "an unknown error", status));
}

void Gpu::upload(Address to, std::span<const std::byte> from) const {
  if (from.empty()) return;
  check(driver.upload(to, from.data(), from.size(), stream), "copying to the GPU");
  ++transfers.to_gpu;
  transfers.bytes_to_gpu += std::ssize(from);
}

void Gpu::download(std::span<std::byte> to, Address from) const {
  if (to.empty()) return;
  check(driver.download(to.data(), from, to.size(), stream), "copying from the GPU");
  wait();
  ++transfers.to_host;
  transfers.bytes_to_host += std::ssize(to);
}

void Gpu::copy(Address to, Address from, std::size_t bytes) const {
  if (bytes > 0) check(driver.copy(to, from, bytes, stream), "copying within the GPU");
}

void Gpu::clear(Address memory, std::size_t bytes) const {
  if (bytes > 0) check(driver.fill(memory, 0, bytes, stream), "clearing memory");
}

void Gpu::wait() const { check(driver.wait(stream), "running kernels"); }

Profile::Transfers Gpu::transfers_of_this_thread() { return transfers; }

Blas& Gpu::blas() {
  if (blas_ == nullptr) blas_ = new Blas(*this);
  return *blas_;
}

Dnn& Gpu::dnn() {
  if (dnn_ == nullptr) dnn_ = new Dnn(*this);
  return *dnn_;
}

Memory::Memory(Gpu& gpu, std::size_t bytes) : gpu_(gpu), capacity_(bytes) {
  const Gpu::Turn turn(gpu_);
  const int status = gpu_.driver.allocate(&address_, std::max<std::size_t>(bytes, 1), gpu_.stream);
  if (status != 0) gpu_.check(status, fmt::format("{} more bytes", bytes));
}

Memory::~Memory() {
  const Gpu::Turn turn(gpu_);
  gpu_.driver.free(address_, gpu_.stream);
}

void Memory::download(std::span<std::byte> to) const {
  const Gpu::Turn turn(gpu_);
  gpu_.download(to, address_);
}

Address address_of(const Tensor& tensor) { return static_cast<const Memory&>(*DeviceMemory::of(tensor)).address(); }

void resize(Gpu& gpu, Tensor& tensor, const Shape& shape, DType dtype) {
  const std::shared_ptr<DeviceMemory>& held = DeviceMemory::of(tensor);
  const std::size_t bytes = bytes_of(shape, dtype);
  const bool fits = held.use_count() == 1 && static_cast<const Memory&>(*held).capacity() >= bytes;
  if (fits && tensor.shape() == shape && tensor.dtype() == dtype) return;
  // Free the old memory first, since there may not be room for both blocks.
  if (!fits) tensor = Tensor();
  tensor = DeviceMemory::as_tensor(fits ? held : std::make_shared<Memory>(gpu, bytes), shape, dtype);
}

void assign(Gpu& gpu, Tensor& tensor, const Tensor& from_host) {
  const Gpu::Turn turn(gpu);
  resize(gpu, tensor, from_host.shape(), from_host.dtype());
  gpu.upload(address_of(tensor), from_host.bytes());
}

}  // namespace kroton::cuda

kroton::Tensor kroton::Tensor::to(Device where) const {
  if (where == Device::Cpu) return copy();
  if (device() == where) return *this;
  Tensor moved;
  cuda::Gpu& gpu = cuda::Gpu::current();
  const cuda::Gpu::Turn turn(gpu);
  cuda::assign(gpu, moved, *this);
  gpu.wait();
  return moved;
}
