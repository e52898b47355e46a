#include "compare.h"

#include <fmt/format.h>

#include <cmath>
#include <type_traits>

namespace kroton::cases {
namespace {

bool is_close(double got, double want, Tolerance tolerance) {
  if (std::isnan(want)) return std::isnan(got);
  if (std::isinf(want)) return got == want;
  return std::abs(got - want) <= tolerance.absolute + tolerance.relative * std::abs(want);
}

template <class T>
void expect_elements(std::string_view what, std::span<const T> got, std::span<const T> want, Tolerance tolerance) {
  for (std::size_t i = 0; i < want.size(); ++i) {
    const bool matches = std::is_floating_point_v<T> ? is_close(got[i], want[i], tolerance) : got[i] == want[i];
    if (!matches) throw Failure(fmt::format("element {} of {} is {}, not {}", i, what, got[i], want[i]));
  }
}

std::string type_of(const Tensor& tensor) { return std::string(name_of(tensor.dtype())) + to_string(tensor.shape()); }

}  // namespace

void expect_match(std::string_view what, const Tensor& got, const Tensor& want, Tolerance tolerance) {
  if (got.dtype() != want.dtype() || got.shape() != want.shape()) {
    throw Failure(fmt::format("{} is {}, not {}", what, type_of(got), type_of(want)));
  }
  visit_dtype(want.dtype(), [&]<class T>(T) { expect_elements(what, got.data<T>(), want.data<T>(), tolerance); });
}

}  // namespace kroton::cases
