#pragma once

// How many CPUs the process may use: those of its affinity mask, within the quotas of its control groups.

#include <filesystem>
#include <optional>

namespace kroton {

/// A control group's limit on CPU time.
struct CpuQuota {
  /// How many CPUs it would keep busy, such as 1.5.
  double cpus;
  /// The group's folder.
  std::filesystem::path group;

  /// For each of so many processes. It rounds down, since a group that overruns its quota is stopped for a while.
  int threads(int processes = 1) const;
};

/// The lowest among the process's group and those above it, in cgroup v1 or v2. /proc and /sys are under `root`.
std::optional<CpuQuota> cpu_quota(const std::filesystem::path& root = "/");

/// At least 1.
int usable_cpus(const std::filesystem::path& root = "/");

}  // namespace kroton
