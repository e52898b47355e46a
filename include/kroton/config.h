#pragma once

// The process's settings: the default dtype, the mode, the device, threads, debugging aids and the disk cache.

#include <kroton/device.h>
#include <kroton/dtype.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kroton {

/// The largest value that `Config::threads` may have.
inline constexpr int max_threads = 1024;

/// How a function runs.
enum class Mode : std::uint8_t {
  FastRun,      ///< Optimised native code.
  FastCompile,  ///< The reference evaluator; LLVM never starts.
  Debug,        ///< Both, compared on every call.
};

/// What to do about something that is probably a mistake.
enum class Policy : std::uint8_t { Raise, Warn, Ignore };

/// Reads FastRun, FastCompile or Debug, or Theano's FAST_RUN, FAST_COMPILE or DebugMode, in any letter case.
/// Anything else is a ValueError.
Mode parse_mode(std::string_view text);
std::string_view name_of(Mode mode);

/// Settings. A variable reads `floatX` when the variable is made. A function reads the other settings when the function
/// is made.
struct Config {
  Config();

  /// Applies settings written as in KROTON_FLAGS: "floatX=float32, mode=FAST_RUN".
  /// An unknown key or value is a ValueError that lists the valid choices, and no setting changes.
  void set_flags(std::string_view flags);

  /// The dtype of inputs made by `scalar`, `vector`, `matrix` and the like.
  DType floatX = DType::Float64;
  Device device = Device::Cpu;
  /// Which GPU the process uses, as `device=cuda:N` chooses it. The default is the first; under MPI, the ranks of a
  /// machine take its GPUs in turn. It cannot change once a GPU is in use.
  std::optional<int> gpu;
  /// Lets a GPU round the factors of float32 products and convolutions to 10 bits of fraction, which is faster.
  bool allow_tf32 = false;
  Mode mode = Mode::FastRun;
  /// The most threads that one call uses. The default is the number of CPUs that the process may use.
  int threads;
  /// The LLVM name of the CPU to compile for, or "native".
  std::string cpu = "native";
  /// 128, 256 or 512 lays kernels out for that vector width on any CPU. 0 means the CPU's own width.
  int vector_bits = 0;
  /// Receives the warnings of `Policy::Warn`. The default writes to standard error.
  std::function<void(std::string_view)> warn;
  /// Receives each line from a `print` op, a traced rewrite or a profile. The default writes to standard output.
  std::function<void(std::string_view)> print;
  /// The rewrites to leave out (in `grad` too), and the rewrites to report. Each entry is one of `rewrite_names()`, or
  /// "all".
  std::vector<std::string> disable_rewrites;
  std::vector<std::string> trace_rewrites;
  /// Defaults for the `FunctionOptions` of the same names. A function that is profiled because of this setting prints
  /// its profile when the function is freed.
  bool nan_guard = false;
  bool profile = false;
  /// Whether compiled code is kept on disk, for later processes.
  bool cache = true;
  /// The cache's folder. The default is KROTON_CACHE_DIR, or else "kroton" in the user's cache folder.
  std::string cache_dir;
  /// The limit on the cache's size. The least recently used code is removed first.
  int cache_megabytes = 512;
};

/// The process's settings, read from the environment variable KROTON_FLAGS on first use.
Config& config();

}  // namespace kroton
