#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace kroton::cases {

/// The text of one case.
struct Line {
  /// "reduce.jsonl:12"
  std::string place;
  std::string text;
};

/// The lines, blank ones aside, of a file or of every .jsonl file under a folder.
std::vector<Line> read_lines(const std::filesystem::path& path);

}  // namespace kroton::cases
