#pragma once

// The description of the machine that code is generated for, and the ways to choose that machine.

#include <optional>
#include <string>
#include <string_view>

#include "codegen/ir/scalar.h"

namespace kroton::codegen {

/// Everything that the schedules and the emitter know about the machine.
struct Target {
  std::string triple;
  std::string cpu;
  /// In LLVM's spelling: "+avx2,-avx512f".
  std::string features;
  ArithmeticFeatures arithmetic;
  int vector_bytes = 16;
  int vector_registers = 16;
  /// Whether one instruction adds four products of bytes to each int32 of a vector.
  bool has_byte_products = false;
  /// Whether one instruction loads only those lanes of a vector that a mask chooses.
  bool has_masked_loads = false;
  /// Whether it does so for elements of one and two bytes too.
  bool has_masked_bytes = false;
  /// The sizes of a core's own data caches. Every current core has at least this much.
  int l1_bytes = 32 * 1024;
  int l2_bytes = 256 * 1024;
  int pointer_bytes = 8;
  bool has_threads = true;
  /// How many threads may run a call's tasks. It is known only if they are Kroton's own, and so not in an export.
  std::optional<int> threads{};
  /// Whether kernels run on a GPU. If so, the other members describe the host, which gives the commands.
  bool has_gpu = false;
  /// Whether the GPU's libraries may round float32 factors to TF32.
  bool allows_tf32 = false;

  /// Whether the code runs in this process, on Kroton's own threads. Those know their numbers, and so can each keep
  /// scratch memory from one task to the next.
  bool has_own_threads() const { return threads.has_value(); }
  int lanes(DType dtype) const { return vector_bytes / size_of(dtype); }
};

/// Throws a ValueError that lists the valid names, unless `cpu` is "native" or LLVM's name for a CPU of the host's
/// family.
void check_cpu_name(std::string_view cpu);

/// The target for code that runs in this process. A CPU with vector instructions that the host lacks is a ValueError.
/// `vector_bits`, unless it is 0, overrides the CPU's own width.
Target host_target(std::string_view cpu, int vector_bits);

/// The target for code that runs elsewhere: "x86-64", "aarch64", "cortex-m4" or "cortex-m4-soft". For the first two
/// families, `cpu` is LLVM's name for a CPU, or is empty for code that every member of the family can run. An unknown
/// name is a ValueError.
Target named_target(std::string_view name, std::string_view cpu);

}  // namespace kroton::codegen
