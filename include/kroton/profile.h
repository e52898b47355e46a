#pragma once

// The report of a profiled function: its time by kernel, its compilation time by pass, and its GPU transfers.

#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

namespace kroton {

/// Where a function's time has gone, over all its calls and variants.
struct Profile {
  struct Kernel {
    /// The kernel's kind and loop extents: "product [60, 500] over [784]". For work that is not generated code, the
    /// title names the op: "call out: cholesky".
    std::string title;
    /// The number of the kernel's variant, and the kernel's number within that variant, as `debugprint` shows it. Both
    /// count from 0.
    int variant = 0;
    int number = 0;
    /// How many scans the kernel is nested in.
    int loop_depth = 0;
    /// The source lines that built the kernel's nodes, as "model.cpp:42".
    std::vector<std::string> lines;
    /// How often the kernel has run. Within a loop, each step counts.
    std::int64_t calls = 0;
    double seconds = 0;
    /// The kernel's fraction of the time of all kernels, from 0 to 1.
    double share = 0;
    /// The total over all the kernel's runs. Only a product's multiplications and additions are counted.
    std::int64_t flops = 0;
    /// The total over all the kernel's runs. Each element that a run reads or writes is counted once for that run.
    std::int64_t bytes = 0;
    /// How the kernel's loops are arranged: "register tiles of 6 x 64". The text is empty for a call-out.
    std::string schedule{};
    /// The total over all the kernel's runs of the pieces that threads can take. It is 0 on a GPU and for a call-out.
    std::int64_t tasks = 0;
  };

  /// A part of compilation.
  struct Pass {
    std::string name;
    double seconds = 0;
  };

  /// Copies between the host and a GPU.
  struct Transfers {
    std::int64_t to_gpu = 0;
    std::int64_t bytes_to_gpu = 0;
    std::int64_t to_host = 0;
    std::int64_t bytes_to_host = 0;
  };

  std::string name;
  /// The runs of native code that have succeeded, and their time.
  std::int64_t calls = 0;
  double seconds = 0;
  Transfers transfers;
  /// The slowest first.
  std::vector<Kernel> kernels;
  /// In the order that they run.
  std::vector<Pass> passes;
  /// A model, not a measurement: how many times as fast the calls would be on 16 and on 64 cores as on one, going by
  /// the time that each task took. It leaves out the limits of memory bandwidth.
  double speedup_on_16_cores = 1;
  double speedup_on_64_cores = 1;
};

/// Two tables: the kernels and the passes.
std::string to_string(const Profile& profile);
std::ostream& operator<<(std::ostream& out, const Profile& profile);

}  // namespace kroton
