#include "io/formats/checksum.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>

#include "io/formats/crc32.h"
#include "system/atomic_file.h"

namespace kroton::io {
namespace {

constexpr std::size_t digits = 8;

std::uint32_t crc_of_header(const SafetensorsHeader& header) {
  std::uint32_t crc = 0;
  const auto add = [&](std::string_view text) {
    crc = crc32_of(bytes_of(text), crc32_of(bytes_of(fmt::format("{}:", text.size())), crc));
  };
  for (const auto& [key, value] : header.metadata) {
    add(key);
    add(value);
  }
  for (const auto& [name, stored] : header.tensors) {
    add(name);
    add(stored.dtype_name);
    add(fmt::format("{}", fmt::join(stored.shape, ",")));
  }
  return crc;
}

}  // namespace

std::string checksum_of(const SafetensorsHeader& header) {
  std::string text = fmt::format("{}{:08x}", checksum_prefix, crc_of_header(header));
  for (const auto& [name, stored] : header.tensors) text += fmt::format("{:08x}", stored.crc.value_or(0));
  return text;
}

void take_checksum(const Input& file, SafetensorsHeader& header) {
  const auto entry = header.metadata.extract(checksum_key);
  if (entry.empty()) {
    if (std::ranges::any_of(header.metadata,
                            [](const auto& other) { return other.second.starts_with(checksum_prefix); }))
      refuse_as_damaged(file, "the metadata key");
    return;
  }
  const std::string& text = entry.mapped();
  if (text.size() != checksum_prefix.size() + digits * (1 + header.tensors.size()))
    refuse_as_damaged(file, "the list of tensors");
  const char* next = text.data() + checksum_prefix.size();
  for (auto& [name, stored] : header.tensors) {
    next += digits;
    std::from_chars(next, next + digits, stored.crc.emplace(), 16);
  }
  // Comparing the whole text also catches any digit that could not be parsed.
  if (text != checksum_of(header)) refuse_as_damaged(file, "the header");
}

}  // namespace kroton::io
