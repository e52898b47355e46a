#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

namespace kroton {

/// Where a function's time has gone, over all its calls and variants.
struct Profile {
  struct Kernel {
    /// Its kind and loop extents: "product [60, 500] over [784]". For work that is not generated code, the op:
    /// "call out: cholesky".
    std::string title;
    /// The variant that it is in, and its place there, which is the number that `debugprint` gives it. Both from 0.
    int variant = 0;
    int number = 0;
    /// How many scans it is in.
    int loop_depth = 0;
    /// The places that built its nodes, as "model.cpp:42".
    std::vector<std::string> lines;
    /// How often it has run: once for each step, in a loop.
    std::int64_t calls = 0;
    double seconds = 0;
    /// Of the time of all kernels, from 0 to 1.
    double share = 0;
    /// Over all its calls. Only a product's multiplications and additions are counted.
    std::int64_t flops = 0;
    /// Over all its calls, with each element that one of them reads or writes counted once.
    std::int64_t bytes = 0;
    /// How its loops are arranged: "register tiles of 6 x 64". It is empty for a call-out.
    std::string schedule{};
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
};

/// Two tables: the kernels and the passes.
std::string to_string(const Profile& profile);
std::ostream& operator<<(std::ostream& out, const Profile& profile);

}  // namespace kroton
