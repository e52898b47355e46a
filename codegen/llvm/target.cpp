#include <kroton/errors.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>

#include <algorithm>

#include "codegen/llvm/machine.h"

namespace kroton::codegen {
namespace {

/// What does not change while the process lives.
struct Host {
  Host() {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    std::string error;
    back_end = llvm::TargetRegistry::lookupTarget(TripleArgument(triple), error);
    if (back_end == nullptr) throw InternalError("LLVM cannot compile for this machine: " + error);
  }

  std::unique_ptr<llvm::MCSubtargetInfo> describe(std::string_view cpu_name, std::string_view feature_list = "") const {
    return std::unique_ptr<llvm::MCSubtargetInfo>(
        back_end->createMCSubtargetInfo(TripleArgument(triple), cpu_name, feature_list));
  }

  std::string triple = llvm::sys::getProcessTriple();
  std::string cpu = llvm::sys::getHostCPUName().str();
  llvm::StringMap<bool> features = llvm::sys::getHostCPUFeatures();
  const llvm::Target* back_end = nullptr;
};

const Host& host() {
  static const Host only;
  return only;
}

bool has(const llvm::MCSubtargetInfo& cpu, std::string_view feature) {
  return std::ranges::any_of(cpu.getAllProcessorFeatures(), [&](const llvm::SubtargetFeatureKV& known) {
    return known.Key == feature && cpu.hasFeature(known.Value);
  });
}

bool can_run_this_process(std::string_view name) {
  const auto cpu = host().describe(name);
  return !cpu->getTargetTriple().isX86() || has(*cpu, "64bit");
}

/// A named CPU keeps only those of its features that the host has, since a virtual machine may hide some.
std::string usable_features(std::string_view cpu) {
  const bool is_native = cpu == "native";
  if (!is_native) {
    for (const char* const vital : {"sse4.1", "avx", "avx2", "fma", "avx512f"}) {
      if (!has(*host().describe(cpu), vital) || host().features.lookup(vital)) continue;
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
  const auto any = host().describe("");
  if (cpu == "native" || (any->isCPUStringValid(cpu) && can_run_this_process(cpu))) return;
  std::string names = "native";
  for (const llvm::SubtargetSubTypeKV& known : any->getAllProcessorDescriptions()) {
    if (can_run_this_process(known.Key)) names.append(", ").append(known.Key);
  }
  throw ValueError("unknown cpu '" + std::string(cpu) + "'; the choices are " + names);
}

Target host_target(std::string_view cpu, int vector_bits) {
  check_cpu_name(cpu);
  if (vector_bits != 0 && vector_bits != 128 && vector_bits != 256 && vector_bits != 512) {
    throw ValueError("unknown vector_bits " + std::to_string(vector_bits) + "; the choices are 0, 128, 256, 512");
  }
  Target target{host().triple, cpu == "native" ? host().cpu : std::string(cpu), usable_features(cpu), {}};
  const auto chip = host().describe(target.cpu, target.features);
  const bool is_x86 = chip->getTargetTriple().isX86();
  target.arithmetic = {.fused_multiply_add = !is_x86 || has(*chip, "fma"), .rounding = !is_x86 || has(*chip, "sse4.1")};
  if (has(*chip, "avx")) target.vector_bytes = has(*chip, "avx512f") ? 64 : 32;
  if (vector_bits != 0) target.vector_bytes = vector_bits / 8;
  target.vector_registers = !is_x86 || target.vector_bytes == 64 ? 32 : 16;
  return target;
}

std::unique_ptr<llvm::TargetMachine> make_machine(const Target& target, Effort effort) {
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  const auto level = effort == Effort::Minimal ? llvm::CodeGenOptLevel::None : llvm::CodeGenOptLevel::Default;
  return std::unique_ptr<llvm::TargetMachine>(
      host().back_end->createTargetMachine(TripleArgument(target.triple), target.cpu, target.features, options,
                                           llvm::Reloc::PIC_, llvm::CodeModel::Small, level));
}

}  // namespace kroton::codegen
