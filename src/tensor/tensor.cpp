// `Tensor`: allocation, copies and views, reshaping, and the checks on access to elements.

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <kroton/tensor.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <functional>
#include <new>

#include "tensor/device_memory.h"

namespace kroton {
namespace {

constexpr std::size_t page_bytes = 4096;
/// Kernels move through a large array's small pages faster than the processor can translate their addresses.
constexpr std::size_t min_bytes_in_huge_pages = std::size_t{4} << 20;

/// The size of a cache line, and of the widest vector.
constexpr std::align_val_t heap_alignment{64};

std::string summary(DType dtype, const Shape& shape) { return fmt::format("{}{}", name_of(dtype), to_string(shape)); }

std::byte* allocate(std::size_t bytes, DType dtype, const Shape& shape) {
  try {
    auto* const memory = static_cast<std::byte*>(::operator new(bytes, heap_alignment));
    if (bytes >= min_bytes_in_huge_pages) {
      const std::size_t to_page = -reinterpret_cast<std::uintptr_t>(memory) % page_bytes;
      madvise(memory + to_page, bytes - to_page, MADV_HUGEPAGE);  // Only advice, so its failure is no error.
    }
    return memory;
  } catch (const std::bad_alloc&) {
    throw MemoryError(fmt::format("out of memory: a {} tensor needs {} bytes", summary(dtype, shape), bytes));
  }
}

}  // namespace

void Tensor::FreeAligned::operator()(std::byte* memory) const { ::operator delete(memory, heap_alignment); }

Tensor::Tensor(const Tensor& other) { *this = other; }

Tensor::Tensor(Tensor&& other) noexcept { *this = std::move(other); }

Tensor& Tensor::operator=(const Tensor& other) {
  if (this == &other) return *this;
  if (other.access_ != Access::Owner) {
    assign_view(other);
  } else {
    reallocate(other.shape_, other.dtype_);
    std::memcpy(data_, other.data_, byte_count());
  }
  return *this;
}

Tensor& Tensor::operator=(Tensor&& other) noexcept {
  if (this == &other) return *this;
  if (other.access_ != Access::Owner) {
    assign_view(other);
  } else {
    heap_ = std::move(other.heap_);
    if (!heap_) inline_ = other.inline_;
    data_ = heap_ ? heap_.get() : inline_.data();
    capacity_ = other.capacity_;
    access_ = Access::Owner;
    device_memory_.reset();
    copy_layout(other);
  }
  other.device_memory_.reset();
  other.data_ = other.inline_.data();
  other.capacity_ = inline_bytes;
  other.access_ = Access::Owner;
  other.dtype_ = DType::Float64;
  other.shape_ = {0};
  other.size_ = 0;
  return *this;
}

/// `view` may also be a tensor on a GPU. This tensor then refers to the same device memory.
void Tensor::assign_view(const Tensor& view) noexcept {
  constexpr std::less<> before;
  if (access_ == Access::Owner && !before(view.data_, data_) && before(view.data_, data_ + capacity_)) {
    // Becoming a view of its own memory would leave that memory without an owner, so the tensor copies the elements.
    std::memmove(data_, view.data_, view.byte_count());
  } else {
    heap_.reset();
    data_ = view.is_on_gpu() ? inline_.data() : view.data_;
    device_memory_ = view.device_memory_;
    capacity_ = inline_bytes;
    access_ = view.access_;
  }
  copy_layout(view);
}

void Tensor::copy_layout(const Tensor& other) noexcept {
  dtype_ = other.dtype_;
  shape_ = other.shape_;
  size_ = other.size_;
}

void Tensor::reallocate(const Shape& shape, DType dtype) {
  const std::int64_t size = shape.element_count();
  const std::size_t bytes = static_cast<std::size_t>(size) * size_of(dtype);
  if (bytes > capacity_) {
    heap_.reset(allocate(bytes, dtype, shape));
    capacity_ = bytes;
  }
  data_ = heap_ ? heap_.get() : inline_.data();
  access_ = Access::Owner;
  device_memory_.reset();
  dtype_ = dtype;
  shape_ = shape;
  size_ = size;
}

Tensor Tensor::empty(const Shape& shape, DType dtype) {
  Tensor tensor;
  tensor.reallocate(shape, dtype);
  return tensor;
}

Tensor Tensor::zeros(const Shape& shape, DType dtype) { return full(shape, Tensor(0).astype(dtype)); }

Tensor Tensor::ones(const Shape& shape, DType dtype) { return full(shape, Tensor(1).astype(dtype)); }

Tensor Tensor::full(const Shape& shape, const Tensor& value) {
  if (value.ndim() != 0) {
    throw TypeError(fmt::format("full: the value must have rank 0, but is {}", summary(value.dtype_, value.shape_)));
  }
  Tensor tensor = empty(shape, value.dtype_);
  visit_dtype(value.dtype_, [&]<class T>(T) { std::ranges::fill(tensor.data<T>(), value.item<T>()); });
  return tensor;
}

Tensor Tensor::view_of(const void* data, DType dtype, const Shape& shape, bool read_only) {
  // An empty view is never read. It still points to valid memory, so that its pointer may be passed to memcpy.
  alignas(std::max_align_t) static std::byte nothing;

  Tensor view;
  view.size_ = shape.element_count();
  if (view.size_ == 0) data = &nothing;
  if (data == nullptr) throw ValueError(fmt::format("view: the pointer to a {} is null", summary(dtype, shape)));
  if ((reinterpret_cast<std::uintptr_t>(data) & (size_of(dtype) - 1)) != 0) {
    throw ValueError(
        fmt::format("view: the pointer to a {} is not aligned to {} bytes", summary(dtype, shape), size_of(dtype)));
  }
  view.data_ = static_cast<std::byte*>(const_cast<void*>(data));
  view.access_ = read_only ? Access::ReadOnlyView : Access::View;
  view.dtype_ = dtype;
  view.shape_ = shape;
  return view;
}

Tensor Tensor::copy() const {
  Tensor result = empty(shape_, dtype_);
  if (is_on_gpu()) {
    device_memory_->download(result.bytes());
  } else {
    std::memcpy(result.data_, data_, byte_count());
  }
  return result;
}

Tensor DeviceMemory::as_tensor(std::shared_ptr<DeviceMemory> memory, const Shape& shape, DType dtype) {
  Tensor tensor;
  tensor.size_ = shape.element_count();
  tensor.shape_ = shape;
  tensor.dtype_ = dtype;
  tensor.access_ = Tensor::Access::OnGpu;
  tensor.device_memory_ = std::move(memory);
  return tensor;
}

void Tensor::throw_on_gpu() const {
  throw DeviceError(
      fmt::format("a {} tensor is on the GPU; fetch its elements with to(Device::Cpu)", summary(dtype_, shape_)));
}

Tensor Tensor::reshape(const Shape& shape) && {
  const auto mismatch = [&](std::string_view reason) {
    return ShapeError(fmt::format("reshape: a {} tensor cannot take the shape {}: {}", summary(dtype_, shape_),
                                  to_string(shape), reason));
  };
  if (std::ranges::count(shape, -1) > 1) throw mismatch("only one extent may be -1");

  Shape resolved = shape;
  if (const auto* const open = std::ranges::find(shape, -1); open != shape.end()) {
    const auto axis = static_cast<int>(open - shape.begin());
    resolved[axis] = 1;
    const std::int64_t others = resolved.element_count();
    if (others == 0) throw mismatch("beside an extent of 0, the -1 could be anything");
    resolved[axis] = size_ / others;
  }
  if (resolved.element_count() != size_) throw mismatch(fmt::format("it has {} elements", size_));
  shape_ = resolved;
  return std::move(*this);
}

void Tensor::expect_dtype(DType dtype) const {
  if (dtype == dtype_) return;
  throw TypeError(
      fmt::format("data: the tensor holds {}, not {}; astype and to_vector convert", name_of(dtype_), name_of(dtype)));
}

void Tensor::expect_rank(int rank) const {
  if (rank == ndim()) return;
  throw TypeError(fmt::format("to_nested: a {} tensor has rank {}, not {}", summary(dtype_, shape_), ndim(), rank));
}

void Tensor::expect_one_element() const {
  if (size_ == 1) return;
  throw ShapeError(fmt::format("item: a {} tensor has {} elements, not 1", summary(dtype_, shape_), size_));
}

std::int64_t Tensor::offset_of(std::initializer_list<std::int64_t> position) const {
  if (std::ssize(position) != ndim()) {
    throw IndexError(fmt::format("at: a {} tensor has rank {}, but the position is [{}]", summary(dtype_, shape_),
                                 ndim(), fmt::join(std::span(position), ", ")));
  }
  std::int64_t offset = 0;
  for (int axis = 0; axis < ndim(); ++axis) {
    const std::int64_t index = position.begin()[axis];
    const std::int64_t extent = shape_[axis];
    if (index < -extent || index >= extent) {
      throw IndexError(
          fmt::format("at: index {} is out of range for axis {} of a {} tensor", index, axis, summary(dtype_, shape_)));
    }
    offset = offset * extent + (index < 0 ? index + extent : index);
  }
  return offset;
}

void detail::throw_ragged(int axis, std::int64_t first, std::int64_t other) {
  throw ShapeError(
      fmt::format("array: the rows are ragged: along axis {} one has {} elements and another {}", axis, first, other));
}

}  // namespace kroton
