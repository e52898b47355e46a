#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace kroton {

/// One attribute of an op, as a saved function holds it.
using Field = std::variant<bool, std::int64_t, std::vector<int>, std::string>;
using Fields = std::vector<std::pair<std::string, Field>>;

}  // namespace kroton
