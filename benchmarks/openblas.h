#pragma once

#include <kroton/tensor.h>

#include <functional>
#include <string>

namespace kroton::bench {

/// Which operand is stored transposed.
enum class Transposed : std::uint8_t { Neither, Left, Right };

/// OpenBLAS with 32-bit integers, loaded at run time so that the build does not need it. It stays loaded.
class OpenBlas {
 public:
  OpenBlas(const std::string& path, int threads);

  /// Its version, and the kernels that it chose.
  std::string description() const;

  /// A call that writes the product over `result`: by gemv if an operand is a vector, and otherwise by gemm.
  /// The tensors must outlive it.
  std::function<void()> product(const Tensor& a, const Tensor& b, Transposed transposed, Tensor& result) const;

 private:
  template <class Signature>
  Signature* find(const std::string& name) const;
  template <class T>
  std::function<void()> product_of(const Tensor& a, const Tensor& b, Transposed transposed, Tensor& result) const;

  void* library_;
};

}  // namespace kroton::bench
