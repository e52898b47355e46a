#include "lower/lower.h"

#include <fmt/format.h>

#include <chrono>

#include "lower/passes/passes.h"

namespace kroton {
namespace {

struct Pass {
  std::string_view name;
  void (*run)(StagedVariant&);
  bool is_optional = false;
};

constexpr std::array passes{
    Pass{"inlining", inline_stages},
    Pass{preparation, cache_stages, true},
    Pass{fusion, fuse_stages, true},
    Pass{"ordering", order_stages},
    Pass{"grouping by rows", group_rows, true},
    Pass{"in-place memory", reuse_memory, true},
    Pass{"splitting by rows", split_rows, true},
    Pass{"scheduling", schedule_stages},
    Pass{"memory plan", plan_memory},
};

/// What the passes change, in a few numbers.
std::string census(const StagedVariant& variant) {
  if (!variant.lowered.program.steps.empty()) return fmt::format("{} steps", variant.lowered.program.steps.size());
  int grouped = 0;
  for (const Stage& stage : variant.stages) grouped += stage.passes_after > 0 ? 1 : 0;
  int in_place = 0;
  for (BufferId id = 0; id < std::ssize(variant.arrays); ++id)
    in_place += variant.lowered.program.buffers[id].root != id ? 1 : 0;
  return fmt::format("{} stages ({} grouped, {} arrays in place)", variant.stages.size(), grouped, in_place);
}

double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void run_pass(const Pass& pass, StagedVariant& variant) {
  const RewriteControl& control = variant.request.control;
  if (pass.is_optional && !control.is_enabled(pass.name)) return;
  const std::string before = census(variant);
  const auto start = std::chrono::steady_clock::now();
  pass.run(variant);
  const double seconds = seconds_since(start);
  control.report({.name = pass.name, .summary = before + " -> " + census(variant), .seconds = seconds});
}

}  // namespace

std::vector<std::string> optional_pass_names() {
  std::vector<std::string> names{std::string(winograd)};
  for (const Pass& pass : passes) {
    if (pass.is_optional) names.emplace_back(pass.name);
  }
  return names;
}

LoweredVariant lower(const VariantRequest& request) {
  const auto start = std::chrono::steady_clock::now();
  std::optional<StagedVariant> variant(request);
  // Extents that turn out equal must be one symbol from the start, or stages over them would not fuse.
  const ExtentIdentities identities = build_stages(*variant, {});
  if (!identities.empty()) build_stages(variant.emplace(request), identities);
  variant->lowered.broadcast_extents = identities.broadcast_extents;
  request.control.report({.name = "building stages", .summary = census(*variant), .seconds = seconds_since(start)});

  for (const Pass& pass : passes) run_pass(pass, *variant);
  return std::move(variant->lowered);
}

Shape LoweredVariant::shape_before_running(int result) const {
  Shape shape;
  for (const Scalar extent : result_shapes[result]) shape.push_back(extent.as_integer().value_or(0));
  return shape;
}

std::vector<Shape> result_shapes(const NodeOrder& order, const std::vector<Variable>& leaves,
                                 std::span<const Shape> leaf_shapes) {
  const codegen::Target any_target;
  const std::vector<std::optional<int>> no_updates(order.results().size());
  const RewriteControl any_control;
  VariantRequest request{order, any_target, leaves, {}, no_updates, any_control};
  for (const Shape& shape : leaf_shapes) {
    for (const std::int64_t extent : shape) request.extents.push_back({extent});
  }
  StagedVariant variant(request);
  build_stages(variant, {});
  std::vector<Shape> shapes;
  for (int i = 0; i < std::ssize(variant.results); ++i) shapes.push_back(variant.lowered.shape_before_running(i));
  return shapes;
}

}  // namespace kroton
