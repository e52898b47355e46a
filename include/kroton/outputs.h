#pragma once

// The list of tensors that a call to a `Function` returns.

#include <kroton/tensor.h>

#include <array>
#include <cstddef>
#include <utility>
#include <vector>

namespace kroton {

/// The tensors that a call returns. A few tensors fit inside this object, so that a call with small results allocates
/// nothing.
class Outputs {
 public:
  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  /// Keeps the existing tensors that fit within `size`, and adds empty tensors up to `size`.
  void resize(std::size_t size) {
    if (size != size_) change_size(size);
  }

  /// An index past the end is an IndexError.
  Tensor& operator[](std::size_t index) & { return begin()[checked(index)]; }
  const Tensor& operator[](std::size_t index) const& { return begin()[checked(index)]; }
  Tensor operator[](std::size_t index) && { return std::move(begin()[checked(index)]); }

  Tensor* begin() { return size_ <= inline_count ? few_.data() : many_.data(); }
  const Tensor* begin() const { return size_ <= inline_count ? few_.data() : many_.data(); }
  Tensor* end() { return begin() + size_; }
  const Tensor* end() const { return begin() + size_; }

  Outputs() = default;
  Outputs(const Outputs&) = default;
  Outputs& operator=(const Outputs&) = default;
  Outputs(Outputs&& other) noexcept { *this = std::move(other); }
  Outputs& operator=(Outputs&& other) noexcept;
  ~Outputs() = default;

 private:
  static constexpr std::size_t inline_count = 4;

  void change_size(std::size_t size);
  [[noreturn]] void throw_out_of_range(std::size_t index) const;
  std::size_t checked(std::size_t index) const {
    if (index >= size_) throw_out_of_range(index);
    return index;
  }

  std::array<Tensor, inline_count> few_;
  std::vector<Tensor> many_;
  std::size_t size_ = 0;  // Declared last, so that it stays correct if a copy runs out of memory.
};

/// Each tensor on a line of its own.
std::ostream& operator<<(std::ostream& out, const Outputs& outputs);

}  // namespace kroton
