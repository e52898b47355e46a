#include "lower/lower.h"

#include <fmt/format.h>

#include <chrono>

#include "lower/analysis/verify.h"
#include "lower/build/build_stages.h"
#include "lower/ir/print.h"
#include "lower/passes/passes.h"
#include "lower/schedule/schedule.h"

namespace kroton {
namespace {

struct Pass {
  /// What users call it, to trace it or to switch it off.
  std::string_view name;
  /// It does one of these after the other. The second may be null.
  std::array<void (*)(StagedVariant&), 2> work;
  bool is_optional = false;
};

constexpr std::string_view building_name = "building stages";

constexpr std::array passes{
    Pass{"inlining", {narrow_sorts, inline_stages}},
    Pass{caching_name, {cache_stages}, true},
    Pass{fusion_name, {hoist_stages, fuse_stages}, true},
    Pass{"ordering", {order_stages}},
    Pass{unrolling_name, {unroll_small_axes}, true},
    Pass{"forwarding pieces", {forward_pieces}, true},
    Pass{"grouping by rows", {tile_for_memory, tile_for_cache}, true},
    Pass{"in-place memory", {merge_copies, reuse_memory}, true},
    Pass{splitting_name, {tile_for_threads, tile_for_gpu}, true},
    Pass{"expanding regions", {expand_regions, fork_small_loops}},
    Pass{"double buffering", {double_buffer_states}, true},
    Pass{"scheduling", {schedule_stages}},
    Pass{"memory plan", {plan_memory}},
};

/// What the passes change, in a few numbers.
std::string census(StagedVariant& variant) {
  if (variant.form >= StagedVariant::Form::Scheduled)
    return fmt::format("{} steps", variant.lowered.program.steps.size());
  int stages = 0;
  std::size_t grouped = 0;
  variant.for_each_stage([&](const Stage& stage) {
    if (stage.children().empty()) ++stages;
    // The kernels that have joined the first kernel of a region.
    if (const auto* region = stage.as<TiledBlock>()) grouped += region->body.size() - 1;
  });
  int in_place = 0;
  for (BufferId id = 0; id < std::ssize(variant.arrays); ++id) in_place += variant.buffer(id).root != id ? 1 : 0;
  return fmt::format("{} stages ({} grouped, {} arrays in place)", stages, grouped, in_place);
}

using Clock = std::chrono::steady_clock;

class PassRunner {
 public:
  explicit PassRunner(StagedVariant& variant) : variant_(variant) {}

  void run(const Pass& pass) {
    if (pass.is_optional && !variant_.options.control.is_enabled(pass.name)) return;
    const std::string before = census(variant_);
    const Clock::time_point start = Clock::now();
    for (const auto work : pass.work) {
      if (work != nullptr) variant_.with_each_subprogram([&] { work(variant_); });
    }
    conclude(pass.name, before + " -> " + census(variant_), start);
  }

  /// Reports a pass that has just ended, and checks what it has left. The report comes first, so that a trace shows a
  /// malformed variant too.
  void conclude(std::string_view name, const std::string& summary, Clock::time_point start) {
    variant_.options.control.report({.name = name,
                                     .summary = summary,
                                     .seconds = std::chrono::duration<double>(Clock::now() - start).count(),
                                     .listing = [&] { return new_listing(); }});
    if (variant_.options.verifies || verifies_every_variant)
      variant_.with_each_subprogram([&] { verify(variant_, name); });
  }

 private:
  /// Empty if it would only repeat the listing before it.
  std::string new_listing() {
    std::string listing;
    variant_.with_each_subprogram([&] {
      const StagedSubprogram* const own = variant_.current_subprogram;
      if (!variant_.subprograms.empty())
        listing +=
            own != nullptr ? fmt::format("# subprogram {}\n", own - variant_.subprograms.data()) : "# the function\n";
      listing += to_string(variant_);
    });
    if (listing == last_listing_) return "";
    last_listing_ = listing;
    return listing;
  }

  StagedVariant& variant_;
  std::string last_listing_;
};

std::vector<std::string> pass_names(std::string_view first, bool are_optional) {
  std::vector<std::string> names{std::string(first)};
  for (const Pass& pass : passes) {
    if (pass.is_optional == are_optional) names.emplace_back(pass.name);
  }
  return names;
}

}  // namespace

std::vector<std::string> optional_pass_names() { return pass_names(winograd_name, true); }
std::vector<std::string> required_pass_names() { return pass_names(building_name, false); }

LoweredVariant lower(const VariantRequest& request) {
  const Clock::time_point start = Clock::now();
  std::optional<StagedVariant> variant(std::in_place, request.options, request.extents);
  // Extents that turn out equal must be one symbol from the start, or stages over them would not fuse.
  const ExtentIdentities identities = build_stages(request, *variant, {});
  if (!identities.empty()) build_stages(request, variant.emplace(request.options, request.extents), identities);
  variant->lowered.broadcast_extents = identities.broadcast_extents;

  PassRunner runner(*variant);
  runner.conclude(building_name, census(*variant), start);
  for (const Pass& pass : passes) runner.run(pass);
  LoweredVariant& lowered = variant->lowered;
  lowered.symbol_count = lowered.program.symbol_count;
  lowered.table_size = lowered.program.table_size;
  lowered.kernel_count = static_cast<int>(lowered.kernels.size());
  return std::move(lowered);
}

std::vector<Shape> result_shapes(const NodeOrder& order, const std::vector<Variable>& leaves,
                                 std::span<const Shape> leaf_shapes) {
  const codegen::Target any_target;
  const std::vector<std::optional<int>> no_updates(order.results().size());
  const RewriteControl any_control;
  VariantRequest request{order, leaves, {}, no_updates, {any_target, any_control}};
  for (const Shape& shape : leaf_shapes) {
    for (const std::int64_t extent : shape) request.extents.push_back({extent});
  }
  StagedVariant variant(request.options, request.extents);
  build_stages(request, variant, {});
  std::vector<Shape> shapes;
  for (const ResultPlan& result : variant.lowered.results) shapes.emplace_back(std::span(result.constant_extents));
  return shapes;
}

}  // namespace kroton
