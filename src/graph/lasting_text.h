#pragma once

// Interns the strings that nodes refer to without owning them, such as a file name read from a saved function.

#include <string>

namespace kroton {

/// Returns a copy of the text that is never freed. Equal texts get the same copy.
const std::string& lasting_text(const std::string& text);

}  // namespace kroton
