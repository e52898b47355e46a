#include "runtime/memory_trimmer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <memory>
#include <utility>

#include "cuda/gpu.h"

namespace kroton {
namespace {

void resize(Tensor& tensor, const Shape& shape, DType dtype, cuda::Gpu* gpu) {
  if (gpu != nullptr) {
    cuda::resize(*gpu, tensor, shape, dtype);
  } else {
    tensor.resize(shape, dtype);
  }
}

/// Sizes are powers of two, so that needs which differ a little use the same block.
std::int64_t block_size_for(std::int64_t bytes) {
  if (bytes == 0) return 0;
  return static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(std::max(bytes, MemoryTrimmer::min_bytes / 2)));
}

/// Returns an empty tensor if there is not enough memory.
Tensor try_allocating(std::int64_t bytes, cuda::Gpu* gpu) try {
  Tensor memory;
  if (bytes > 0) resize(memory, {bytes}, DType::UInt8, gpu);
  return memory;
} catch (const MemoryError&) {
  return {};
}

/// Returns the tensor's pages to the system before it is freed, because the allocator may keep even a very large block.
void discard_pages(Tensor& tensor) {
  if (tensor.is_view() || tensor.device() != Device::Cpu) return;
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  void* first = tensor.bytes().data();
  std::size_t bytes = tensor.bytes().size();
  if (std::align(page, page, first, bytes) != nullptr) madvise(first, bytes / page * page, MADV_DONTNEED);
}

}  // namespace

bool MemoryTrimmer::begin_review(bool has_succeeded) {
  const bool was_asked_for = next_stop_ == 0;
  next_stop_ = (calls_ / patience + 1) * patience;
  if (!was_asked_for) return false;
  may_replace_ = has_succeeded;
  held_bytes_ = 0;
  return true;
}

void MemoryTrimmer::review(Tensor& tensor, std::int64_t needed, const TrimOptions& options) {
  const std::int64_t size = std::max(own_bytes(tensor), needed);
  if (size < min_bytes && !large_.contains(&tensor)) return;
  Blocks& blocks = large_[&tensor];
  if (blocks.empty() || size > blocks.rbegin()->first) {
    // The tensor has grown, or has not been reviewed before.
    if (!blocks.empty()) blocks.erase(blocks.rbegin()->first);
    blocks.try_emplace(size);
  }

  // On the host an untouched block costs only address space. On a GPU it costs real memory, so it must save more.
  const std::int64_t held = blocks.rbegin()->first;
  const bool is_too_large = block_size_for(needed) * (options.gpu != nullptr ? 8 : 2) <= held;
  for (auto& [bytes, block] : blocks) ++block.idle_calls;
  const auto [fitting, is_new] = blocks.try_emplace(is_too_large ? block_size_for(needed) : held);
  fitting->second.idle_calls = 0;
  if (is_new) fitting->second.memory = try_allocating(fitting->first, options.gpu);

  const auto is_unneeded = [](const auto& entry) { return entry.second.idle_calls >= patience; };
  std::erase_if(blocks, [&](const auto& entry) { return entry.first != held && is_unneeded(entry); });
  if (may_replace_ && is_unneeded(*blocks.rbegin())) {
    auto& [bytes, smaller] = *std::next(blocks.rbegin());
    if (smaller.memory.size() < bytes) smaller.memory = try_allocating(bytes, options.gpu);
    blocks.rbegin()->second.idle_calls = 0;
    if (smaller.memory.size() == bytes) {
      replace(tensor, std::move(smaller.memory), options);
      blocks.erase(held);
    }
  }

  count_as_held(blocks.rbegin()->first);
  if (blocks.size() > 1 || options.varies) ask_for_review();
  if (blocks.rbegin()->first < min_bytes) large_.erase(&tensor);
}

void MemoryTrimmer::replace(Tensor& tensor, Tensor smaller, const TrimOptions& options) {
  if (options.is_value) {
    resize(smaller, tensor.shape(), tensor.dtype(), options.gpu);
    if (options.gpu != nullptr) {
      const cuda::Gpu::Turn turn(*options.gpu);
      options.gpu->copy(cuda::address_of(smaller), cuda::address_of(tensor), own_bytes(tensor));
    } else {
      std::ranges::copy(tensor.bytes(), smaller.bytes().begin());
    }
  }
  discard_pages(tensor);
  tensor = std::move(smaller);
}

void MemoryTrimmer::discard_large_tensors() {
  for (const auto& [tensor, blocks] : large_) discard_pages(*tensor);
}

}  // namespace kroton
