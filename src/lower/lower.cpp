#include "lower/lower.h"

#include "codegen/schedule/schedule.h"
#include "graph/diagnostics.h"
#include "lower/passes.h"

namespace kroton {
namespace {

std::string title_of(const Kernel& kernel) {
  const auto extents_along = [&](codegen::AxisSet axes) {
    std::vector<std::string> texts;
    for (const int axis : codegen::axes_in(axes)) {
      const auto extent = kernel.extents[axis].as_integer();
      texts.push_back(extent ? std::to_string(*extent) : "?");
    }
    return fmt::format("[{}]", join(texts));
  };
  constexpr std::array kinds{"reduce", "scatter", "product", "recurrence", "sort"};
  const char* const kind = kinds.at(static_cast<std::size_t>(kernel.kind));
  if (kernel.kind == Kernel::Kind::Scatter) return fmt::format("{} {}", kind, extents_along(kernel.all_axes()));
  if (kernel.inner == 0 && kernel.kind == Kernel::Kind::Loops) return "map " + extents_along(kernel.outer());
  return fmt::format("{} {} over {}", kind, extents_along(kernel.outer()), extents_along(kernel.inner));
}

void schedule_stages(StagedVariant& variant) {
  codegen::Program& program = variant.lowered.program;
  std::vector<const Kernel*> kernels;
  for (const Stage& stage : variant.stages) {
    if (stage.kernel() != nullptr) kernels.push_back(stage.kernel());
  }
  program.effort = codegen::affordable_effort(kernels);

  const codegen::Estimator estimate = [&](Scalar extent) { return variant.symbols.estimate(extent); };
  codegen::Divisions divisions;
  for (Stage& stage : std::exchange(variant.stages, {})) {
    if (const auto* bind = std::get_if<codegen::Bind>(&stage.work)) program.steps.emplace_back(*bind);
    if (const auto* check = std::get_if<codegen::Check>(&stage.work)) program.steps.emplace_back(*check);
    if (stage.kernel() == nullptr) continue;
    VariableSet listed;
    std::erase_if(stage.computes, [&](const Variable& variable) { return !listed.insert(variable).second; });
    variant.lowered.kernels.push_back({title_of(*stage.kernel()), std::move(stage.computes)});
    codegen::schedule(std::move(*stage.kernel()), {variant.request.target, estimate, program, divisions});
  }
}

}  // namespace

LoweredVariant lower(const VariantRequest& request) {
  std::optional<StagedVariant> variant(request);
  // Extents that turn out equal must be one symbol from the start, or stages over them would not fuse.
  const ExtentIdentities identities = build_stages(*variant, {});
  if (!identities.empty()) build_stages(variant.emplace(request), identities);
  variant->lowered.stretched = identities.stretched;

  for (const auto pass : {inline_stages, fuse_stages, order_stages, share_memory, schedule_stages, plan_memory})
    pass(*variant);
  return std::move(variant->lowered);
}

}  // namespace kroton
