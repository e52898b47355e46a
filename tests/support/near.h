#pragma once

#include "support/helpers.h"

namespace kroton::testing {

/// The same shape, and no element further off than `tolerance` times the largest that is wanted. NaN never passes.
inline void check_near(const Tensor& got, const Tensor& want, double tolerance, Location where = Location::current()) {
  const std::vector<double> wanted = want.to_vector<double>();
  double largest = 0;
  for (const double value : wanted) largest = std::max(largest, std::abs(value));
  const auto is_near = [&](double a, double b) { return std::abs(a - b) <= tolerance * largest; };
  INFO(place(where) << "got " << got << ", wanted " << want);
  CHECK(got.shape() == want.shape());
  CHECK(std::ranges::equal(got.to_vector<double>(), wanted, is_near));
}

}  // namespace kroton::testing
