// Builds the description of a target from what LLVM knows of its CPU, and makes LLVM's `TargetMachine` for it.

#include <kroton/errors.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>

#include <algorithm>
#include <mutex>

#include "codegen/llvm/machine.h"

namespace kroton::codegen {
namespace {

const llvm::Target& back_end_for(const std::string& triple) {
  static std::once_flag once;
  std::call_once(once, [] {
  // Start only these back ends, so that a static link leaves out the others.
#define KROTON_START_BACK_END(NAME)   \
  LLVMInitialize##NAME##TargetInfo(); \
  LLVMInitialize##NAME##Target();     \
  LLVMInitialize##NAME##TargetMC();   \
  LLVMInitialize##NAME##AsmPrinter()
    KROTON_START_BACK_END(X86);
    KROTON_START_BACK_END(AArch64);
    KROTON_START_BACK_END(ARM);
    KROTON_START_BACK_END(NVPTX);
#undef KROTON_START_BACK_END
  });
  std::string error;
  const llvm::Target* back_end = llvm::TargetRegistry::lookupTarget(TripleArgument(triple), error);
  if (back_end == nullptr) throw ValueError("this build of LLVM cannot compile for " + triple + ": " + error);
  return *back_end;
}

std::unique_ptr<llvm::MCSubtargetInfo> describe(const std::string& triple, std::string_view cpu,
                                                std::string_view features = "") {
  return std::unique_ptr<llvm::MCSubtargetInfo>(
      back_end_for(triple).createMCSubtargetInfo(TripleArgument(triple), cpu, features));
}

/// Facts about this machine, which do not change while the process lives.
struct Host {
  std::string triple = llvm::sys::getProcessTriple();
  std::string cpu = llvm::sys::getHostCPUName().str();
  llvm::StringMap<bool> features = llvm::sys::getHostCPUFeatures();
};

const Host& host() {
  static const Host& only = *new Host;
  return only;
}

bool has(const llvm::MCSubtargetInfo& cpu, std::string_view feature) {
  return std::ranges::any_of(cpu.getAllProcessorFeatures(), [&](const llvm::SubtargetFeatureKV& known) {
    return known.Key == feature && cpu.hasFeature(known.Value);
  });
}

bool is_64_bit(const std::string& triple, std::string_view name) {
  const auto cpu = describe(triple, name);
  return !cpu->getTargetTriple().isX86() || has(*cpu, "64bit");
}

void check_cpu_of(const std::string& triple, std::string_view cpu, std::vector<std::string> choices = {}) {
  const auto any = describe(triple, "");
  if (any->isCPUStringValid(cpu) && is_64_bit(triple, cpu)) return;
  for (const llvm::SubtargetSubTypeKV& known : any->getAllProcessorDescriptions()) {
    if (is_64_bit(triple, known.Key)) choices.emplace_back(known.Key);
  }
  throw ValueError("unknown cpu '" + std::string(cpu) + "'; the choices are " + llvm::join(choices, ", "));
}

/// Fills in the vector width, the registers and the arithmetic features of an x86-64 or AArch64 CPU.
Target with_vectors(Target target, int vector_bits) {
  const auto chip = describe(target.triple, target.cpu, target.features);
  const bool is_x86 = chip->getTargetTriple().isX86();
  target.arithmetic = {.fused_multiply_add = !is_x86 || has(*chip, "fma"), .rounding = !is_x86 || has(*chip, "sse4.1")};
  if (has(*chip, "avx")) target.vector_bytes = has(*chip, "avx512f") ? 64 : 32;
  if (vector_bits != 0) target.vector_bytes = vector_bits / 8;
  target.has_byte_products =
      (has(*chip, "avx512vnni") && has(*chip, "avx512vl")) || (has(*chip, "avxvnni") && target.vector_bytes < 64);
  target.has_masked_loads = has(*chip, "avx2");
  target.has_masked_bytes = has(*chip, "avx512bw");
  target.vector_registers = !is_x86 || target.vector_bytes == 64 ? 32 : 16;
  return target;
}

/// A Cortex-M4 has no vectors, so a "vector" is a pair of its 32 float registers. It has no caches either: the cache
/// sizes here only keep the blocks on its stack small. Its fused multiply-add is no faster than two instructions.
Target cortex_m4(bool has_floats) {
  return {.triple = has_floats ? "thumbv7em-none-unknown-eabihf" : "thumbv7em-none-unknown-eabi",
          .cpu = "cortex-m4",
          .features = has_floats ? "" : "+soft-float,-fpregs",
          .arithmetic = {.float32_square_root = has_floats, .float64_square_root = false},
          .vector_bytes = 8,
          .l1_bytes = 1024,
          .l2_bytes = 4096,
          .pointer_bytes = 4,
          .has_threads = false};
}

/// A named CPU keeps only those of its features that the host has, since a virtual machine may hide some.
std::string usable_features(std::string_view cpu) {
  const bool is_native = cpu == "native";
  if (!is_native) {
    for (const char* const vital : {"sse4.1", "avx", "avx2", "fma", "avx512f"}) {
      if (!has(*describe(host().triple, cpu), vital) || host().features.lookup(vital)) continue;
      throw ValueError("cpu=" + std::string(cpu) + " needs " + vital + ", which this machine lacks");
    }
  }
  std::vector<std::string> list;
  for (const auto& feature : host().features) {
    if (is_native || !feature.second) list.push_back((feature.second ? "+" : "-") + feature.first().str());
  }
  std::ranges::sort(list);
  return llvm::join(list, ",");
}

}  // namespace

void check_cpu_name(std::string_view cpu) {
  if (cpu != "native") check_cpu_of(host().triple, cpu, {"native"});
}

Target host_target(std::string_view cpu, int vector_bits) {
  check_cpu_name(cpu);
  if (vector_bits != 0 && vector_bits != 128 && vector_bits != 256 && vector_bits != 512) {
    throw ValueError("unknown vector_bits " + std::to_string(vector_bits) + "; the choices are 0, 128, 256, 512");
  }
  return with_vectors({host().triple, cpu == "native" ? host().cpu : std::string(cpu), usable_features(cpu), {}},
                      vector_bits);
}

Target named_target(std::string_view name, std::string_view cpu) {
  if (name == "cortex-m4" || name == "cortex-m4-soft") {
    if (!cpu.empty() && cpu != "cortex-m4") throw ValueError("the target " + std::string(name) + " has no other cpu");
    return cortex_m4(name == "cortex-m4");
  }
  if (name != "x86-64" && name != "aarch64") {
    throw ValueError("unknown target '" + std::string(name) +
                     "'; the choices are host, x86-64, aarch64, cortex-m4, cortex-m4-soft");
  }
  const std::string triple = name == "x86-64" ? "x86_64-unknown-linux-gnu" : "aarch64-unknown-linux-gnu";
  if (cpu.empty()) cpu = name == "x86-64" ? "x86-64" : "generic";
  check_cpu_of(triple, cpu);
  return with_vectors({triple, std::string(cpu), "", {}}, 0);
}

std::unique_ptr<llvm::TargetMachine> make_machine(const Target& target, Effort effort) {
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  const auto level = effort == Effort::Minimal ? llvm::CodeGenOptLevel::None : llvm::CodeGenOptLevel::Default;
  // Firmware is linked for fixed addresses.
  const auto relocation = llvm::Triple(target.triple).isThumb() ? llvm::Reloc::Static : llvm::Reloc::PIC_;
  return std::unique_ptr<llvm::TargetMachine>(back_end_for(target.triple)
                                                  .createTargetMachine(TripleArgument(target.triple), target.cpu,
                                                                       target.features, options, relocation,
                                                                       llvm::CodeModel::Small, level));
}

}  // namespace kroton::codegen
