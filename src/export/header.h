#pragma once

#include "export/entries.h"

namespace kroton {

/// Each header begins with this.
inline constexpr std::string_view header_mark = "/* Written by Kroton";

/// The text of an export's C header.
std::string header_text(const ExportParts& parts, std::int64_t stack_bytes);

}  // namespace kroton
