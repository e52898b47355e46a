#include "files.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <stdexcept>
#include <string_view>

namespace kroton::cases {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> case_files(const fs::path& path) {
  if (!fs::is_directory(path)) return {path};
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(path)) {
    if (entry.is_regular_file() && entry.path().extension() == ".jsonl") files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

std::string read_text(const fs::path& file) {
  std::ifstream in(file, std::ios::binary);
  if (!in) throw std::runtime_error(fmt::format("cannot read {}", file.string()));
  std::string text(std::istreambuf_iterator<char>(in), {});
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
  return text;
}

/// Removes the first line of `text`, whichever way it ends, and returns it.
std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  if (text.starts_with('\r')) text.remove_prefix(1);
  if (text.starts_with('\n')) text.remove_prefix(1);
  return line;
}

}  // namespace

std::vector<Line> read_lines(const fs::path& path) {
  std::vector<Line> lines;
  for (const fs::path& file : case_files(path)) {
    const std::string text = read_text(file);
    std::string_view rest = text;
    for (int number = 1; !rest.empty(); ++number) {
      const std::string_view line = take_line(rest);
      if (line.find_first_not_of(" \t") == std::string_view::npos) continue;
      lines.push_back({fmt::format("{}:{}", file.filename().string(), number), std::string(line)});
    }
  }
  if (lines.empty()) throw std::runtime_error(fmt::format("{} holds no cases", path.string()));
  return lines;
}

}  // namespace kroton::cases
