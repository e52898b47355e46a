#include "system/cpus.h"

#include <sched.h>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <iterator>
#include <ranges>
#include <string>
#include <vector>

namespace kroton {
namespace {

namespace fs = std::filesystem;

using Texts = std::vector<std::string>;

Texts split(std::string_view text, char separator) {
  Texts parts;
  for (const auto part : std::views::split(text, separator)) parts.emplace_back(part.begin(), part.end());
  return parts;
}

/// Empty if the file cannot be read.
Texts lines_of(const fs::path& file) {
  Texts lines;
  std::ifstream in(file);
  for (std::string line; std::getline(in, line);) lines.push_back(line);
  return lines;
}

bool lists_cpu(std::string_view controllers) { return std::ranges::count(split(controllers, ','), "cpu") > 0; }

/// mountinfo writes a blank or a backslash as a backslash and three octal digits.
fs::path unescaped(std::string text) {
  for (std::size_t at = text.find('\\'); at != std::string::npos && at + 4 <= text.size();
       at = text.find('\\', at + 1)) {
    int code = 0;
    std::from_chars(&text[at + 1], &text[at + 4], code, 8);
    text.replace(at, 4, 1, static_cast<char>(code));
  }
  return text;
}

/// The path of the process's group in the v2 hierarchy, or in the v1 hierarchy that has the CPU controller.
std::optional<fs::path> own_group(const fs::path& root, bool is_v2) {
  // A line is "number:controllers:path", and the path may have colons.
  for (const std::string& line : lines_of(root / "proc/self/cgroup")) {
    const Texts fields = split(line, ':');
    if (fields.size() >= 3 && (is_v2 ? fields[1].empty() : lists_cpu(fields[1])))
      return line.substr(fields[0].size() + fields[1].size() + 2);
  }
  return std::nullopt;
}

/// Returns nothing for a group without a limit, which v2 writes as "max" and v1 as -1.
std::optional<CpuQuota> quota_of(const fs::path& group, bool is_v2) {
  std::vector<std::int64_t> numbers;
  for (const std::string& file : is_v2 ? Texts{"cpu.max"} : Texts{"cpu.cfs_quota_us", "cpu.cfs_period_us"}) {
    std::ifstream in(group / file);
    for (std::string word; in >> word;) std::from_chars(word.data(), word.data() + word.size(), numbers.emplace_back());
  }
  if (numbers.size() != 2 || numbers[0] <= 0 || numbers[1] <= 0) return std::nullopt;
  return CpuQuota{static_cast<double>(numbers[0]) / static_cast<double>(numbers[1]), group};
}

}  // namespace

int CpuQuota::threads(int processes) const {
  return static_cast<int>(std::clamp<double>(cpus / processes, 1, CPU_SETSIZE));
}

std::optional<CpuQuota> cpu_quota(const fs::path& root) {
  std::optional<CpuQuota> lowest;
  // The fourth field of a line is the group that is mounted, and the fifth is the mount point. After a "-" come the
  // file system's type, its source and its options.
  for (const std::string& line : lines_of(root / "proc/self/mountinfo")) {
    const Texts fields = split(line, ' ');
    const auto dash = std::ranges::find(fields, "-");
    if (dash - fields.begin() < 5 || fields.end() - dash < 4) continue;
    const std::string& mounted_group = fields[3];
    const std::string& mount_point = fields[4];
    const std::string& type = dash[1];
    const std::string& options = dash[3];
    const bool is_v2 = type == "cgroup2";
    if (!is_v2 && (type != "cgroup" || !lists_cpu(options))) continue;
    const fs::path below = own_group(root, is_v2).value_or("").lexically_relative(unescaped(mounted_group));
    if (below.empty() || *below.begin() == "..") continue;

    std::vector<fs::path> groups{root / unescaped(mount_point).relative_path()};
    for (const fs::path& name : below) groups.push_back(groups.back() / name);
    for (const fs::path& group : groups) {
      const std::optional<CpuQuota> quota = quota_of(group, is_v2);
      if (quota && (!lowest || quota->cpus < lowest->cpus)) lowest = quota;
    }
  }
  return lowest;
}

int usable_cpus(const fs::path& root) {
  cpu_set_t mask;
  const int allowed = sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask) : 1;
  const std::optional<CpuQuota> quota = cpu_quota(root);
  return quota ? std::min(allowed, quota->threads()) : allowed;
}

}  // namespace kroton
