#pragma once

// `Tensor`, the array of numbers that calls take and return, and `array`, which makes a tensor from C++ ranges.

#include <kroton/device.h>
#include <kroton/dtype.h>
#include <kroton/errors.h>
#include <kroton/shape.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace kroton {

/// How another library's array type becomes a tensor. `kroton/eigen.h` specialises it with
/// `static Tensor convert(const T&)`, which may return a view.
template <class T>
struct TensorConversion {};

template <class T>
concept ConvertsToTensor = requires(const T& value) { TensorConversion<T>::convert(value); };

class DeviceMemory;

/// A dense, row-major array with a dtype.
///
/// A tensor owns its elements and copies them when it is copied, as `std::vector` does. The exception is a *view*,
/// which points at someone else's memory, as `std::span` does; a copy of a view is another view.
///
/// A tensor on a GPU is a value too. An operation that reads its elements fetches them from the GPU. Asking to write
/// its elements moves the tensor to the host.
class Tensor {
 public:
  /// An empty float64 vector.
  Tensor() = default;

  /// A rank-0 tensor.
  template <Element T>
  Tensor(T value) : dtype_(dtype_of<T>), shape_(), size_(1) {
    std::memcpy(data_, &value, sizeof value);
  }

  /// A copy of a vector, with rank 1. `array` takes other ranges.
  template <Element T>
  Tensor(const std::vector<T>& values) : Tensor(empty({std::ssize(values)}, dtype_of<T>)) {
    std::copy(values.begin(), values.end(), data<T>().begin());
  }

  /// A copy of another library's array.
  template <ConvertsToTensor T>
  Tensor(const T& value) : Tensor(TensorConversion<T>::convert(value)) {
    if (is_view()) *this = copy();
  }

  Tensor(const Tensor& other);
  Tensor(Tensor&& other) noexcept;
  Tensor& operator=(const Tensor& other);
  Tensor& operator=(Tensor&& other) noexcept;
  ~Tensor() = default;

  /// A tensor whose elements are not set.
  static Tensor empty(const Shape& shape, DType dtype = DType::Float64);
  static Tensor zeros(const Shape& shape, DType dtype = DType::Float64);
  static Tensor ones(const Shape& shape, DType dtype = DType::Float64);
  /// A tensor filled with a rank-0 `value`, and with the dtype of `value`.
  static Tensor full(const Shape& shape, const Tensor& value);

  /// A view of row-major memory, which must outlive the view. A pointer to const gives a read-only view.
  template <Element T>
  static Tensor view(T* data, const Shape& shape) {
    return view_of(data, dtype_of<T>, shape, std::is_const_v<T>);
  }
  /// A view of this tensor's elements.
  Tensor view() & { return is_on_gpu() ? *this : view_of(data_, dtype_, shape_, is_read_only()); }
  Tensor view() const& { return is_on_gpu() ? *this : view_of(data_, dtype_, shape_, true); }
  Tensor view() const&& = delete;

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int ndim() const { return shape_.ndim(); }
  std::int64_t size() const { return size_; }
  bool is_view() const { return access_ == Access::View || access_ == Access::ReadOnlyView; }
  /// True for a view of const memory, and for a tensor on a GPU.
  bool is_read_only() const { return access_ >= Access::ReadOnlyView; }
  Device device() const { return is_on_gpu() ? Device::Cuda : Device::Cpu; }
  /// A copy on that device.
  Tensor to(Device where) const;

  /// The elements in place. `T` must be the dtype's own type. Asking to write a read-only view copies the elements
  /// first. Calling this on a const tensor that is on a GPU is a DeviceError.
  template <Element T>
  std::span<T> data() & {
    expect_dtype(dtype_of<T>);
    if (std::is_const_v<T> ? is_on_gpu() : is_read_only()) *this = copy();
    return {reinterpret_cast<T*>(data_), static_cast<std::size_t>(size_)};
  }
  template <Element T>
  std::span<const T> data() const& {
    expect_dtype(dtype_of<T>);
    return {reinterpret_cast<const T*>(bytes().data()), static_cast<std::size_t>(size_)};
  }
  /// The span would outlive a temporary; use `to_vector`.
  template <Element T>
  void data() const&& = delete;

  /// The elements' bytes, under the same rules as `data`.
  std::span<std::byte> bytes() & {
    if (is_read_only()) *this = copy();
    return {data_, byte_count()};
  }
  std::span<const std::byte> bytes() const& {
    if (is_on_gpu()) throw_on_gpu();
    return {data_, byte_count()};
  }
  void bytes() const&& = delete;

  /// The only element, converted as by `astype`.
  template <Element T>
  T item() const {
    expect_one_element();
    return element<T>(0);
  }
  /// One element, converted as by `astype`. Negative positions count from the end.
  template <Element T>
  T at(std::initializer_list<std::int64_t> position) const {
    return element<T>(offset_of(position));
  }

  /// The elements in row-major order, converted as by `astype`.
  template <Element T>
  std::vector<T> to_vector() const {
    const Tensor converted = dtype_ == dtype_of<T> && !is_on_gpu() ? view() : astype(dtype_of<T>);
    const std::span<const T> elements = converted.data<T>();
    return {elements.begin(), elements.end()};
  }
  /// Vectors of vectors, `Rank` deep.
  template <Element T, int Rank>
  auto to_nested() const {
    expect_rank(Rank);
    std::int64_t next = 0;
    return is_on_gpu() ? copy().nest<T, Rank>(next) : nest<T, Rank>(next);
  }

  /// The same elements in another shape, in which one extent may be -1.
  Tensor reshape(const Shape& shape) const& { return Tensor(*this).reshape(shape); }
  Tensor reshape(const Shape& shape) &&;
  /// A converted copy. Integers wrap; floats truncate and saturate, and NaN gives 0.
  Tensor astype(DType dtype) const;
  /// A tensor on the host that owns a copy of the elements, even if this tensor is a view.
  Tensor copy() const;

  /// Changes the shape and the dtype, and leaves the elements unset. It allocates only if the tensor must grow. A
  /// writable view that already has this shape and dtype stays as it is. Any other view becomes a tensor that owns its
  /// elements.
  void resize(const Shape& shape, DType dtype) {
    if (dtype != dtype_ || shape != shape_ || is_read_only()) reallocate(shape, dtype);
  }

  /// Whether dtype, shape and every element are equal. NaN differs from NaN.
  friend bool operator==(const Tensor& a, const Tensor& b);

 private:
  friend class DeviceMemory;

  enum class Access : std::uint8_t { Owner, View, ReadOnlyView, OnGpu };
  struct FreeAligned {
    void operator()(std::byte* memory) const;
  };
  static constexpr std::size_t inline_bytes = 64;

  static Tensor view_of(const void* data, DType dtype, const Shape& shape, bool read_only);
  bool is_on_gpu() const { return access_ == Access::OnGpu; }
  [[noreturn]] void throw_on_gpu() const;
  std::size_t byte_count() const { return static_cast<std::size_t>(size_) * size_of(dtype_); }
  void assign_view(const Tensor& view) noexcept;
  void copy_layout(const Tensor& other) noexcept;
  void reallocate(const Shape& shape, DType dtype);
  void expect_dtype(DType dtype) const;
  void expect_rank(int rank) const;
  void expect_one_element() const;
  std::int64_t offset_of(std::initializer_list<std::int64_t> position) const;
  void read_element(std::int64_t offset, DType dtype, void* result) const;

  template <Element T>
  T element(std::int64_t offset) const {
    T result{};
    read_element(offset, dtype_of<T>, &result);
    return result;
  }

  template <Element T, int Depth>
  auto nest(std::int64_t& next) const {
    if constexpr (Depth == 0) {
      return element<T>(next++);
    } else {
      std::vector<decltype(nest<T, Depth - 1>(next))> rows;
      for (std::int64_t i = 0; i < shape_[ndim() - Depth]; ++i) rows.push_back(nest<T, Depth - 1>(next));
      return rows;
    }
  }

  alignas(8) std::array<std::byte, inline_bytes> inline_{};
  std::byte* data_ = inline_.data();
  std::unique_ptr<std::byte, FreeAligned> heap_;
  std::size_t capacity_ = inline_bytes;  // The size of `heap_`, or else of `inline_`. A view never has a `heap_`.
  std::shared_ptr<DeviceMemory> device_memory_;
  Access access_ = Access::Owner;
  DType dtype_ = DType::Float64;
  Shape shape_{0};
  std::int64_t size_ = 0;
};

/// Nested brackets, with the middle of a large tensor left out: "[[1, 2], [3, 4]]".
std::string to_string(const Tensor& tensor);
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

namespace detail {

/// The element type and depth of nested ranges.
template <class T>
struct Nesting {};
template <Element T>
struct Nesting<T> {
  using Leaf = T;
  static constexpr int depth = 0;
};
template <std::ranges::sized_range Rows>
  requires requires { Nesting<std::ranges::range_value_t<Rows>>::depth; }
struct Nesting<Rows> {
  using Row = std::ranges::range_value_t<Rows>;
  using Leaf = typename Nesting<Row>::Leaf;
  static constexpr int depth = Nesting<Row>::depth + 1;
};

[[noreturn]] void throw_ragged(int axis, std::int64_t first, std::int64_t other);

template <class Rows>
void measure_nested(const Rows& rows, int axis, Shape& shape) {
  const auto count = static_cast<std::int64_t>(std::ranges::size(rows));
  if (axis == shape.ndim()) shape.push_back(count);
  if (shape[axis] != count) throw_ragged(axis, shape[axis], count);
  if constexpr (Nesting<Rows>::depth > 1) {
    for (const auto& row : rows) measure_nested(row, axis + 1, shape);
  }
}

template <class Rows, class T>
T* copy_nested(const Rows& rows, T* next) {
  if constexpr (Nesting<Rows>::depth > 1) {
    for (const auto& row : rows) next = copy_nested(row, next);
    return next;
  } else {
    return std::copy(std::ranges::begin(rows), std::ranges::end(rows), next);
  }
}

template <class Rows>
Tensor from_nested(const Rows& rows) {
  using T = typename Nesting<Rows>::Leaf;
  Shape shape;
  measure_nested(rows, 0, shape);
  while (shape.ndim() < Nesting<Rows>::depth) shape.push_back(0);
  Tensor tensor = Tensor::empty(shape, dtype_of<T>);
  copy_nested(rows, tensor.data<T>().data());
  return tensor;
}

}  // namespace detail

/// A range of numbers, or of such ranges.
template <class T>
concept NestedRange = !ConvertsToTensor<T> && (detail::Nesting<T>::depth > 0);

/// Copies a vector, a span, or ranges nested to any depth. The dtype is that of the C++ element.
template <NestedRange Rows>
Tensor array(const Rows& rows) {
  return detail::from_nested(rows);
}
template <ConvertsToTensor T>
Tensor array(const T& value) {
  return Tensor(value);
}
template <Element T>
Tensor array(std::initializer_list<T> values) {
  return detail::from_nested(values);
}
template <Element T>
Tensor array(std::initializer_list<std::initializer_list<T>> rows) {
  return detail::from_nested(rows);
}
template <Element T>
Tensor array(std::initializer_list<std::initializer_list<std::initializer_list<T>>> rows) {
  return detail::from_nested(rows);
}
template <Element T>
Tensor array(std::initializer_list<std::initializer_list<std::initializer_list<std::initializer_list<T>>>> rows) {
  return detail::from_nested(rows);
}

}  // namespace kroton
