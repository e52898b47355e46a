#pragma once

#include <filesystem>

namespace kroton::testing {

/// A file of tests/recorded_files.
inline std::filesystem::path recorded(std::string_view name) {
  return std::filesystem::path(KROTON_RECORDED_FILES) / name;
}

}  // namespace kroton::testing
