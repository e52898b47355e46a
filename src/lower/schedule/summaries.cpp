#include "lower/schedule/summaries.h"

#include <algorithm>

#include "graph/diagnostics.h"
#include "graph/traversal.h"

namespace kroton {
namespace {

std::string title_of(const Kernel& kernel) {
  const auto extents_along = [&](codegen::AxisSet axes) {
    std::vector<std::string> texts;
    for (const int axis : codegen::axes_in(axes)) texts.push_back(extent_text(kernel.extents[axis]));
    return fmt::format("[{}]", join(texts));
  };
  constexpr std::array kinds{"reduce", "scatter", "product", "recurrence", "sort"};
  const char* const kind = kinds.at(static_cast<std::size_t>(kernel.kind));
  if (kernel.kind == Kernel::Kind::Scatter) return fmt::format("{} {}", kind, extents_along(kernel.all_axes()));
  if (kernel.inner == 0 && kernel.kind == Kernel::Kind::Loops) return "map " + extents_along(kernel.outer());
  return fmt::format("{} {} over {}", kind, extents_along(kernel.outer()), extents_along(kernel.inner));
}

}  // namespace

std::string extent_text(Scalar extent) { return extent.is_constant() ? std::to_string(*extent.as_integer()) : "?"; }

std::string title_of(const Procedure& procedure) {
  std::vector<std::string> texts;
  for (const Scalar extent : procedure.batch) texts.push_back(extent_text(extent));
  const Procedure::Input& first = procedure.inputs.front();
  texts.insert(texts.end(), {extent_text(first.rows), extent_text(first.columns)});
  return fmt::format("{} [{}]", procedure.algorithm->name, join(texts));
}

KernelSummary summarize(std::span<const Stage> kernels) {
  KernelSummary summary;
  std::vector<std::string> titles;
  VariableSet listed;
  for (const Stage& stage : kernels) {
    titles.push_back(title_of(*stage.kernel()));
    std::ranges::copy_if(stage.computes, std::back_inserter(summary.computes),
                         [&](const Variable& variable) { return listed.insert(variable).second; });
  }
  summary.title = (kernels.size() > 1 ? "by rows: " : "") + join(titles, "; ");
  return summary;
}

std::string_view placement_of(const codegen::Program& program) {
  std::string_view placement;
  for (const codegen::Step& step : program.steps) {
    const auto* given = std::get_if<codegen::Command>(&step);
    const codegen::DeviceCommand* command = given != nullptr ? &program.commands[given->number] : nullptr;
    if (std::get_if<codegen::MatrixProduct>(command) != nullptr) return "cuBLAS: ";
    if (std::get_if<codegen::LibraryConvolution>(command) != nullptr) return "cuDNN: ";
    if (std::get_if<codegen::DeviceKernel>(command) != nullptr) placement = "GPU: ";
  }
  return placement;
}

}  // namespace kroton
