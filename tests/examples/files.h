#pragma once

#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

namespace kroton::testing {

inline std::string contents_of(const std::filesystem::path& file) {
  return (std::ostringstream() << std::ifstream(file, std::ios::binary).rdbuf()).str();
}

}  // namespace kroton::testing
