#pragma once

// Writes the C header of an export.

#include "export/entries.h"

namespace kroton {

/// Every exported header begins with this text, which tells it from a file that must not be overwritten.
inline constexpr std::string_view header_mark = "/* Written by Kroton";

/// The text of an export's C header.
std::string header_text(const ExportParts& parts, std::int64_t stack_bytes);

}  // namespace kroton
