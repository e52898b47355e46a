#include "function/function_impl.h"

#include <ranges>

#include "function/debug_call.h"
#include "function/nan_guard.h"
#include "graph/diagnostics.h"
#include "graph/shared_value.h"
#include "graph/site.h"
#include "ops/side_effects.h"
#include "rewrite/user_rule.h"

namespace kroton {
namespace {

void add_rewrite_names(std::vector<std::string>& names, const std::vector<std::string>& more,
                       std::span<const RewriteRule> users_rules) {
  names.insert(names.end(), more.begin(), more.end());
  if (names.empty()) return;
  std::vector<std::string> known = rewrite_names();
  for (const RewriteRule& rule : users_rules) known.push_back(rule.impl().rule.name);
  check_rewrite_names(names, known);
}

Config settings_for(const FunctionOptions& options) {
  Config settings = config();
  settings.mode = options.mode.value_or(settings.mode);
  settings.nan_guard = options.nan_guard.value_or(settings.nan_guard);
  settings.profile = options.profile.value_or(settings.profile);
  if (settings.threads < 1) reject<ValueError>("config().threads is {}, and must be at least 1", settings.threads);
  add_rewrite_names(settings.disable_rewrites, options.disable_rewrites, options.rewrites);
  add_rewrite_names(settings.trace_rewrites, options.trace_rewrites, options.rewrites);
  return settings;
}

}  // namespace

struct Function::Impl::Workspace {
  explicit Workspace(Impl& function) : state(function.graph) {
    if (function.variants)
      native = std::make_unique<NativeCall>(function.graph, *function.variants, function.settings.threads);
  }

  CallState state;
  std::unique_ptr<NativeCall> native;
};

class Function::Impl::Lease {
 public:
  explicit Lease(Impl& function) : function_(function) {
    if (function.is_workspace_taken_.exchange(true, std::memory_order_acquire)) {
      own_ = std::make_unique<Workspace>(function);
      workspace_ = own_.get();
    } else {
      workspace_ = function.workspace_.get();
    }
  }
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() {
    if (!own_) function_.is_workspace_taken_.store(false, std::memory_order_release);
  }

  Workspace* operator->() const { return workspace_; }

 private:
  Impl& function_;
  std::unique_ptr<Workspace> own_;
  Workspace* workspace_;
};

Function::Impl::Impl(const List<In>& inputs, const Variables& outputs, const FunctionOptions& options, Location where,
                     std::span<const Shared> first_shared)
    : name(options.name),
      settings(settings_for(options)),
      profiler(settings.profile ? std::make_unique<Profiler>(name.empty() ? place_text(where) : name) : nullptr),
      graph(timed(profiler.get(), "stabilising the graph",
                  [&] { return FunctionGraph(inputs, outputs, options, settings, first_shared); })),
      signature(inputs, graph, options.allow_input_downcast),
      origin_{where, name.empty() ? std::string_view("function") : name},
      prints_profile_(settings.profile && !options.profile && settings.print) {
  if (settings.mode != Mode::FastCompile) variants.emplace(graph, signature, settings, profiler.get());
  if (settings.mode != Mode::FastRun) reference.emplace(graph);
  workspace_ = std::make_unique<Workspace>(*this);
}

Function::Impl::~Impl() {
  if (!prints_profile_) return;
  try {
    const std::string text = to_string(profiler->profile());
    for (const auto line : std::views::split(text, '\n')) settings.print({line.begin(), line.end()});
  } catch (...) {
    return;  // A destructor has no one to tell that the user's printer failed.
  }
}

void Function::Impl::call(Outputs& outputs, std::span<const Argument> arguments) try {
  const Site site(origin_);
  const Lease workspace(*this);
  CallState& state = workspace->state;
  state.use_shared_values();
  signature.bind(arguments, state);
  state.separate_from_writes(outputs);
  if (!reference) {
    workspace->native->run(state, outputs, settings.nan_guard);
    state.advance_versions();
    return;
  }

  const std::vector<const Tensor*> leaves = state.leaves;
  std::vector<Tensor> results = variants ? run_and_compare(*this, *workspace->native, state) : reference->run(leaves);
  if (settings.nan_guard) {
    const std::span<const Tensor> all = results;
    guard_against_nan(graph, leaves, all.first(graph.output_count), all.subspan(graph.output_count));
  }
  state.commit_all(std::move(results), outputs);
  state.advance_versions();
} catch (const CallbackFailure& failure) {
  failure.rethrow_nested();
}

Outputs Function::Impl::compile(const std::vector<Shape>& argument_shapes) {
  const Site site(origin_);
  std::vector<Shape> shapes = signature.complete(argument_shapes);
  for (const Variable& leaf : std::span(graph.leaves).subspan(graph.input_count))
    shapes.push_back(storage_of(leaf).shape());
  if (variants) return Lease(*this)->native->prepare(shapes);
  Outputs outputs;
  outputs.resize(graph.output_count);
  shapes = result_shapes(reference.value().order(), graph.leaves, shapes);
  for (int i = 0; i < graph.output_count; ++i) outputs[i] = Tensor::zeros(shapes[i], graph.results[i].dtype());
  return outputs;
}

std::string Function::Impl::show(std::string (*text_of)(const codegen::Program&, const codegen::Target&)) const {
  std::string text;
  const auto render = [&](const LoweredVariant& lowered, const codegen::Target& target) {
    text = text_of(lowered.program, target);
  };
  if (variants) {
    variants->inspect(render);
  } else {
    Variants(graph, signature, settings).inspect(render);
  }
  return text;
}

}  // namespace kroton
