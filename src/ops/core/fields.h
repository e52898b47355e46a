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

/// The field that marks a node as that of a user's `ExternalOp`, and counts the inputs that the user gave it.
inline constexpr const char* external_field = "external_inputs";

}  // namespace kroton
