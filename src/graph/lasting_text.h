#pragma once

#include <string>

namespace kroton {

/// A copy that is never freed, for the text that nodes point at. Equal texts share one.
const std::string& lasting_text(const std::string& text);

}  // namespace kroton
