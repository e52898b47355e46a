#include "support/random_data.h"

#include <cstdlib>
#include <numeric>
#include <string>

namespace kroton::testing {
namespace {

std::uint64_t from_environment(const char* name, std::uint64_t otherwise) {
  const char* const text = std::getenv(name);
  return text != nullptr ? std::stoull(text) : otherwise;
}

}  // namespace

/// SplitMix64, whose streams are unrelated even for neighbouring seeds.
std::uint64_t Random::bits() {
  std::uint64_t x = state_ += 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

std::int64_t Random::between(std::int64_t low, std::int64_t high) {
  return low + static_cast<std::int64_t>(bits() % static_cast<std::uint64_t>(high - low + 1));
}

std::vector<int> Random::permutation(std::size_t count) {
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  for (; count > 1; --count) std::swap(order[count - 1], order[below(count)]);
  return order;
}

Tensor Random::whole_numbers(const Shape& shape, DType dtype, int spread) {
  Tensor numbers = Tensor::empty(shape, DType::Int64);
  for (std::int64_t& number : numbers.data<std::int64_t>())
    number = dtype == DType::Bool ? between(0, 1) : between(-spread, spread);
  return numbers.astype(dtype);
}

Tensor Random::fractions(const Shape& shape, DType dtype, int spread) {
  if (!is_float(dtype)) return whole_numbers(shape, dtype, spread);
  Tensor numbers = Tensor::empty(shape, DType::Float64);
  for (double& number : numbers.data<double>()) number = (static_cast<double>(bits() >> 11) * 0x1p-52 - 1) * spread;
  return numbers.astype(dtype);
}

std::vector<std::uint64_t> seeds(std::uint64_t count) {
  std::vector<std::uint64_t> list(from_environment("KROTON_TEST_SEEDS", count));
  std::iota(list.begin(), list.end(), from_environment("KROTON_TEST_FIRST_SEED", 0));
  return list;
}

}  // namespace kroton::testing
