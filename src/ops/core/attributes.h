#pragma once

// An op's attributes: everything that defines the op apart from its name and its inputs, such as a sum's axes. An op
// declares them once, in `Primitive::attribute_list`. Printing, comparing and saving all read that list, so an
// attribute cannot be left out of one of them.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace kroton {

/// An attribute's value, in one of the forms that a saved function can hold.
using Field = std::variant<bool, std::int64_t, std::vector<int>, std::string>;

struct Attribute {
  /// The field's name in a saved function.
  std::string_view name;
  Field value;
  /// What a printed graph shows. By default that is "axis=0" or "stride=[1, 2]", and a flag such as `masked_left` shows
  /// as "masked left" if it is true. This text has no effect on comparing or saving.
  std::optional<std::string> text{};
};

using Attributes = std::vector<Attribute>;

/// The `text` of an attribute that printed graphs leave out.
inline constexpr const char* not_shown = "";

/// The attribute that marks a node as that of a user's `ExternalOp`. It counts the inputs that the user gave the op.
inline constexpr const char* external_field = "external_inputs";

}  // namespace kroton
