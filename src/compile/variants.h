#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "codegen/jit.h"
#include "compile/disk_cache.h"
#include "compile/function_graph.h"
#include "compile/profiler.h"
#include "cuda/code.h"
#include "lower/lower.h"

namespace kroton {

/// A function's code for some set of extents. It never changes.
struct Variant {
  Variant(int own_number, LoweredVariant plan, const codegen::Target& target, codegen::ObjectCache* cache,
          cuda::Gpu* gpu)
      : number(own_number),
        lowered(std::move(plan)),
        code(lowered.program, target, gpu != nullptr ? nullptr : cache),
        gpu_code(gpu != nullptr ? std::make_unique<cuda::Code>(*gpu, lowered.program, lowered.constants, cache)
                                : nullptr) {}

  /// How many the function has compiled before it.
  int number;
  LoweredVariant lowered;
  codegen::NativeCode code;
  /// What `code` gives its commands to; null on the CPU.
  std::unique_ptr<const cuda::Code> gpu_code;
};

/// A function's optimised graph, and the variants that it has been compiled to. One that is dropped lives on
/// until the last workspace that has it moves to another.
class Variants {
 public:
  /// Past so many, the one that was last found longest ago is dropped. Those compiled ahead stay, and do not count.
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

  /// The oldest variant that serves these extents of the leaves, compiled now if there is none.
  /// `symbols` is left as its shapes entry made it. The caller has a claim on the `leaves`, which stand for the
  /// graph's.
  std::shared_ptr<const Variant> find(std::span<const Variable> leaves, std::span<const std::int64_t> extents,
                                      std::vector<std::int64_t>& symbols, bool is_ahead);
  void freeze();
  bool is_frozen() const { return is_frozen_; }
  FunctionStats stats() const;

  /// Calls `action` with the newest variant's plan; if there is none, with one in which every unknown extent is free.
  void inspect(std::span<const Variable> leaves, const Inspector& action) const;

 private:
  /// What the calls so far have shown about one extent of a leaf.
  struct History {
    std::optional<std::int64_t> first_value;
    bool is_free = false;
    bool was_broadcast = false;
  };

  struct Entry {
    std::shared_ptr<const Variant> variant;
    /// The number of the last search that found it.
    std::int64_t found_at = 0;
    bool is_ahead = false;
  };

  void drop_surplus();
  void compile(std::span<const Variable> leaves, std::span<const std::int64_t> extents);
  LoweredVariant lower_for(std::span<const Variable> leaves, std::vector<LeafExtent> extents) const;

  const FunctionGraph& graph_;
  Profiler* profiler_;
  cuda::Gpu* gpu_;
  NodeOrder order_;
  codegen::Target target_;
  /// `nan_guard` must see all the results before any lands.
  bool may_update_in_place_;
  bool verifies_;

  mutable std::mutex mutex_;
  /// Null if it is turned off.
  std::unique_ptr<DiskCache> cache_;
  /// The oldest first.
  std::vector<Entry> variants_;
  std::int64_t searches_ = 0;
  std::vector<History> history_;
  std::atomic<bool> is_frozen_ = false;
  double compile_seconds_ = 0;
};

}  // namespace kroton
