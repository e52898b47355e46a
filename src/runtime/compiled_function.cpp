#include "runtime/compiled_function.h"

#include <ranges>

#include "graph/diagnostics.h"
#include "rewrite/user_rule.h"

namespace kroton {
namespace {

void add_rewrite_names(std::vector<std::string>& names, const std::vector<std::string>& more,
                       std::span<const RewriteRule> users_rules, const std::vector<std::string>& also_known = {}) {
  names.insert(names.end(), more.begin(), more.end());
  if (names.empty()) return;
  std::vector<std::string> known = rewrite_names();
  for (const RewriteRule& rule : users_rules) known.push_back(rule.impl().rule.name);
  known.insert(known.end(), also_known.begin(), also_known.end());
  check_rewrite_names(names, known);
}

Config settings_for(const FunctionOptions& options) {
  Config settings = config();
  settings.mode = options.mode.value_or(settings.mode);
  settings.device = settings.mode == Mode::FastCompile ? Device::Cpu : options.device.value_or(settings.device);
  settings.nan_guard = options.nan_guard.value_or(settings.nan_guard);
  settings.profile = options.profile.value_or(settings.profile);
  if (settings.threads < 1 || settings.threads > max_threads)
    reject<ValueError>("config().threads is {}, and must be from 1 to {}", settings.threads, max_threads);
  add_rewrite_names(settings.disable_rewrites, options.disable_rewrites, options.rewrites);
  add_rewrite_names(settings.trace_rewrites, options.trace_rewrites, options.rewrites, required_pass_names());
  return settings;
}

}  // namespace

CompiledFunction::CompiledFunction(const List<In>& inputs, const Variables& outputs, const FunctionOptions& options,
                                   Location where, std::span<const Shared> first_shared)
    : name(options.name),
      settings(settings_for(options)),
      profiler(settings.profile ? std::make_unique<Profiler>(name.empty() ? place_text(where) : name) : nullptr),
      graph(timed(profiler.get(), "stabilising the graph",
                  [&] { return FunctionGraph(inputs, outputs, options, settings, first_shared); })),
      signature(inputs, graph, options.allow_input_downcast,
                settings.device == Device::Cpu || settings.mode == Mode::Debug || settings.nan_guard),
      origin{where, name.empty() ? std::string_view("function") : name},
      prints_profile(settings.profile && !options.profile && settings.print) {
  if (settings.mode != Mode::FastCompile) variants.emplace(graph, signature.free_extents(), settings, profiler.get());
  if (settings.mode != Mode::FastRun) reference.emplace(graph);
}

CompiledFunction::~CompiledFunction() {
  if (!prints_profile) return;
  try {
    const std::string text = to_string(profiler->profile());
    for (const auto line : std::views::split(text, '\n')) settings.print({line.begin(), line.end()});
  } catch (...) {
    return;  // A destructor has no one to tell that the user's printer failed.
  }
}

}  // namespace kroton
