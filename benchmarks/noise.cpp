#include "noise.h"

#include <cmath>

namespace kroton::bench {

Tensor noise(const Shape& shape, std::uint64_t seed, double scale, DType dtype) {
  Tensor values = Tensor::empty(shape);
  std::uint64_t state = seed << 32;
  for (double& value : values.data<double>()) {
    std::uint64_t z = state++ + 0x9E3779B97F4A7C15;
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB;
    z ^= z >> 31;
    const double unit = static_cast<double>(z >> 11) * 0x1p-53;
    value = scale * (2 * unit - 1);
  }
  return values.astype(dtype);
}

Tensor near_one(const Shape& shape, std::uint64_t seed) {
  Tensor values = noise(shape, seed, 0.1, DType::Float32);
  for (float& value : values.data<float>()) value += 1;
  return values;
}

Tensor signs(const Shape& shape, std::uint64_t seed) {
  Tensor values = noise(shape, seed, 1, DType::Float32);
  for (float& value : values.data<float>()) value = static_cast<float>((value > 0) - (value < 0));
  return values;
}

Tensor labels(int count, int classes, std::uint64_t seed) {
  Tensor values = noise({count}, seed, 1, DType::Float64);
  for (double& value : values.data<double>()) value = std::floor((value + 1) / 2 * classes);
  return values.astype(DType::Int64);
}

Tensor one_hot(int count, int classes, std::uint64_t seed) {
  const std::vector<std::int64_t> hot = labels(count, classes, seed).to_vector<std::int64_t>();
  Tensor rows = Tensor::zeros({count, classes}, DType::Float32);
  for (std::int64_t i = 0; i < count; ++i) rows.data<float>()[i * classes + hot[i]] = 1;
  return rows;
}

}  // namespace kroton::bench
