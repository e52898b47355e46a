#pragma once

// Reads environment variables.

#include <cstdlib>
#include <string>

namespace kroton {

/// The value of an environment variable. It is empty if the variable is not set, or if the process has more privileges
/// than the user who started it.
inline std::string environment(const char* name) {
  const char* const value = secure_getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace kroton
