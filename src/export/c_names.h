#pragma once

// From users' text to names that C and C++ both accept.

#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

namespace kroton {

/// Whether adding "_run" and the like makes names that a program may declare.
bool is_c_prefix(std::string_view text);

/// A string literal with just these bytes, in which nothing can end a line, a comment or itself.
std::string c_literal(std::string_view text);

/// Hands out the names of one export's members.
class MemberNames {
 public:
  /// `reserved` are taken already. Each name that is handed out may also be used with any of the `suffixes`.
  MemberNames(std::span<const std::string_view> reserved, std::span<const std::string_view> suffixes);

  /// The text in lower case, with an underscore for each run of other characters: "blocks_0_weight". `fallback` stands
  /// in if that leaves no name, and a number is added to one that is taken.
  std::string take(std::string_view text, std::string_view fallback);

 private:
  bool is_free(const std::string& name) const;

  std::span<const std::string_view> suffixes_;
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, int> uses_;
};

}  // namespace kroton
