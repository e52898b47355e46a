#pragma once

// A function's compiled variants. This file finds the variant that serves a call's extents, and compiles a new variant
// if none does. An extent that has had two different values is left free in later variants.

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "compile/disk_cache.h"
#include "compile/function_graph.h"
#include "compile/profiler.h"
#include "compile/variant.h"
#include "compile/variant_entries.h"
#include "lower/lower.h"

namespace kroton {

/// A function's optimised graph, and the variants that it has been compiled to. A variant that is dropped lives on
/// until the last workspace that uses it moves to another variant.
class Variants {
 public:
  /// Beyond this many variants, the variant that `find` returned least recently is dropped. Variants that were compiled
  /// ahead of time are never dropped, and do not count.
  static constexpr int max_variants = 64;

  using Inspector = std::function<void(const LoweredVariant&, const codegen::Target&)>;

  /// `free_extents` says, for each extent of each input in turn, whether the user has declared it free.
  Variants(const FunctionGraph& graph, const std::vector<bool>& free_extents, const Config& settings,
           Profiler* profiler = nullptr);
  Variants(const Variants&) = delete;
  Variants& operator=(const Variants&) = delete;
  ~Variants();

  const NodeOrder& order() const { return order_; }
  /// Null for the CPU.
  cuda::Gpu* gpu() const { return gpu_; }
  /// Null unless the function is profiled.
  Profiler* profiler() const { return profiler_; }

  /// Returns the oldest variant that serves these extents of the leaves, and compiles a variant if there is none. On
  /// return, `symbols` holds what the variant's shapes entry has computed. `leaves` are the graph's leaves or their
  /// replacements, and the caller must hold a lock set on them.
  std::shared_ptr<const Variant> find(std::span<const Variable> leaves, std::span<const std::int64_t> extents,
                                      std::vector<std::int64_t>& symbols, bool is_ahead);
  void freeze();
  bool is_frozen() const { return is_frozen_; }
  FunctionStats stats() const;

  /// Calls `action` with the newest variant's plan. If there is no variant yet, it uses a plan in which every unknown
  /// extent is free.
  void inspect(std::span<const Variable> leaves, const Inspector& action) const;

 private:
  /// What the calls so far have shown about one extent of a leaf.
  struct History {
    std::optional<std::int64_t> first_value;
    bool is_free = false;
    bool is_declared_free = false;
    bool was_broadcast = false;
  };

  struct Entry {
    std::shared_ptr<const Variant> variant;
    /// The number of the last search that found this variant.
    std::int64_t found_at = 0;
    bool is_ahead = false;
  };

  /// Returns null if no variant serves these extents.
  std::shared_ptr<const Variant> search(std::span<const std::int64_t> extents, std::vector<std::int64_t>& symbols,
                                        bool is_ahead);
  void drop_surplus();
  void compile(std::span<const Variable> leaves, std::span<const std::int64_t> extents);
  std::shared_ptr<const Variant> make_variant(const std::vector<LeafExtent>& extents, const std::vector<int>& borrowed);
  LoweredVariant lower_for(std::vector<LeafExtent> extents, std::vector<int> borrowed_leaves) const;
  std::vector<int> borrowed_among(std::span<const Variable> leaves) const;

  const FunctionGraph& graph_;
  Profiler* profiler_;
  cuda::Gpu* gpu_;
  NodeOrder order_;
  codegen::Target target_;
  /// False under `nan_guard`, which must see all the results before any update is committed.
  bool may_update_in_place_;
  bool verifies_;
  int threads_;

  /// Held for a whole compilation, and taken before `mutex_`. Only its holder changes the list of variants.
  mutable std::mutex compile_mutex_;
  /// Null if the disk cache is turned off.
  std::unique_ptr<DiskCache> cache_;
  /// Empty if lowering cannot be skipped, because someone watches it or needs more than a call plan from it.
  std::optional<VariantEntries> entries_;
  std::vector<History> history_;

  /// Held only briefly, so that calls which have a variant go on while another is compiled.
  mutable std::mutex mutex_;
  /// The oldest first.
  std::vector<Entry> variants_;
  std::int64_t searches_ = 0;
  int cache_hits_ = 0;
  std::atomic<bool> is_frozen_ = false;
  double compile_seconds_ = 0;
};

}  // namespace kroton
