#pragma once

#include <kroton/variable.h>

#include <cstdint>

namespace kroton::nn {

/// Makes first values, one draw after another from a seed. Layers take their dtype from it.
class Initializer {
 public:
  explicit Initializer(std::uint64_t seed = 0, DType dtype = DType::Float32, Location where = Location::current());
  /// A copy would repeat the original's draws.
  Initializer(const Initializer&) = delete;
  Initializer& operator=(const Initializer&) = delete;
  ~Initializer() = default;

  DType dtype() const { return dtype_; }

  Tensor zeros(const Shape& shape) const { return Tensor::zeros(shape, dtype_); }
  Tensor ones(const Shape& shape) const { return Tensor::ones(shape, dtype_); }
  /// Between -bound and bound.
  Tensor uniform(const Shape& shape, double bound, Location where = Location::current());
  Tensor normal(const Shape& shape, double deviation = 1, Location where = Location::current());

  /// These take the shape of a weight: outputs, inputs, and any axes of a kernel.
  /// Uniform within sqrt(6 / (fan-in + fan-out)), for tanh and its kin.
  Tensor glorot_uniform(const Shape& shape, Location where = Location::current());
  /// Normal with the variance 2 / fan-in, for ReLU.
  Tensor he_normal(const Shape& shape, Location where = Location::current());

  /// 64 random bits, such as a layer needs to seed a stream of its own.
  std::uint64_t bits();

 private:
  /// In (0, 1).
  double fraction();

  std::uint64_t state_;
  DType dtype_;
};

}  // namespace kroton::nn
