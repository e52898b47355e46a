#include "compile/variants.h"

#include <algorithm>
#include <chrono>

#include "graph/diagnostics.h"
#include "graph/shared/lock_set.h"
#include "graph/shared/shared_value.h"
#include "rewrite/calls.h"
#include "rewrite/pipeline.h"

namespace kroton {
namespace {

bool serves(const Variant& variant, std::span<const std::int64_t> extents, std::vector<std::int64_t>& symbols) {
  symbols.resize(variant.plan.symbol_count);
  std::ranges::copy(extents, symbols.begin());
  return variant.code.shapes(symbols.data()) != 0;
}

std::string describe_shapes(std::span<const Variable> leaves, std::span<const std::int64_t> extents) {
  std::vector<std::string> texts;
  for (const Variable& leaf : leaves) {
    if (leaf.ndim() > 0) texts.push_back(describe(leaf, Shape(extents.first(leaf.ndim()))));
    extents = extents.subspan(leaf.ndim());
  }
  return texts.empty() ? "this call" : join(texts);
}

}  // namespace

Variants::Variants(const FunctionGraph& graph, const std::vector<bool>& free_extents, const Config& settings,
                   Profiler* profiler)
    : graph_(graph),
      profiler_(profiler),
      gpu_(settings.device == Device::Cuda ? &cuda::Gpu::current() : nullptr),
      order_(timed(profiler, "optimising the graph",
                   [&] {
                     // A GPU merges launches across the edges of subgraphs.
                     return NodeOrder(
                         optimize(gpu_ != nullptr ? inline_calls(graph.results) : graph.results, graph.control));
                   })),
      target_(codegen::host_target(settings.cpu, settings.vector_bits)),
      may_update_in_place_(!settings.nan_guard),
      verifies_(settings.mode == Mode::Debug),
      threads_(settings.threads) {
  target_.has_gpu = gpu_ != nullptr;
  target_.allows_tf32 = settings.allow_tf32;
  target_.has_threads = gpu_ == nullptr;
  if (target_.has_threads) target_.threads = settings.threads;
  if (settings.cache && !settings.cache_dir.empty()) cache_ = std::make_unique<DiskCache>(settings);
  const bool is_watched = profiler != nullptr || verifies_ || !settings.trace_rewrites.empty();
  if (cache_ && !is_watched && gpu_ == nullptr) entries_ = VariantEntries::of(graph, order_, target_, settings);
  for (const Variable& leaf : graph.leaves) history_.resize(history_.size() + leaf.ndim());
  for (std::size_t i = 0; i < free_extents.size(); ++i)
    history_[i].is_free = history_[i].is_declared_free = free_extents[i];
}

Variants::~Variants() {
  const ScopedLockSet against_fork;
  variants_.clear();
}

LoweredVariant Variants::lower_for(std::vector<LeafExtent> extents, std::vector<int> borrowed_leaves) const {
  const bool is_profiled = profiler_ != nullptr;
  RewriteControl control = graph_.control;
  if (is_profiled)
    control.add_observer([&](const RewriteReport& report) { profiler_->add_pass(report.name, report.seconds); });
  VariantRequest request{order_,
                         graph_.leaves,
                         std::move(extents),
                         graph_.updated_leaves,
                         {target_, control, may_update_in_place_, is_profiled, verifies_}};
  request.borrowed_leaves = std::move(borrowed_leaves);
  return lower(request);
}

std::vector<int> Variants::borrowed_among(std::span<const Variable> leaves) const {
  std::vector<int> borrowed;
  for (int leaf = graph_.input_count; leaf < std::ssize(leaves); ++leaf) {
    if (host_side_of(leaves[leaf]).is_view()) borrowed.push_back(leaf);
  }
  return borrowed;
}

std::shared_ptr<const Variant> Variants::make_variant(const std::vector<LeafExtent>& extents,
                                                      const std::vector<int>& borrowed) {
  const int number = variants_.empty() ? 0 : variants_.back().variant->number + 1;
  const std::string key = entries_ ? entries_->key(extents, borrowed) : "";
  if (const std::optional<std::string> entry = entries_ ? cache_->find(key) : std::nullopt) {
    VariantEntries::Contents found = entries_->read(*entry);
    return std::make_shared<Variant>(number, std::move(found.plan), found.objects,
                                     [this, extents, borrowed] { return lower_for(extents, borrowed); });
  }
  LoweredVariant lowered = lower_for(extents, borrowed);
  return timed(profiler_, "LLVM", [&] {
    const std::string objects =
        codegen::compile_objects(lowered.program, target_, gpu_ != nullptr ? nullptr : cache_.get(), threads_);
    auto variant = std::make_shared<Variant>(number, std::move(lowered), objects);
    if (gpu_ != nullptr) {
      variant->gpu_code =
          std::make_unique<cuda::Code>(*gpu_, variant->lowered().program, variant->plan.constants, cache_.get());
    }
    if (entries_) cache_->keep(key, entries_->write(variant->plan, objects));
    return variant;
  });
}

std::shared_ptr<const Variant> Variants::search(std::span<const std::int64_t> extents,
                                                std::vector<std::int64_t>& symbols, bool is_ahead) {
  const std::scoped_lock lock(mutex_);
  for (Entry& entry : variants_) {
    if (!serves(*entry.variant, extents, symbols)) continue;
    entry.found_at = ++searches_;
    entry.is_ahead = entry.is_ahead || is_ahead;
    return entry.variant;
  }
  return nullptr;
}

std::shared_ptr<const Variant> Variants::find(std::span<const Variable> leaves, std::span<const std::int64_t> extents,
                                              std::vector<std::int64_t>& symbols, bool is_ahead) {
  if (auto found = search(extents, symbols, is_ahead)) return found;
  const std::scoped_lock lock(compile_mutex_);
  // Another thread may have compiled it meanwhile.
  if (auto found = search(extents, symbols, is_ahead)) return found;
  compile(leaves, extents);
  std::shared_ptr<const Variant> made = search(extents, symbols, is_ahead);
  if (made == nullptr) throw InternalError("a variant refuses the call that it was made for");
  drop_surplus();
  return made;
}

void Variants::drop_surplus() {
  const std::scoped_lock lock(mutex_);
  if (std::ranges::count(variants_, false, &Entry::is_ahead) <= max_variants) return;
  const auto worth = [](const Entry& entry) { return std::pair(entry.is_ahead, entry.found_at); };
  variants_.erase(std::ranges::min_element(variants_, {}, worth));
}

void Variants::compile(std::span<const Variable> leaves, std::span<const std::int64_t> extents) {
  const auto start = std::chrono::steady_clock::now();
  // A call that fails leaves no trace, so the history changes only at the end.
  std::vector<History> history = history_;
  std::vector<LeafExtent> request;
  for (std::size_t i = 0; i < extents.size(); ++i) {
    History& seen = history[i];
    seen.is_free = seen.is_free || seen.first_value.value_or(extents[i]) != extents[i];
    seen.first_value = seen.first_value.value_or(extents[i]);
    const bool broadcasts_again = seen.was_broadcast && extents[i] == 1;
    request.push_back({extents[i], seen.is_free && !broadcasts_again, seen.is_declared_free});
  }
  if (is_frozen_) {
    // Extents that do not fit together are the more useful thing to report.
    lower_for(request, borrowed_among(leaves));
    reject<CompilationError>("the function is frozen, and was not compiled for {}",
                             describe_shapes(graph_.leaves, extents));
  }
  const int hits = cache_ ? cache_->hits() : 0;
  const int compilations = cache_ ? cache_->compilations() : 0;
  const std::shared_ptr<const Variant> variant = make_variant(request, borrowed_among(leaves));
  for (const int extent : variant->plan.broadcast_extents) history[extent].was_broadcast = true;
  if (profiler_ != nullptr) profiler_->add_variant(variant->lowered(), variant->number);
  history_ = std::move(history);
  const std::scoped_lock lock(mutex_);
  variants_.push_back({variant});
  if (cache_ && cache_->hits() > hits && cache_->compilations() == compilations) ++cache_hits_;
  compile_seconds_ += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void Variants::freeze() {
  const ScopedLockSet against_fork;
  const std::scoped_lock lock(compile_mutex_);
  is_frozen_ = true;
}

FunctionStats Variants::stats() const {
  const ScopedLockSet against_fork;
  const std::scoped_lock lock(mutex_);
  if (variants_.empty()) return {};
  const Variant& newest = *variants_.back().variant;
  return {newest.number + 1, cache_hits_, compile_seconds_, newest.plan.kernel_count};
}

void Variants::inspect(std::span<const Variable> leaves, const Inspector& action) const {
  const std::scoped_lock lock(compile_mutex_);
  if (!variants_.empty()) {
    action(variants_.back().variant->lowered(), target_);
    return;
  }
  std::vector<LeafExtent> extents;
  for (const Variable& leaf : leaves) {
    for (const std::int64_t extent : is_shared(leaf) ? host_side_of(leaf).shape() : leaf.type().shape) {
      extents.push_back(extent == unknown ? LeafExtent{std::nullopt, true} : LeafExtent{extent});
    }
  }
  action(lower_for(std::move(extents), borrowed_among(leaves)), target_);
}

}  // namespace kroton
