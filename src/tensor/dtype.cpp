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

DType parse_dtype(std::string_view name) {
  const auto* const found = std::ranges::find(all_dtypes, name, name_of);
  if (found == all_dtypes.end()) throw ValueError(fmt::format("unknown dtype '{}'; {}", name, listed_dtypes()));
  return *found;
}

DType promote(DType a, DType b) {
  // The enumeration runs through bool, the signed, the unsigned and the floats, each from narrow to wide.
  const auto [low, high] = std::minmax(a, b);
  if (high > all_dtypes.back()) detail::throw_unknown_dtype(high);
  if (is_integer(low) && is_float(high)) return size_of(low) <= 2 ? high : DType::Float64;
  if (is_signed_integer(low) && is_unsigned_integer(high)) {
    const int bytes = std::max(size_of(low), 2 * size_of(high));
    return bytes <= 8 ? integer_dtype(bytes, true) : DType::Float64;
  }
  return high;
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << name_of(dtype); }

}  // namespace kroton
