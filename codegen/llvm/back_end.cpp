#include "codegen/llvm/back_end.h"

#include <kroton/errors.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/PassInfo.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Passes/StandardInstrumentations.h>

#include <array>
#include <atomic>

#include "codegen/llvm/fences.h"
#include "codegen/llvm/machine.h"

namespace kroton::codegen {

struct BackEnd::Machine {
  std::string description;
  std::unique_ptr<llvm::TargetMachine> machine;
};

namespace {

constinit std::array<std::atomic<BackEnd::Machine*>, 16> spare_machines{};

/// Leaves out the passes that find nothing to gain in code whose loops a schedule has already arranged, on a core
/// that reorders instructions by itself. LLVM's own switches for them would affect every other user of LLVM in the
/// process.
class LeanPassManager final : public llvm::legacy::PassManager {
 public:
  void add(llvm::Pass* pass) override {
    constexpr std::array<std::string_view, 9> unneeded{
        "canon-freeze",     "loop-reduce",           "mergeicmps",  "expand-memcmp", "x86-domain-reassignment",
        "machine-combiner", "x86-partial-reduction", "shrink-wrap", "post-RA-sched"};
    std::unique_ptr<llvm::Pass> owned(pass);
    const llvm::PassInfo* const info = llvm::Pass::lookupPassInfo(pass->getPassID());
    if (info == nullptr || !llvm::is_contained(unneeded, std::string_view(info->getPassArgument())))
      llvm::legacy::PassManager::add(owned.release());
  }
};

}  // namespace

BackEnd::BackEnd(const Target& target, Effort effort, std::size_t slot)
    : target_(target),
      effort_(effort),
      slot_(slot % spare_machines.size()),
      machine_(spare_machines[slot_].exchange(nullptr)) {
  const std::string description =
      target.triple + " " + target.cpu + " " + target.features + (effort == Effort::Minimal ? " minimal" : "");
  if (machine_ == nullptr || machine_->description != description)
    machine_ = std::make_unique<Machine>(Machine{description, make_machine(target, effort)});
}

BackEnd::~BackEnd() { machine_.reset(spare_machines[slot_].exchange(machine_.release())); }

llvm::DataLayout BackEnd::data_layout() const { return machine_->machine->createDataLayout(); }

void BackEnd::run_passes(std::string_view pipeline, llvm::Module& module) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager call_graph;
  llvm::ModuleAnalysisManager modules;
  llvm::PassInstrumentationCallbacks callbacks;
  llvm::OptNoneInstrumentation skip_minimal(false);
  skip_minimal.registerCallbacks(callbacks);
  llvm::PassBuilder builder(machine_->machine.get(), llvm::PipelineTuningOptions(), std::nullopt, &callbacks);
  builder.registerModuleAnalyses(modules);
  builder.registerFunctionAnalyses(functions);
  builder.crossRegisterProxies(loops, functions, call_graph, modules);
  llvm::ModulePassManager passes;
  llvm::cantFail(builder.parsePassPipeline(passes, pipeline));
  passes.run(module, modules);
}

void BackEnd::clean_up(llvm::Module& module) {
  // The schedules have already vectorised, unrolled and hoisted. LLVM only has to put locals in registers and tidy up.
  if (effort_ == Effort::Minimal) return;
  run_passes("function(sroa,early-cse)", module);
  fence_extremes(module);
  run_passes("function(instcombine<no-verify-fixpoint>,simplifycfg)", module);
  remove_fences(module);
}

std::string BackEnd::compile(llvm::Module& module, llvm::CodeGenFileType type) {
  clean_up(module);
  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream out(bytes);
  const auto passes =
      reduces_strength(target_) ? std::make_unique<LeanPassManager>() : std::make_unique<llvm::legacy::PassManager>();
  if (machine_->machine->addPassesToEmitFile(*passes, out, nullptr, type))
    throw InternalError("LLVM cannot emit for this target");
  passes->run(module);
  return std::string(bytes);
}

}  // namespace kroton::codegen
