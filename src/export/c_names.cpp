#include "export/c_names.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

namespace kroton {
namespace {

/// The keywords of C and C++, the types that the header uses, and the lower-case macros of the standard library and the
/// compilers. Members' names have no capitals, so they cannot clash with any other macro.
constexpr std::string_view forbidden =
    "alignas alignof and and_eq asm auto bitand bitor bool break case catch char char16_t char32_t char8_t class "
    "co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue contract_assert "
    "decltype default delete do double dynamic_cast else enum explicit export extern false float for friend goto if "
    "inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public "
    "register reinterpret_cast requires restrict return short signed sizeof static static_assert static_cast struct "
    "switch template this thread_local throw true try typedef typeid typename typeof typeof_unqual union unsigned "
    "using "
    "virtual void volatile wchar_t while xor xor_eq int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t "
    "complex errno i386 imaginary linux math_errhandling noreturn stderr stdin stdout unix";

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
bool is_digit(char c) { return c >= '0' && c <= '9'; }

std::string lower_snake_case(std::string_view text) {
  std::string name;
  for (const char c : text) {
    if (is_letter(c) || is_digit(c)) {
      name += c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
    } else if (!name.empty() && name.back() != '_') {
      name += '_';
    }
  }
  if (name.ends_with('_')) name.pop_back();
  return name;
}

}  // namespace

bool is_c_prefix(std::string_view text) {
  const auto is_allowed = [](char c) { return is_letter(c) || is_digit(c) || c == '_'; };
  // Names with a leading or a double underscore belong to the compiler.
  return !text.empty() && is_letter(text.front()) && !text.ends_with('_') &&
         text.find("__") == std::string_view::npos && std::ranges::all_of(text, is_allowed);
}

std::string c_literal(std::string_view text) {
  std::string literal = "\"";
  for (const char c : text) {
    const bool is_plain = is_letter(c) || is_digit(c) || c == '_' || c == '.' || c == ' ' || c == '-';
    literal += is_plain ? std::string(1, c) : fmt::format("\\{:03o}", static_cast<unsigned char>(c));
  }
  return literal + '"';
}

MemberNames::MemberNames(std::span<const std::string_view> reserved, std::span<const std::string_view> suffixes)
    : suffixes_(suffixes) {
  for (const std::string_view name : reserved) taken_.emplace(name);
  for (const auto word : std::views::split(forbidden, ' ')) taken_.emplace(word.begin(), word.end());
}

bool MemberNames::is_free(const std::string& name) const {
  return !taken_.contains(name) && std::ranges::none_of(suffixes_, [&](std::string_view suffix) {
    return taken_.contains(name + std::string(suffix));
  });
}

std::string MemberNames::take(std::string_view text, std::string_view fallback) {
  std::string stem = lower_snake_case(text);
  if (stem.empty()) stem = fallback;
  if (is_digit(stem.front())) stem.insert(0, "v_");
  int& number = uses_[stem];
  std::string name;
  do {
    ++number;
    name = number == 1 ? stem : fmt::format("{}_{}", stem, number);
  } while (!is_free(name));
  taken_.insert(name);
  for (const std::string_view suffix : suffixes_) taken_.insert(name + std::string(suffix));
  return name;
}

}  // namespace kroton
