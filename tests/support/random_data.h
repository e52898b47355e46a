#pragma once

// Seeded choices and tensors. They are the same with every standard library, so a seed names one test everywhere.

#include <kroton/tensor.h>

#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <utility>
#include <vector>

namespace kroton::testing {

class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  std::uint64_t bits();
  /// Both ends included.
  std::int64_t between(std::int64_t low, std::int64_t high);
  int below(std::size_t count) { return static_cast<int>(bits() % count); }
  bool percent(int chance) { return below(100) < chance; }

  template <class Items>
  auto pick(const Items& items) {
    return std::data(items)[below(std::size(items))];
  }
  template <class T>
  T pick(std::initializer_list<T> items) {
    return items.begin()[below(items.size())];
  }
  /// 0 to `count` - 1, in any order.
  std::vector<int> permutation(std::size_t count);

  /// Whole numbers from -`spread` to `spread`, wrapped to the dtype. Sums and products of small ones are exact in any
  /// order, so they compare without a tolerance.
  Tensor whole_numbers(const Shape& shape, DType dtype, int spread = 3);
  /// As `whole_numbers`, but floats use all their digits, so that the order of additions shows.
  Tensor fractions(const Shape& shape, DType dtype, int spread = 3);

 private:
  std::uint64_t state_;
};

/// The seeds of a property test: `count` of them from 0, unless the environment variables KROTON_TEST_SEEDS and
/// KROTON_TEST_FIRST_SEED say otherwise.
std::vector<std::uint64_t> seeds(std::uint64_t count);

}  // namespace kroton::testing
