#include <fmt/format.h>
#include <kroton/dtype.h>
#include <kroton/errors.h>

#include <algorithm>
#include <ostream>

namespace kroton {

DType parse_dtype(std::string_view name) {
  std::array<std::string_view, all_dtypes.size()> names;
  std::ranges::transform(all_dtypes, names.begin(), name_of);
  const auto* const found = std::ranges::find(names, name);
  if (found == names.end()) {
    throw ValueError(fmt::format("unknown dtype '{}'; the dtypes are {}", name, fmt::join(names, ", ")));
  }
  return all_dtypes[found - names.begin()];
}

DType promote(DType a, DType b) {
  // The enumeration runs through bool, the signed, the unsigned and the floats, each from narrow to wide.
  const auto [low, high] = std::minmax(a, b);
  if (is_integer(low) && is_float(high)) return size_of(low) <= 2 ? high : DType::Float64;
  if (is_signed_integer(low) && is_unsigned_integer(high)) {
    const int bytes = std::max(size_of(low), 2 * size_of(high));
    return bytes <= 8 ? integer_dtype(bytes, true) : DType::Float64;
  }
  return high;
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << name_of(dtype); }

}  // namespace kroton
