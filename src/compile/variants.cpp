#include "compile/variants.h"

#include <algorithm>
#include <chrono>

#include "graph/diagnostics.h"
#include "graph/shared/lock_set.h"
#include "graph/shared/shared_value.h"
#include "rewrite/pipeline.h"

namespace kroton {
namespace {

bool serves(const Variant& variant, std::span<const std::int64_t> extents, std::vector<std::int64_t>& symbols) {
  symbols.resize(variant.lowered.program.symbol_count);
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
      order_(
          timed(profiler, "optimising the graph", [&] { return NodeOrder(optimize(graph.results, graph.control)); })),
      target_(codegen::host_target(settings.cpu, settings.vector_bits)),
      may_update_in_place_(!settings.nan_guard),
      verifies_(settings.mode == Mode::Debug),
      threads_(settings.threads) {
  target_.has_gpu = gpu_ != nullptr;
  target_.allows_tf32 = settings.allow_tf32;
  target_.has_threads = gpu_ == nullptr;
  if (target_.has_threads) target_.threads = settings.threads;
  if (settings.cache && !settings.cache_dir.empty()) cache_ = std::make_unique<DiskCache>(settings);
  for (const Variable& leaf : graph.leaves) history_.resize(history_.size() + leaf.ndim());
  for (std::size_t i = 0; i < free_extents.size(); ++i) history_[i].is_free = free_extents[i];
}

Variants::~Variants() {
  const ScopedLockSet against_fork;
  variants_.clear();
}

LoweredVariant Variants::lower_for(std::span<const Variable> leaves, std::vector<LeafExtent> extents) const {
  const bool is_profiled = profiler_ != nullptr;
  RewriteControl control = graph_.control;
  if (is_profiled)
    control.add_observer([&](const RewriteReport& report) { profiler_->add_pass(report.name, report.seconds); });
  VariantRequest request{order_,
                         graph_.leaves,
                         std::move(extents),
                         graph_.updated_leaves,
                         {target_, control, may_update_in_place_, is_profiled, verifies_}};
  for (int leaf = graph_.input_count; leaf < std::ssize(leaves); ++leaf) {
    if (host_side_of(leaves[leaf]).is_view()) request.borrowed_leaves.push_back(leaf);
  }
  return lower(request);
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
    request.push_back({extents[i], seen.is_free && !broadcasts_again});
  }
  LoweredVariant lowered = lower_for(leaves, std::move(request));
  if (is_frozen_) {
    reject<CompilationError>("the function is frozen, and was not compiled for {}",
                             describe_shapes(graph_.leaves, extents));
  }
  for (const int extent : lowered.broadcast_extents) history[extent].was_broadcast = true;
  const int number = variants_.empty() ? 0 : variants_.back().variant->number + 1;
  const auto variant = timed(profiler_, "LLVM", [&] {
    return std::make_shared<Variant>(number, std::move(lowered), target_, cache_.get(), gpu_, threads_);
  });
  if (profiler_ != nullptr) profiler_->add_variant(variant->lowered, number);
  history_ = std::move(history);
  const std::scoped_lock lock(mutex_);
  variants_.push_back({variant});
  cache_hits_ = cache_ ? cache_->hits() : 0;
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
  const auto kernels = static_cast<int>(newest.lowered.kernels.size());
  return {newest.number + 1, cache_hits_, compile_seconds_, kernels};
}

void Variants::inspect(std::span<const Variable> leaves, const Inspector& action) const {
  const std::scoped_lock lock(compile_mutex_);
  if (!variants_.empty()) {
    action(variants_.back().variant->lowered, target_);
    return;
  }
  std::vector<LeafExtent> extents;
  for (const Variable& leaf : leaves) {
    for (const std::int64_t extent : is_shared(leaf) ? host_side_of(leaf).shape() : leaf.type().shape) {
      extents.push_back(extent == unknown ? LeafExtent{std::nullopt, true} : LeafExtent{extent});
    }
  }
  action(lower_for(leaves, std::move(extents)), target_);
}

}  // namespace kroton
