#pragma once

// Turns users' text into names and literals that C and C++ both accept.

#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

namespace kroton {

/// Whether `text`, followed by a suffix such as "_run", is a name that a program may declare.
bool is_c_prefix(std::string_view text);

/// A string literal with exactly these bytes, escaped so that nothing in it can end a line, a comment or the literal.
std::string c_literal(std::string_view text);

/// Hands out the names of one export's members.
class MemberNames {
 public:
  /// The names in `reserved` are never handed out. Each name that is handed out is also free for use with any of the
  /// `suffixes`.
  MemberNames(std::span<const std::string_view> reserved, std::span<const std::string_view> suffixes);

  /// Hands out `text` in lower case, with an underscore for each run of other characters: "blocks_0_weight". If that
  /// leaves nothing, `fallback` is used. If the name is already taken, a number is added to it.
  std::string take(std::string_view text, std::string_view fallback);

 private:
  bool is_free(const std::string& name) const;

  std::span<const std::string_view> suffixes_;
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, int> uses_;
};

}  // namespace kroton
