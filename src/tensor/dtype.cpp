// Dtypes: parsing, printing, and NumPy's rules of promotion.

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <kroton/dtype.h>
#include <kroton/errors.h>

#include <algorithm>
#include <ostream>

namespace kroton {
namespace {

std::string listed_dtypes() {
  std::array<std::string_view, all_dtypes.size()> names;
  std::ranges::transform(all_dtypes, names.begin(), name_of);
  return fmt::format("the dtypes are {}", fmt::join(names, ", "));
}

}  // namespace

void detail::throw_unknown_dtype(DType dtype) {
  throw ValueError(fmt::format("DType({}) is out of range; {}", static_cast<int>(dtype), listed_dtypes()));
}

void detail::throw_not_a_computed_float(DType dtype) {
  throw InternalError(fmt::format("{} is used where only float32 or float64 can be", name_of(dtype)));
}

DType parse_dtype(std::string_view name) {
  const auto* const found = std::ranges::find(all_dtypes, name, name_of);
  if (found == all_dtypes.end()) throw ValueError(fmt::format("unknown dtype '{}'; {}", name, listed_dtypes()));
  return *found;
}

DType promote(DType a, DType b) {
  const auto rank = [](DType dtype) { return std::pair(detail::traits_of(dtype).kind, size_of(dtype)); };
  const auto [low, high] = std::ranges::minmax(a, b, {}, rank);
  if (is_integer(low) && is_float(high)) return size_of(low) < size_of(high) ? high : DType::Float64;
  if (is_signed_integer(low) && is_unsigned_integer(high)) {
    const int bytes = std::max(size_of(low), 2 * size_of(high));
    return bytes <= 8 ? integer_dtype(bytes, true) : DType::Float64;
  }
  return high;
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << name_of(dtype); }

}  // namespace kroton
