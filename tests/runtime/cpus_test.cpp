// The CPU quotas of control groups, read from mock folders.

#include "system/cpus.h"

#include "support/helpers.h"
#include "support/scratch_folder.h"

namespace kroton::testing {
namespace {

const std::string v2_mount = "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n";

/// Files by their paths below the root.
class Machine {
 public:
  Machine(const std::string& mounts, const std::string& groups) {
    write("proc/self/mountinfo", "24 1 8:1 / / rw,relatime - ext4 /dev/sda1 rw\n" + mounts);
    write("proc/self/cgroup", groups);
  }

  void write(const std::string& file, const std::string& text) const {
    std::filesystem::create_directories((root_ / file).parent_path());
    std::ofstream(root_ / file) << text;
  }
  void write_v1(const std::string& folder, const std::string& quota) const {
    write(folder + "/cpu.cfs_quota_us", quota + "\n");
    write(folder + "/cpu.cfs_period_us", "100000\n");
  }

  /// 0 for no limit.
  double quota() const { return cpu_quota(root_.path()).value_or(CpuQuota{0, {}}).cpus; }
  int threads() const { return usable_cpus(root_.path()); }

 private:
  ScratchFolder root_;
};

TEST_CASE("The lowest quota of a v2 group and those above it counts") {
  const Machine machine(v2_mount, "0::/pods/pod:7/app\n");
  machine.write("sys/fs/cgroup/pods/other/cpu.max", "10000 100000\n");
  machine.write("sys/fs/cgroup/pods/pod:7/app/cpu.max", "max 100000\n");
  CHECK(machine.quota() == 0);
  machine.write("sys/fs/cgroup/pods/cpu.max", "800000 100000\n");
  CHECK(machine.quota() == 8);
  machine.write("sys/fs/cgroup/pods/pod:7/app/cpu.max", "125000 50000\n");
  CHECK(machine.quota() == 2.5);
  machine.write("sys/fs/cgroup/pods/pod:7/cpu.max", "50000 100000\n");
  CHECK(machine.quota() == 0.5);
}

TEST_CASE("A container finds its quota at the top of what is mounted") {
  const Machine own_namespace(v2_mount, "0::/\n");
  own_namespace.write("sys/fs/cgroup/cpu.max", "300000 100000\n");
  CHECK(own_namespace.quota() == 3);

  const Machine hosts_namespace(
      "40 30 0:30 /docker/a\\040b /sys/fs/cgroup/my\\040cpu ro - cgroup cgroup rw,cpuacct,cpu\n",
      "4:cpuacct,cpu:/docker/a b/job\n");
  hosts_namespace.write_v1("sys/fs/cgroup/my cpu", "400000");
  CHECK(hosts_namespace.quota() == 4);
  hosts_namespace.write_v1("sys/fs/cgroup/my cpu/job", "150000");
  CHECK(hosts_namespace.quota() == 1.5);
}

TEST_CASE("In v1 only the CPU controller's hierarchy counts, also beside v2") {
  const Machine machine(
      "31 24 0:27 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
      "32 24 0:28 / /sys/fs/cgroup/cpu,cpuacct rw shared:9 master:1 - cgroup cgroup rw,cpu,cpuacct\n"
      "33 24 0:29 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n",
      "3:cpuset:/wrong\n2:cpu,cpuacct:/slice/job\n0::/wrong\n");
  machine.write_v1("sys/fs/cgroup/cpuset/wrong", "10000");
  machine.write_v1("sys/fs/cgroup/cpu,cpuacct/wrong", "10000");
  machine.write_v1("sys/fs/cgroup/cpu,cpuacct/slice/job", "-1");
  CHECK(machine.quota() == 0);
  machine.write_v1("sys/fs/cgroup/cpu,cpuacct/slice", "600000");
  CHECK(machine.quota() == 6);
}

TEST_CASE("What is missing, damaged or another group's sets no quota") {
  const ScratchFolder empty;
  CHECK_FALSE(cpu_quota(empty.path()));
  const Machine damaged("garbage -\n" + v2_mount, "garbage\n0::/\n");
  for (const char* text : {"", "100000", "0 100000", "100000 0", "a b", "99999999999999999999 1"}) {
    damaged.write("sys/fs/cgroup/cpu.max", text);
    CHECK(damaged.quota() == 0);
  }
  const Machine outside(v2_mount, "0::/../elsewhere\n");
  outside.write("sys/fs/cgroup/cpu.max", "100000 100000\n");
  CHECK(outside.quota() == 0);
}

TEST_CASE("Threads stay within the quota and the affinity mask, and there is at least one") {
  CHECK(CpuQuota{2.9, {}}.threads() == 2);
  CHECK(CpuQuota{8, {}}.threads(3) == 2);
  const Machine machine(v2_mount, "0::/\n");
  const int unlimited = machine.threads();
  for (const char* text : {"1000 100000", "100000 100000", "150000 100000"}) {
    machine.write("sys/fs/cgroup/cpu.max", text);
    CHECK(machine.threads() == 1);
  }
  machine.write("sys/fs/cgroup/cpu.max", "17592186044415 1000");
  CHECK(machine.threads() == unlimited);
}

}  // namespace
}  // namespace kroton::testing
