#pragma once

// Seeded initial values for the parameters of layers.

#include <kroton/variable.h>

#include <cstdint>

namespace kroton::nn {

/// Makes initial values, one draw after another from a seed. A layer takes its dtype from its initializer.
class Initializer {
 public:
  explicit Initializer(std::uint64_t seed = 0, DType dtype = DType::Float32, Location where = Location::current());
  /// An initializer cannot be copied, since a copy would repeat the original's draws.
  Initializer(const Initializer&) = delete;
  Initializer& operator=(const Initializer&) = delete;
  ~Initializer() = default;

  DType dtype() const { return dtype_; }

  Tensor zeros(const Shape& shape) const { return Tensor::zeros(shape, dtype_); }
  Tensor ones(const Shape& shape) const { return Tensor::ones(shape, dtype_); }
  /// Between -bound and bound.
  Tensor uniform(const Shape& shape, double bound, Location where = Location::current());
  Tensor normal(const Shape& shape, double deviation = 1, Location where = Location::current());

  /// Uniform within sqrt(6 / (fan-in + fan-out)) of 0, for tanh and similar activations.
  /// Here and in `he_normal`, `shape` is a weight's shape: outputs, inputs, and then any axes of a kernel.
  Tensor glorot_uniform(const Shape& shape, Location where = Location::current());
  /// Normal with the variance 2 / fan-in, for ReLU.
  Tensor he_normal(const Shape& shape, Location where = Location::current());

  /// 64 random bits, such as a layer needs to seed a stream of its own.
  std::uint64_t bits();

 private:
  /// A uniform draw from (0, 1).
  double fraction();

  std::uint64_t state_;
  DType dtype_;
};

}  // namespace kroton::nn
