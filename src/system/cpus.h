#pragma once

// Finds how many CPUs the process may use: the CPUs in its affinity mask, limited by the quotas of its control groups.

#include <filesystem>
#include <optional>

namespace kroton {

/// A control group's limit on CPU time.
struct CpuQuota {
  /// How many CPUs the quota can keep busy, such as 1.5.
  double cpus;
  /// The group's folder.
  std::filesystem::path group;

  /// The number of threads for each process, when `processes` processes divide the quota. It rounds down, because a
  /// group that overruns its quota is throttled.
  int threads(int processes = 1) const;
};

/// The lowest quota of the process's control group and its ancestors, in cgroup v1 or v2. /proc and /sys are looked up
/// under `root`.
std::optional<CpuQuota> cpu_quota(const std::filesystem::path& root = "/");

/// At least 1.
int usable_cpus(const std::filesystem::path& root = "/");

}  // namespace kroton
